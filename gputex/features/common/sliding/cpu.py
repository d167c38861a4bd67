"""Maps of statistics, from histograms that slide over a plane of levels.

Each pairing turns the plane into a plane of cells, of which a tile's matrix is the histogram over a box. One
step moves that box by a stride, so only a strip leaves it and a strip enters it.
"""

import numpy as np

from gputex.backends.cpu.jit import helper
from gputex.backends.cpu.simd import opaque
from gputex.core.arrays import Array


def with_slices_last(cells: np.ndarray, ndim: int) -> np.ndarray:
    """Return (..., D, H, W) cells as the kernels take them: (..., H, W, D) for a volume, or else (..., H, W)."""
    return cells[..., 0, :, :] if ndim == 2 else np.ascontiguousarray(np.moveaxis(cells, -3, -1))


@helper
def _add_pixel(cells: Array, y: int, x: int, slices: tuple[int, int], histogram: Array, sign: int) -> None:
    """Add ``sign`` to the histogram for the pixel (y, x); in a volume, for its voxels in the range ``slices``."""
    if cells.ndim == 2:
        histogram[cells[np.uint64(y), np.uint64(x)]] += sign
    else:
        z = slices[0]
        while opaque(z) != slices[1]:
            histogram[cells[np.uint64(y), np.uint64(x), np.uint64(z)]] += sign
            z += 1


@helper
def add_box(
    cells: Array,
    slices: tuple[int, int],
    top: int,
    rows: int,
    left: int,
    columns: int,
    histogram: Array,
    sign: int,
) -> None:
    for y in range(top, top + rows):
        for x in range(left, left + columns):
            _add_pixel(cells, y, x, slices, histogram, sign)


@helper
def move_box(
    cells: Array,
    slices: tuple[int, int],
    top: int,
    rows: int,
    left: int,
    columns: int,
    stride: int,
    histogram: Array,
    sign: int,
) -> None:
    """Move a box to ``left`` from one stride before it."""
    moved = min(stride, columns)
    leaving, entering = left - stride, left + columns - moved
    for y in range(top, top + rows):
        for x in range(moved):
            _add_pixel(cells, y, leaving + x, slices, histogram, -sign)
            _add_pixel(cells, y, entering + x, slices, histogram, sign)
