import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gputex import IntensityFeatures, feature_map, intensity_features, region_features
from gputex.features.common import array as common
from gputex.features.intensity import array
from tests.samples import DTYPES, holed_mask, scattered


def by_numpy(values, low, high):
    x = (np.asarray(values, np.float64) - low) / (high - low)
    return [x.mean(), x.std(), *np.percentile(x, [10, 30, 50, 70, 90])]


@pytest.mark.parametrize("dtype", DTYPES)
def test_features_equal_numpys(backend, dtype, monkeypatch, calls_of):
    monkeypatch.setattr(common, "_PIECE", 20)
    sums = calls_of(array, "sum_before_zeros")
    random = np.random.default_rng(DTYPES.index(dtype))
    shape = (3, *random.integers(5, 14, 2))
    images = scattered(random, (random.random(shape) * 100 * (random.random(shape) > 0.3)).astype(dtype))
    for mask in (np.ones(shape, bool), holed_mask(random, shape, 0.6)):
        found = intensity_features(images, value_range=(10, 60), mask=mask, backend=backend)
        assert_allclose(
            found, [by_numpy(x[inside], 10, 60) for x, inside in zip(images, mask, strict=True)], atol=1e-12
        )
    is_counted = backend == "cpu" and images.dtype.kind != "f" and images.dtype.itemsize <= 2
    assert is_counted or max(piece.shape[1] for _, piece in sums) == 20 < images[0].size


def test_own_ranges_and_pixels_that_do_not_count(backend):
    images = np.array(
        [[[1e9 + 1, 1e9 + 5, np.inf, np.nan, 1e9 + 2]], [[7] * 5], [[np.nan] * 5], [[np.nan] * 4 + [3]]]
    )
    found = intensity_features(images, value_range="image", backend=backend)
    assert_allclose(found[0], by_numpy([1, 5, 2], 1, 5), atol=1e-15)
    assert_array_equal(found[1:], np.repeat([[0], [np.nan], [0]], 7, axis=1))


def test_the_largest_value_is_not_taken_for_a_masked_one(backend):
    image, mask = np.array([[255, 255, 0, 9, 255]], np.uint8), [1, 1, 1, 0, 0]
    assert_allclose(intensity_features(image, mask=mask, backend=backend), by_numpy([255, 255, 0], 0, 255))


def test_neither_the_batch_nor_the_arrangement_changes_a_bit(backend, random):
    images = random.random((4, 9, 11))
    images[2, 0, 0] = np.nan
    shuffled = [random.permutation(image.ravel()).reshape(11, 9) for image in images]
    alone = [intensity_features(image, backend=backend) for image in shuffled]
    assert_array_equal(intensity_features(images, backend=backend), alone)


def test_maps_and_regions(backend, random):
    image, labels = random.integers(256, size=(12, 15), dtype=np.uint8), random.integers(3, size=(12, 15))
    found = feature_map(image, "intensity", tile=6, stride=3, mask=labels, backend=backend)
    assert_allclose(found[1, 2], by_numpy(image[3:9, 6:12][labels[3:9, 6:12] > 0], 0, 255))
    values = region_features(image, labels, IntensityFeatures(backend=backend))[1]
    assert_allclose(values, [by_numpy(image[labels == k], 0, 255) for k in (1, 2)])


def test_a_range_is_never_guessed():
    with pytest.raises(ValueError, match="cannot be guessed"):
        intensity_features(np.eye(5, dtype=np.uint16))
