"""Contrast features, against SciPy and scikit-image."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats
from skimage.transform import downscale_local_mean

from gputex import contrast_features


def by_scipy(slices):
    """The features of some slices together, in which NaN is outside."""

    def means(side):
        height, width = (length // side * side for length in slices.shape[1:])
        return downscale_local_mean(slices[:, :height, :width], (1, side, side))

    values = means(2)[~np.isnan(means(2))]
    found = [
        np.log(values.std() / np.sqrt(np.mean(values**2)) + 0.001),
        np.arcsinh(stats.skew(values)),
        np.log(1 + stats.kurtosis(values, fisher=False)),
    ]
    for planes in (means(2), means(4)):
        laplacian = ndimage.correlate(
            planes, [[[0, 1, 0], [1, -4, 1], [0, 1, 0]]], mode="constant", cval=np.nan
        )
        inside = ~np.isnan(laplacian)
        gradients = 2 * np.array(np.gradient(planes, axis=(1, 2)))[:, inside]
        slopes = np.hypot(*gradients)
        weak, strong = np.linalg.eigvalsh(gradients @ gradients.T)
        found += [
            np.log(slopes.mean() / values.std() + 0.001),
            np.log(np.sqrt(np.mean(slopes**2)) / slopes.mean()),
            np.log(np.abs(laplacian[inside]).mean() / slopes.mean() + 0.001),
            (strong - weak) / (strong + weak),
        ]
    return found


@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "i2", "f4"])
@pytest.mark.parametrize("masked", [False, True])
def test_the_definition(backend, random, dtype, masked):
    images = (random.exponential(9, (3, 37, 50)).cumsum(axis=2) // 3 % 40).astype(dtype)
    mask = random.random(images.shape) > 0.004 * masked
    expected = [by_scipy(image[None]) for image in np.where(mask, images.astype(float), np.nan)]
    assert_allclose(contrast_features(images, mask=mask, backend=backend), expected, atol=1e-7)


def test_a_volume_has_the_mean_of_the_planes_that_fit(backend, random):
    for shape, axes in [((14, 17, 20), (0, 1, 2)), ((3, 17, 20), (0,))]:
        volume = random.exponential(size=shape)
        expected = np.mean([by_scipy(np.moveaxis(volume, axis, 0)) for axis in axes], axis=0)
        assert_allclose(contrast_features(volume, ndim=3, backend=backend), expected, atol=1e-7)


def test_a_gain_changes_nothing_and_an_offset_only_the_strength(backend, random):
    image = random.exponential(size=(32, 40))
    plain, gained, lifted = contrast_features([image, 300 * image, image + 9], backend=backend)
    assert_allclose(gained, plain, atol=1e-9)
    assert_allclose(lifted[1:], plain[1:], atol=1e-6)
    assert lifted[0] < plain[0] - 1


def test_all_flat_images_have_the_same_features(backend):
    found = contrast_features(np.full((4, 21, 30), [[[0]], [[0.1]], [[-7]], [[1e9 / 3]]]), backend=backend)
    assert np.isfinite(found).all()
    assert_allclose(found, found[[0] * 4], atol=1e-9)


def test_too_little_room_gives_nan_or_is_refused(backend, random):
    mask = np.zeros((30, 30), bool)
    mask[:11] = True
    found = contrast_features(random.random((30, 30)), mask=mask, backend=backend)
    assert np.isfinite(found[:7]).all() and np.isnan(found[7:]).all()
    with pytest.raises(ValueError, match="12×12"):
        contrast_features(np.zeros((11, 40)), backend=backend)


def test_a_batch_changes_no_bit(backend, random):
    images = random.random((5, 140, 130))
    alone = [contrast_features(image, backend=backend) for image in images]
    assert_array_equal(contrast_features(images, backend=backend), alone)
