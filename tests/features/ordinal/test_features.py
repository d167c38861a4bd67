import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from gputex import OrdinalFeatures, feature_map, ordinal_features, region_features
from gputex.backends import registry
from gputex.features.ordinal import array
from gputex.features.ordinal.array import SCALES, filters
from tests import definitions
from tests.conftest import EMULATED
from tests.samples import DTYPES, awkward_image, holed_mask, scattered

FILTERS = [filters(sigma).astype(np.int64) for sigma in SCALES]


def test_the_filters_are_frozen_gaussian_derivatives():
    """Saved models depend on these taps."""
    assert [taps[:, taps.shape[1] // 2 :].tolist() for taps in FILTERS] == [
        [[584, 210, 10], [0, 302, 28], [-582, 220, 71]],
        [[342, 241, 85, 15], [0, 207, 146, 39], [-390, -78, 180, 93]],
        [[196, 174, 124, 70, 32, 11, 3], [0, 84, 120, 102, 62, 28, 10], [-212, -147, -10, 83, 94, 60, 26]],
        [
            [112, 110, 98, 81, 62, 44, 29, 17, 10, 5],
            [0, 33, 58, 72, 73, 65, 51, 36, 23, 13],
            [-146, -128, -83, -26, 25, 59, 71, 67, 52, 36],
        ],
    ]
    for sigma, taps in zip(SCALES, FILTERS, strict=True):
        x = np.arange(taps.shape[1]) - taps.shape[1] // 2
        assert_allclose(taps @ (1 + 3 * x), [1024, 3 * 1024 * sigma, 0], rtol=0.01)
        assert_allclose(taps[2] @ x**2, 2 * 1024 * sigma**2, rtol=0.02)


@pytest.mark.parametrize(
    ("dtype", "holes"), [("u1", 0), ("?", 0), (">i2", 0.002), ("f4", 0.002), ("i8", 0.02), ("g", 0)]
)
def test_features_equal_the_definition(backend, random, dtype, holes):
    shape = (22, 55) if dtype == "u1" else (24, 21)
    image = scattered(random, awkward_image(random, shape, dtype))
    mask = holed_mask(random, shape, holes)
    expected = definitions.ordinal_features(image, mask, FILTERS)
    assert_allclose(ordinal_features(image, mask=mask, backend=backend), expected, rtol=0, atol=1e-15)


def test_the_largest_responses_do_not_overflow(backend):
    for taps in FILTERS:
        pairs = [np.outer(taps[i], taps[j]) for i, j in [(0, 0), (0, 1), (0, 2), (1, 1), (2, 0)]]
        worst = [*pairs, pairs[2] + pairs[4], pairs[2] - pairs[4], pairs[1] + pairs[1].T]
        assert max(1024 * np.abs(kernel).sum() for kernel in pairs) < 2**31
        assert max(1024 * np.abs(kernel).sum() >> 18 for kernel in worst) < 2**14
        # A few pixels at each end of the order, in a crowd at its middle, have ranks near ±1024.
        patterns = np.sign([*worst, *np.negative(worst)]).astype(np.int8)
        images = np.pad(patterns, ((0, 0), (9, 60), (9, 60)))
        found = ordinal_features(images, backend=backend)
        assert_array_equal(found, ordinal_features(images[:, ::-1], backend="numpy"))


def test_exact_invariances_and_independence_of_the_batch(backend, random):
    image = np.rint(ndimage.gaussian_filter(random.normal(size=(26, 26)), 1) * 8).astype(int) + 20
    image[:8, :8] = 20  # flat parts have no direction
    grey_map = np.cumsum(random.random(50) + 1e-9)
    changed = [*(np.rot90(image, k) for k in (1, 2, 3)), image.T, image[::-1], grey_map[image]]
    found = ordinal_features(np.array(changed, float), backend=backend)
    assert_array_equal(found, [ordinal_features(image, backend=backend)] * 6)


@pytest.mark.parametrize("height", [73, 76, 80, 100])
def test_strips_of_a_large_image_leave_no_seam(backend, random, monkeypatch, height):
    image = random.random((height, 20))
    mask = holed_mask(random, (height, 20), 0.001)
    whole = ordinal_features(image, mask=mask, backend="numpy")
    monkeypatch.setattr(type(registry.create(backend)), "chunk_pixels", 1)
    assert_array_equal(ordinal_features(image, mask=mask, backend=backend), whole)


@pytest.mark.skipif(EMULATED, reason="only a real card can run out of bins")
def test_cuda_on_a_full_batch_of_16_bit_tiles(real_cupy, random):
    images = random.integers(65536, size=(256, 128, 128), dtype=np.uint16)
    assert_array_equal(ordinal_features(images, backend="cuda"), ordinal_features(images, backend="cpu"))


@pytest.mark.parametrize("error", [-8, -7, 0, 8, 9, 300])
def test_cpu_is_exact_however_well_it_guesses_a_large_images_means(random, monkeypatch, error):
    from gputex.features.ordinal import cpu

    image = ndimage.gaussian_filter(random.normal(size=(60, 1100)), 1.5)
    mask = holed_mask(random, image.shape, 0.0005)
    means = cpu.means_of
    sweeps = []

    def guessed_first(xp, totals):
        sweeps.append(totals)
        return means(xp, totals) + (error if len(sweeps) == 1 else 0)

    monkeypatch.setattr(cpu, "_sample", lambda runs, *_: runs)
    monkeypatch.setattr(cpu, "means_of", guessed_first)
    found = cpu.features(image[None], mask[None], 1, 2)
    assert_array_equal(found, array.features(np, image[None], mask[None], 1 << 20, 1))
    assert len(sweeps) == (2 if -7 <= error <= 8 else 3)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cpu_ranks_equal_the_definition(random, dtype):
    """Close values are counted and others are sorted, in pieces if there are many."""
    for shape in [(3, 19, 19), (1, 520, 520)]:
        spread = awkward_image(random, shape, dtype)
        for images in (spread, (spread > 0).astype(dtype), np.full(shape, spread.flat[0])):
            mask = (random.random(shape) < random.choice([0, 0.5, 1])) | (np.arange(shape[2]) < 20)
            expected = ordinal_features(images, mask=mask, backend="numpy")
            assert_array_equal(ordinal_features(images, mask=mask, backend="cpu"), expected)
        assert np.isnan(ordinal_features(spread, mask=np.zeros(shape), backend="cpu")).all()


def test_any_rotation_changes_little():
    def middle(photo, angle):
        return ordinal_features(ndimage.rotate(photo.astype(float), angle, reshape=False, order=5), mask=disc)

    disc = np.hypot(*(np.indices((200, 200)) - 99.5)) < 95
    grass, gravel = skimage.data.grass()[:200, :200], skimage.data.gravel()[:200, :200]
    between = np.linalg.norm(middle(grass, 0) - middle(gravel, 0))
    moved = [np.linalg.norm(middle(grass, 0) - middle(grass, angle)) for angle in (10, 30, 45)]
    assert max(moved) < between / 3


def test_maps_and_regions(backend, random):
    image = random.random((24, 30))
    labels = np.ones((24, 30), int)
    labels[:, 22:] = 2
    expected = OrdinalFeatures(backend=backend).transform([image[4:, 8:28], image[:, :22]])
    assert_array_equal(feature_map(image, "ordinal", tile=20, stride=4, backend=backend)[1, 2], expected[0])
    regions = region_features(image, labels, "ordinal", backend=backend)[1]
    assert_array_equal(regions[0], expected[1])
    assert np.isnan(regions[1]).any()


def test_too_small_an_image_is_named():
    with pytest.raises(ValueError, match="need 19×19"):
        ordinal_features(np.zeros((18, 40)))


@pytest.mark.parametrize("shape", [(895, 895, 895), (1, 46341, 46341)])
def test_more_pixels_than_a_launch_can_count_are_refused(shape):
    with pytest.raises(ValueError, match="too large for ordinal features"):
        ordinal_features(np.broadcast_to(np.uint8(0), shape), ndim=3 if shape[0] > 1 else 2)
