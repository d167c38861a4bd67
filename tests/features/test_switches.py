"""Seeded inputs on both sides of each switch between algorithms, against the definitions."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputex
from gputex.backends.registry import Placement
from gputex.core.batch import ImageBatch
from gputex.features import batching
from gputex.features.amt import cpu as amt_cpu
from gputex.features.ordinal import cpu_ranks
from gputex.features.ranklet import cuda as ranklet_cuda
from gputex.features.requests import as_feature_set
from tests.samples import awkward_image, holed_mask


def counts_by_sorting(crop):
    half = len(crop) // 2
    left, top = np.indices(crop.shape)[::-1] < half

    def count(first):
        others = np.sort(crop[~first])
        return (
            sum(np.searchsorted(others, crop[first], side).sum() for side in ("left", "right"))
            - len(others) ** 2
        )

    return [count(left), count(top), count(left == top)]


@pytest.mark.parametrize("window", [28, 30, 32, 34, 254, 256])
def test_large_windows_of_bytes(backend, random, window):
    images = awkward_image(random, (3, window + 1, window + 2), "u1")
    images[1], images[2] = 255, 255 * (np.arange(window + 2) >= window // 2)  # the largest sums there are
    crops = np.lib.stride_tricks.sliding_window_view(images, (window, window), (1, 2))
    expected = np.array([counts_by_sorting(crop) for crop in crops.reshape(-1, window, window)])
    found = gputex.ranklet_transform(images, window, counts=True, backend=backend)
    assert_array_equal(np.moveaxis(found, 1, -1).reshape(-1, 3), expected)


def test_large_windows_in_strips_and_beside_small_ones(backend, random, monkeypatch):
    monkeypatch.setattr(ranklet_cuda, "_HISTOGRAMS_AT_ONCE", 1)
    images = random.integers(256, size=(2, 53, 166 if backend in ("cpu", "cuda") else 40), dtype=np.uint8)
    mask = np.ones(images.shape, bool)
    mask[0, 0, 3] = False
    found = gputex.ranklet_features(images, (4, 34), mask=mask, backend=backend)
    assert_allclose(
        found, gputex.ranklet_features(images.astype("u2"), (4, 34), mask=mask, backend="cpu"), atol=1e-9
    )


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2"])
@pytest.mark.parametrize("holes", [0, 0.5])
def test_intensities_that_are_counted(random, dtype, holes):
    images = awkward_image(random, (6, 9, 11), dtype)
    mask = holed_mask(random, images.shape, holes)
    for image, inside, found in zip(
        images,
        mask,
        gputex.intensity_features(images, mask=mask, value_range=(0, 1), backend="cpu"),
        strict=True,
    ):
        values = image[inside].astype(float)
        assert_allclose(
            found, [values.mean(), values.std(), *np.percentile(values, [10, 30, 50, 70, 90])], atol=1e-9
        )


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("span", [3000, 3400, 200_000, 220_000])
def test_counting_marking_and_sorting_give_the_same_ranks(random, calls_of, span, masked):
    images = random.integers(-1000, span - 1000, (3, 28, 30), dtype=np.int32)
    images[:, ::3] = images[:, :1]
    images[0, 0, :2] = -1000, span - 1000
    mask, marked = (
        holed_mask(random, images.shape, 0.002) if masked else None,
        calls_of(cpu_ranks, "_by_marking"),
    )
    found, expected = (
        gputex.ordinal_features(images, mask=mask, backend=name, n_jobs=1) for name in ("cpu", "numpy")
    )
    assert_array_equal(found, expected)
    assert len(marked) == (3400 <= span <= 200_000)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2"])
def test_the_luma_of_colour_is_ranked_as_its_values_are(backend, random, dtype, interleaved):
    colours = awkward_image(random, (2, 28, 30, 3), dtype).transpose(0, 3, 1, 2)
    colours = colours if interleaved else colours.copy()
    features, mask = (
        as_feature_set(["ordinal", gputex.RankletFeatures((4,), octaves=2)]),
        holed_mask(random, (2, 28, 30), 0.001),
    )
    luma = ImageBatch.of_planes(np.einsum("ncyx,c->nyx", colours.astype(int), [299, 587, 114]), mask)
    found = features.compute(ImageBatch(colours, mask, as_luma=True), Placement(backend))
    assert_allclose(found, features.compute(luma, Placement("numpy")), atol=1e-9)


@pytest.mark.parametrize("at_once", [1 << 18, 1024])
def test_amt_under_masks_that_are_shared_or_not(random, monkeypatch, at_once):
    monkeypatch.setattr(amt_cpu, "_MOST_ORIGINS", at_once)
    images = random.integers(256, size=(5, 40, 150), dtype=np.uint8)
    masks = random.random((5, 40, 150)) < np.array([0.9, 0.9, 0.2, 0.01, 2])[:, None, None]
    masks[1] = masks[0]
    found, expected = (
        gputex.amt(images, 2, (1, 9), samples=1500, mask=masks, backend=name) for name in ("cpu", "numpy")
    )
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["ranklet", "ordinal", "glcm", "amt", "intensity", "firstorder", "ibsi"])
def test_padding_changes_no_bit(backend, random, name, calls_of):
    settings = {"ranklet": gputex.RankletFeatures((4,)), "amt": gputex.AMTFeatures(2, (3,), samples=20)}
    features = as_feature_set(settings.get(name, name))
    images = [ImageBatch.of_planes(random.random(size) ** 2) for size in [(20, 21), (23, 20), (33, 25)]]
    stacks = calls_of(batching, "stacked")
    together = batching.compute_each(features, images, Placement(backend))
    assert len(stacks) == (3 if name == "amt" else 1)
    assert_array_equal(together, [features.compute(image, Placement(backend)) for image in images])


def test_size_classes_weigh_padding_against_batches(random):
    sizes = Counter(map(tuple, random.integers(10, 150, (300, 2)).tolist())) + Counter({(64, 64): 2000})
    counts = []
    for cost in (10**3, 10**5, 10**6):
        classes = batching.size_classes(sizes, cost)
        assert all(np.greater_equal(padded, size).all() for size, padded in classes.items())
        assert classes[64, 64] == (64, 64)
        counts.append(len(set(classes.values())))
    assert counts[0] > counts[1] > counts[2] <= 5


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "features",
    [gputex.RankletFeatures((2, 4), average=False), gputex.GLCMFeatures((1, 2), levels=4)],
    ids=["ranklet", "glcm"],
)
def test_the_map_of_a_volume_slides_to_what_its_cubes_give(backend, random, features, masked):
    volume = random.integers(256, size=(8, 10, 9), dtype=np.uint8)
    volume, stride = np.ma.MaskedArray(volume, ~holed_mask(random, volume.shape, 0.01 * masked)), 1 + masked
    found = gputex.feature_map(volume, features, tile=6, stride=stride, ndim=3, backend=backend)
    cubes = [
        volume[tuple(slice(stride * k, stride * k + 6) for k in corner)]
        for corner in np.ndindex(found.shape[:3])
    ]
    expected = features.__sklearn_clone__().set_params(ndim=3, backend="numpy").transform(cubes)
    assert_allclose(found.reshape(expected.shape), expected, atol=1e-9)
