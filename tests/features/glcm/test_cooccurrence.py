import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage.feature import graycomatrix

from gputex import cooccurrence
from gputex.backends import registry
from gputex.backends.backend import Backend, CpuBackend
from gputex.features.common.pairs.array import neighbours
from gputex.features.common.pairs.counting import count_pairs
from tests import definitions
from tests.samples import holed_mask, scattered

OFFSETS = [(0, 1), (-1, 1), (3, -2), (0, 0), (-40, 0)]


@pytest.mark.parametrize(
    ("levels", "dtype"), [(1, "u1"), (2, "?"), (21, "i1"), (32, "f4"), (110, ">i4"), (256, "u1"), (300, "u8")]
)
@pytest.mark.parametrize("masked", [False, True])
def test_counts_equal_the_definition(backend, random, levels, dtype, masked):
    images = scattered(random, random.integers(levels, size=(2, 9, 70)).astype(dtype))
    mask = holed_mask(random, (9, 70), 0.2) if masked else None
    counts = cooccurrence(images, OFFSETS, levels, mask=mask, backend=backend)
    assert counts.dtype == np.int64
    expected = [[definitions.cooccurrence(x, o, levels, mask) for o in OFFSETS] for x in images]
    assert_array_equal(counts, expected)


@pytest.mark.parametrize("symmetric", [False, True])
def test_counts_equal_scikit_images(backend, random, symmetric):
    image = random.integers(16, size=(30, 3000 if backend == "cpu" else 1200), dtype=np.uint8)
    expected = graycomatrix(image, [1], np.arange(4) * np.pi / 4, 16, symmetric=symmetric)[:, :, 0]
    counts = cooccurrence(image, [(0, 1), (1, 1), (1, 0), (1, -1)], 16, symmetric=symmetric, backend=backend)
    assert_array_equal(counts, np.moveaxis(expected, 2, 0))


def test_strips_of_a_large_image_add_up(backend, random, monkeypatch):
    monkeypatch.setattr(type(registry.create(backend)), "chunk_pixels", 16)
    image = random.integers(4, size=(23, 10))
    expected = [definitions.cooccurrence(image, offset, 4) for offset in OFFSETS]
    assert_array_equal(cooccurrence(image, OFFSETS, 4, backend=backend), expected)


@pytest.mark.parametrize(
    ("value", "cause"), [(4, "level 4.0 is out of range"), (-1, "level -1.0"), (0.5, "whole")]
)
def test_a_bad_level_is_refused_unless_masked(backend, value, cause):
    image = np.array([[0, 1, value, np.nan, np.inf]])
    with pytest.raises(ValueError, match=cause):
        cooccurrence(image, [(0, 1)], 4, backend=backend)
    assert cooccurrence(image, [(0, 1)], 4, mask=[1, 1, 0, 1, 1], backend=backend).sum() == 1


@pytest.mark.parametrize(
    ("shape", "bins"), [((65, 65), 22), ((2, 5000), 24), ((4200, 2), 3), ((90, 113), 22)]
)
def test_cpu_counts_all_neighbours_at_once(random, shape, bins):
    planes = random.integers(bins, size=(3, *shape), dtype=np.uint8)
    pairings = neighbours(shape[0] - 1, shape[1] - 1)
    planes[1] = bins - 1
    expected = count_pairs(Backend(), planes, pairings, bins)
    assert_array_equal(count_pairs(CpuBackend(), planes, pairings, bins), expected)
