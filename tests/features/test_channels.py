from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gputex
from gputex.core.arrays import to_host
from gputex.estimators.pipelines import classifier_for
from gputex.features.requests import as_feature_set

FUNCTIONS = {
    "transform": partial(gputex.ranklet_transform, window=4),
    "ranklet": partial(gputex.ranklet_features, windows=(4,)),
    "ordinal": gputex.ordinal_features,
    "cooccurrence": partial(gputex.cooccurrence, offsets=[(0, 1)], levels=16),
    "glcm": partial(gputex.glcm_features, value_range="image"),
    "amt": partial(gputex.amt, scales=(1, 3), samples=40),
    "intensity": gputex.intensity_features,
}


@pytest.fixture
def images(random):
    return random.integers(0, [16, 9, 4], (2, 24, 26, 3), np.uint8)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_channels_equal_each_alone(backend, images, random, name):
    work, shared, apart = (
        partial(FUNCTIONS[name], backend=backend),
        np.tri(24, 26, 22),
        np.ones(images.shape, bool),
    )
    apart[0, 0, :5, 1] = apart[1, 20:, :, 2] = False
    for inside, given in [
        (np.ones_like(apart), None),
        (shared[None, ..., None] * np.ones_like(apart), shared),
        (apart, apart),
    ]:
        expected = np.stack([work(images[..., k], mask=inside[..., k]) for k in range(3)], axis=1)
        assert_array_equal(work(images, mask=given, channel_axis=-1), expected)
    masked = np.ma.MaskedArray(images, ~apart)
    assert_array_equal(work(np.moveaxis(masked, 3, 1), channel_axis=1), expected)
    assert_array_equal(work(np.moveaxis(masked, 3, 0), channel_axis=0), expected)
    assert_array_equal(work(masked[0], channel_axis=2), expected[0])


def test_channels_stay_on_the_device(real_cupy, images):
    found = gputex.glcm_features(real_cupy.asarray(images), channel_axis=-1, mask=np.tri(24, 26, 9))
    assert isinstance(found, real_cupy.ndarray)
    assert_allclose(
        to_host(found),
        gputex.glcm_features(images, channel_axis=-1, mask=np.tri(24, 26, 9), backend="cpu"),
        atol=1e-9,
    )


def test_transformers_take_stacks_and_lists(images):
    plain = gputex.GLCMFeatures(octaves=2, flatten=False)
    expected = np.stack([plain.transform(images[..., k]) for k in range(3)], axis=1)
    first = np.moveaxis(images, 3, 1)
    for axis, samples in [
        (-1, images),
        (3, images),
        (2, list(images)),
        (1, first),
        (0, list(first)),
        (-3, list(first)),
    ]:
        assert_array_equal(clone(plain).set_params(channel_axis=axis).transform(samples), expected)
    flat = gputex.GLCMFeatures(octaves=2, channel_axis=-1)
    with pytest.raises(NotFittedError, match="number of channels"):
        flat.feature_names()
    assert_array_equal(flat.fit_transform(images), expected.reshape(2, -1))
    assert flat.feature_names()[3 * 52 + 1] == "c1_x2_glcm_d1_0_contrast"
    with pytest.raises(ValueError, match="those of fit had 3"):
        flat.transform(images[..., :2])
    with pytest.raises(ValueError, match="number of channels: 2 and 3"):
        flat.transform([images[0], images[1, ..., :2]])


def test_maps_and_regions(backend, images):
    image, labels, options = images[0], np.tri(24, 26, dtype=int) + 1, {"backend": backend}
    features = [gputex.GLCMFeatures(value_range="image"), "intensity"]
    with_axis = [gputex.GLCMFeatures(value_range="image", channel_axis=-1), "intensity"]
    for work in (
        lambda image, features, **more: gputex.feature_map(
            image, features, tile=12, stride=6, **options, **more
        ),
        lambda image, features, **more: gputex.region_features(image, labels, features, **options, **more)[1],
    ):
        expected = np.stack([work(image[..., k], features) for k in range(3)], axis=-2)
        assert_array_equal(work(image, features, channel_axis=-1), expected)
        assert_array_equal(work(image, with_axis), expected.reshape(*expected.shape[:-2], -1))


def test_a_pipeline_scales_channels_as_the_commands_do(random):
    images, y = random.integers(0, 256, (12, 24, 24, 2), np.uint8), np.arange(12) % 3
    pipeline = clone(gputex.make_classifier(["ordinal", "intensity"], channel_axis=-1)).fit(images, y)
    X = pipeline["features"].transform(images)
    own = classifier_for(as_feature_set(["ordinal", "intensity"]).for_channels("ab")).fit(X, y)
    assert_allclose(pipeline.decision_function(images), own.decision_function(X), atol=1e-9)
    assert gputex.feature_map(np.vstack(images[:2]), pipeline["features"], tile=24, stride=24).shape == (
        2,
        1,
        X.shape[1],
    )


@pytest.mark.parametrize(
    ("shape", "axis", "cause"),
    [((30, 30), -1, "three axes"), ((30, 30, 3), 3, "channel_axis"), ((30, 30, 3), None, "channel_axis=-1")],
)
def test_a_wrong_axis_is_refused(shape, axis, cause):
    with pytest.raises(ValueError, match=cause):
        gputex.glcm_features(np.zeros(shape, np.uint8), channel_axis=axis)
