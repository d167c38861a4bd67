import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from gputex import GLCMFeatures, feature_map, glcm_features
from tests import definitions
from tests.samples import holed_mask


def matrices(quantised, d, levels, mask=None):
    offsets = [(0, d), (-d, d), (-d, 0), (-d, -d)]
    return [definitions.cooccurrence(quantised, offset, levels, mask) for offset in offsets]


def smooth(random, shape):
    field = ndimage.gaussian_filter(random.random(shape), 1)
    return (255 * (field - field.min()) / np.ptp(field)).astype(np.uint8)


@pytest.mark.parametrize("levels", [2, 7, 32, 256])
@pytest.mark.parametrize("holes", [0, 0.2])
def test_haralick_statistics_equal_mahotas(backend, random, levels, holes):
    texture = pytest.importorskip("mahotas.features.texture")
    image = smooth(random, (20, 25))
    mask = holed_mask(random, (20, 25), holes)
    quantised = np.minimum(image.astype(int) * levels // 255, levels - 1)
    expected = [
        texture.haralick_features(
            [(m + m.T).astype(np.int32) for m in matrices(quantised, d, levels, mask)],
            use_x_minus_y_variance=True,
        )
        for d in (1, 3)
    ]
    found = glcm_features(image, (1, 3), levels=levels, mask=mask, backend=backend)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("levels", [5, 256])
def test_moments_equal_the_definition(backend, random, levels):
    image = smooth(random, (20, 25)).astype(np.int16) * 8 - 100
    quantised = np.clip(np.floor((image + 50.0) * levels / 1850), 0, levels - 1)
    gap = np.subtract.outer(np.arange(levels), np.arange(levels)).astype(float)
    expected = [
        [*((gap**k * p).sum() for k in (2, 3, 5, 7)), p.max(), -(p[p > 0] * np.log2(p[p > 0])).sum()]
        for p in (m / m.sum() for m in matrices(quantised, 5, levels))
    ]
    found = glcm_features(
        image, [5], levels=levels, value_range=(-50, 1800), statistics="moments", backend=backend
    )
    assert_allclose(found[0], expected, rtol=1e-9, atol=1e-9)


def test_the_average_equals_mahotas(backend, random):
    mahotas = pytest.importorskip("mahotas.features")
    levels = smooth(random, (20, 25)) // 8
    found = glcm_features(levels, value_range=(0, 32), average=True, backend=backend)
    assert_allclose(
        found, [mahotas.haralick(levels, use_x_minus_y_variance=True, return_mean=True)], rtol=1e-9
    )


@pytest.mark.parametrize(("shape", "stride"), [((20, 25), 1), ((20, 25), 7), ((9, 9, 10), 1)])
def test_a_map_is_averaged_too(backend, random, shape, stride):
    image = smooth(random, shape)
    each, averaged = (
        feature_map(
            image,
            GLCMFeatures((1, 2), average=average, ndim=image.ndim),
            tile=7,
            stride=stride,
            backend=backend,
        )
        for average in (False, True)
    )
    by_direction = each.reshape(*each.shape[:-1], 2, -1, 13)
    assert_allclose(averaged, by_direction.mean(axis=-2).reshape(averaged.shape), rtol=1e-6, atol=1e-9)


def test_flat_images_and_directions_without_pairs(backend):
    features = glcm_features(np.full((1, 6), 3.5), value_range="image", backend=backend)[0]
    assert_array_equal(features[0], [1, 0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0])
    assert np.isnan(features[1:]).all()
    assert np.isnan(glcm_features(np.full((4, 4), np.nan), value_range="image", backend=backend)).all()


def test_independent_levels_share_exactly_no_information(backend):
    # This row's symmetric matrix is the product (2, 1)×(2, 1).
    row = np.array([[0, 0, 0, 0, 0, 1, 1, 0, 1, 0]], bool)
    assert glcm_features(row, levels=2, backend=backend)[0, 0, 11:].tolist() == [0, 0]


@pytest.mark.parametrize("statistics", ["haralick", "moments"])
def test_results_depend_on_neither_batch_nor_backend(backend, random, statistics):
    images = random.random((5, 9, 11))
    images[2, 0, 0] = np.nan
    settings = {"value_range": "image", "statistics": statistics, "levels": 40}
    together = glcm_features(images, backend=backend, **settings)
    assert_array_equal([glcm_features(image, backend=backend, **settings) for image in images], together)
    assert_allclose(together, glcm_features(images, backend="numpy", **settings), rtol=1e-9, atol=1e-9)
