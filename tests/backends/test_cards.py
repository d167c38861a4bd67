"""Streams, and arrays on a card that is not the current one."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gputex
from gputex.backends import cards, launch, registry
from gputex.core.arrays import to_host
from gputex.evaluation.validation import FoldSetup, predict_folds
from gputex.features.amt import cuda as cuda_amt
from gputex.features.common.sliding import cuda as cuda_sliding

GLCM = gputex.GLCMFeatures(levels=4)


def test_host_images_with_a_mask_that_the_card_is_still_writing(real_cupy, random, monkeypatch):
    images = random.integers(256, size=(4, 8, 8), dtype=np.uint8)
    mask = random.random((4, 8, 8)) > 0.1
    monkeypatch.setattr(type(registry.create("cuda")), "chunk_pixels", 100)
    with real_cupy.cuda.Stream(non_blocking=True):
        found = gputex.glcm_features(images, levels=4, mask=real_cupy.asarray(mask) * 2, n_jobs=2)
    assert_allclose(found, gputex.glcm_features(images, levels=4, mask=mask, backend="cpu"), atol=1e-9)


@pytest.mark.parametrize(
    "work",
    [
        lambda image, mask: gputex.glcm_features([image, image], levels=4, mask=mask),
        lambda image, mask: gputex.glcm_features(to_host(image), levels=4, mask=mask),
        lambda image, mask: GLCM.transform([image, image[:9], to_host(image)]),
        lambda image, mask: gputex.feature_map(image, [GLCM, "intensity"], tile=8, stride=2, mask=mask),
        lambda image, mask: gputex.region_features(image, mask, GLCM)[1],
        lambda image, mask: gputex.glcm_features(image, levels=4, mask=mask, backend="cpu"),
    ],
)
def test_features_of_arrays_on_another_card(two_cards, random, work):
    image, mask = random.random((12, 12)), random.random((12, 12)) > 0.05
    with two_cards.cuda.Device(1):
        arrays = two_cards.asarray(image), two_cards.asarray(mask)
    found = work(*arrays)
    assert isinstance(found, np.ndarray) or found.device.id == 1
    assert two_cards.cuda.Device().id == 0
    assert_allclose(to_host(found), work(image, mask), atol=1e-9)


def test_a_list_from_both_cards_joins_its_first(two_cards, random):
    images = random.random((2, 12, 12))
    with two_cards.cuda.Device(1):
        first = two_cards.asarray(images[0])
    for work in (GLCM.transform, gputex.intensity_features):
        assert_allclose(to_host(work([first, two_cards.asarray(images[1])])), work(images), atol=1e-9)


def test_threads_stay_on_the_callers_card(two_cards, random, monkeypatch):
    used = set()

    def noting(function):
        return lambda *args, **more: used.add(two_cards.cuda.Device().id) or function(*args, **more)

    monkeypatch.setattr(two_cards, "asarray", noting(two_cards.asarray))
    monkeypatch.setattr(gputex.TextureSVC, "fit", noting(gputex.TextureSVC.fit))
    monkeypatch.setattr(type(registry.create("cuda")), "chunk_pixels", 100)
    with two_cards.cuda.Device(1):
        gputex.glcm_features(random.random((3, 6, 6)), levels=4, n_jobs=2)
        gputex.feature_map(random.random((12, 12)), GLCM, tile=8, stride=2, n_jobs=2)
        setup = FoldSetup(gputex.TextureSVC(), random.random((1, 24, 3)))
        predict_folds(lambda _: setup, np.arange(24) % 2, np.arange(24) % 3)
    assert used == {1}


def test_a_thread_never_goes_back_to_the_first_card(two_cards, monkeypatch):
    """Going back to the first card would open a context there."""
    entered = []
    real = two_cards.cuda.Device

    class Noting(real):
        def __enter__(self):
            entered.append(self.id)
            return real.__enter__(self)

    with real(1):
        monkeypatch.setattr(two_cards.cuda, "Device", Noting)
        work = cards.on_this_gpu(lambda _: real().id)
    assert work(None) == 1
    real(0).use()
    assert not entered


@pytest.mark.parametrize(("image_there", "out_there"), [(True, False), (False, True)])
def test_a_map_fills_an_array_on_the_other_side(cupy, random, image_there, out_there):
    image = random.random((12, 12))
    out = cupy.empty((3, 3, 52)) if out_there else np.empty((3, 3, 52))
    given = cupy.asarray(image) if image_there else image
    assert gputex.feature_map(given, GLCM, tile=8, stride=2, out=out) is out
    assert_array_equal(to_host(out), gputex.feature_map(image, GLCM, tile=8, stride=2))


def test_maps_of_a_device_image_by_other_transformers(cupy, random):
    image, mask = random.random((12, 12)), random.random((12, 12)) > 0.05
    means = SimpleNamespace(transform=lambda tiles: tiles.mean(axis=(1, 2)))
    for features in (means, make_pipeline(GLCM, StandardScaler()).fit(random.random((5, 8, 8)))):
        found = gputex.feature_map(cupy.asarray(image), features, tile=8, stride=2, mask=mask)
        expected = gputex.feature_map(image, features, tile=8, stride=2, mask=mask)
        assert_allclose(found.get(), expected, atol=1e-9)


@pytest.mark.parametrize(
    "work",
    [
        gputex.glcm_features,
        gputex.intensity_features,
        lambda image, **options: gputex.amt(image, 1, (1, 2), **options),
        lambda image, value_range, **where: gputex.feature_map(
            image, gputex.GLCMFeatures(value_range=value_range), tile=8, stride=4, **where
        ),
    ],
)
def test_float32_denormals_keep_their_values(backend, random, work):
    steps = random.integers(-99, 99, (12, 12))
    found = work((steps * 2.0**-149).astype(np.float32), value_range="image", backend=backend)
    expected = work(steps * 2.0**-149, value_range="image", backend="numpy")
    assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.fixture
def short_launches(cupy, monkeypatch):
    """Record the number of blocks in each launch, by kernel, under a limit that these small images exceed."""
    launches = {}
    real = launch.Kernel.__call__

    def noting(kernel, cupy, blocks, *args, **options):
        launches.setdefault(kernel.name, []).append(blocks)
        real(kernel, cupy, blocks, *args, **options)

    for module in (launch, cuda_sliding):
        monkeypatch.setattr(module, "INSTRUCTIONS_AT_ONCE", 1 << 22)
    monkeypatch.setattr(launch.Kernel, "__call__", noting)
    return launches


@pytest.mark.parametrize("samples", [None, 40, 70_000])
@pytest.mark.parametrize("masked", [False, True])
def test_cuda_shares_a_large_amt_image_among_warps_and_launches(short_launches, random, samples, masked):
    images = random.integers(256, size=(2, 260, 270), dtype=np.uint8)
    mask = (random.random(images.shape) > [[[0]], [[0.3]]]) if masked else None
    options = {"mode": 0, "scales": (1, 2), "samples": samples}
    found = gputex.amt(images, mask=mask, backend="cuda", **options)
    assert images[0].size > cuda_amt.SLAB
    assert short_launches["angle_sums"][-1] == 1
    assert_allclose(found, gputex.amt(images, mask=mask, backend="cpu", **options), rtol=1e-4)
    assert_array_equal(found[0], gputex.amt(images[0], backend="cuda", **options))


def test_cuda_splits_other_long_launches(short_launches, random):
    image = random.integers(256, size=(36, 40), dtype=np.uint8)
    for name, work in [
        ("ranklet_large_steps", lambda **where: gputex.ranklet_transform(image.astype("u2"), 34, **where)),
        ("slide", lambda **where: gputex.feature_map(image, "glcm", tile=16, **where)),
    ]:
        work(backend="cuda")  # with its first-use check
        short_launches.clear()
        assert_allclose(work(backend="cuda"), work(backend="cpu"), atol=1e-9)
        assert len(short_launches[name]) > 1
