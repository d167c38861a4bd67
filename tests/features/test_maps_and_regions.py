import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gputex
from gputex import AMTFeatures, GLCMFeatures, RankletFeatures, feature_map, region_features
from gputex.features import maps


def test_a_foreign_transformer_and_a_given_output(random, tmp_path):
    image, mask = random.random((9, 12)), random.random((9, 12)) > 0.2
    out = np.lib.format.open_memmap(tmp_path / "map.npy", "w+", np.float32, (3, 4, 1))
    mean = FunctionTransformer(lambda tiles: tiles.mean(axis=(1, 2)))
    assert feature_map(image, mean, tile=5, stride=2, mask=mask, out=out) is out
    assert_allclose(out[2, 1], image[4:9, 2:7][mask[4:9, 2:7]].mean(), rtol=1e-6)


def test_a_pipeline_leaves_masked_positions_nan(random):
    pipeline = make_pipeline(GLCMFeatures(flatten=False), gputex.Tucker(2)).fit(random.random((9, 8, 8)))
    image = random.random((12, 20))
    image[:, :9] = np.nan
    found = feature_map(image, pipeline, tile=8, stride=4)
    assert np.isnan(found[:, 0]).all()
    assert_allclose(found[1, 1:], pipeline.transform([image[4:, x : x + 8] for x in (4, 8, 12)]), atol=1e-9)


def test_a_map_too_large_for_memory_is_refused_with_a_stride_that_fits():
    image = np.broadcast_to(np.uint8(0), (200_000, 200_000))
    with pytest.raises(
        ValueError, match=r"199,937×199,937 positions needs 24,624.5 GB.*a stride of \d+ fits"
    ):
        feature_map(image, "ranklet", tile=64)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tile": 50}, "too small for a tile of 50"),
        ({"tile": 20}, "window 26"),
        ({"stride": 0}, "stride"),
        ({"out": np.zeros(3)}, "out must"),
    ],
)
def test_map_mistakes_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        feature_map(np.zeros((40, 40)), "ranklet", **{"tile": 32, **settings})


@pytest.fixture
def scene(random):
    """Two objects with overlapping boxes, one at the edge, and one too small."""
    labels = np.zeros((40, 50), np.int64)
    labels[2:22, 3:30] = 2**40
    labels[10:30, 12:33] = 7
    labels[25:, 38:] = -3
    labels[0, :3] = 9
    return random.integers(256, size=labels.shape, dtype=np.uint8), labels


@pytest.mark.parametrize(
    "features",
    [RankletFeatures((2, 6)), GLCMFeatures(value_range="image"), AMTFeatures(3, (1, 4), samples=64)],
    ids=str,
)
def test_regions_equal_the_whole_image_under_each_mask(backend, scene, features):
    image, labels = scene
    ids, values = region_features(image, labels, features, backend=backend)
    assert ids.tolist() == [-3, 7, 9, 2**40]
    expected = features.transform([np.ma.MaskedArray(image, labels != value) for value in ids])
    assert_allclose(values, expected, atol=1e-4 if isinstance(features, AMTFeatures) else 1e-9)
    assert np.isnan(values).any(axis=1).tolist() == [False, False, True, False]


def test_features_that_depend_on_the_box_get_the_exact_one(scene):
    image, labels = scene
    features = AMTFeatures(0, (1, 5), border="reflect")
    values = region_features(image, labels, features)[1]
    box = np.ma.MaskedArray(image, labels != 2**40)[2:22, 3:30]
    assert_array_equal(values[3], features.transform([box])[0])
    assert np.isnan(values[2]).all()


def test_no_objects_and_masked_pixels(scene):
    image, labels = scene
    assert region_features(image, labels == 1, "glcm")[1].shape == (0, 52)
    hidden = region_features(np.ma.MaskedArray(image, image < 30), labels, "glcm")[1]
    assert_allclose(hidden, region_features(image, labels * (image >= 30), "glcm")[1], atol=1e-12)


def test_regions_of_a_device_array(cupy, scene):
    ids, values = region_features(cupy.asarray(scene[0]), cupy.asarray(scene[1]), "glcm")
    assert_array_equal(values.get(), region_features(*scene, "glcm")[1])
    assert len(ids.get()) == 4


def test_a_map_computes_only_the_box_of_its_mask(random, calls_of):
    image, mask = random.integers(256, size=(90, 100), dtype=np.uint8), np.zeros((90, 100), bool)
    mask[40:50, 61:70] = True
    blocks = calls_of(maps, "_map_block")
    found = gputex.feature_map(image, ["glcm", "intensity"], tile=9, stride=2, mask=mask, n_jobs=1)
    assert [block.size for *_, block, _ in blocks] == [(25, 23)]
    tiles = [
        np.ma.MaskedArray(image, ~mask)[2 * i :, 2 * j :][:9, :9] for i, j in np.ndindex(found.shape[:2])
    ]
    assert_allclose(
        found.reshape(len(tiles), -1),
        gputex.make_classifier(["glcm", "intensity"])[0].transform(tiles),
        atol=1e-9,
    )


def test_a_map_takes_chosen_columns(random):
    image, families = random.integers(256, size=(20, 20), dtype=np.uint8), ["amt", "glcm", "intensity"]
    found = gputex.feature_map(
        image, families, tile=9, stride=4, columns=["intensity_std", "glcm_*_contrast"]
    )
    every = gputex.feature_map(image, families[1:], tile=9, stride=4)  # AMT would not even fit these tiles
    assert_array_equal(found, every[..., [53, 1, 14, 27, 40]])
    with pytest.raises(ValueError, match="no feature is named 'contrast'"):
        gputex.feature_map(image, "glcm", tile=9, columns=["contrast"])
