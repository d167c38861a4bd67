"""Maps of ranklet statistics, from histograms that slide over the planes of levels."""

import numpy as np

from gputex.backends.cpu.jit import kernel
from gputex.backends.cpu.simd import aligned_zeros
from gputex.core.arrays import Array
from gputex.features.common.pairs.array import within_tile
from gputex.features.common.sliding.array import positions
from gputex.features.common.sliding.cpu import add_box, move_box

from .array import LEVELS, OUTSIDE
from .array_statistics import NAMES
from .cpu_statistics import CELLS, scratch, summarise

_PANEL = 64
"""Columns of the map whose histograms are kept at once; they fit the second-level cache."""


@kernel
def _unordered_cells(plane: Array, side: int, pairings: Array, cells: Array) -> None:
    """Each pair's cell in the triangle, or the spare one after it; and, as a fifth plane, the levels themselves."""
    height, width = plane.shape
    for k in range(5):
        y0, x0, y1, x1, rows, columns = pairings[k]
        for y in range(height - side + rows):
            first, second, row = plane[y0 + y, x0:], plane[y1 + y, x1:], cells[k, y]
            for x in range(width - side + columns):
                high, low = max(first[x], second[x]), min(first[x], second[x])
                row[x] = high if k == 4 else CELLS if high == OUTSIDE else (high * (high + 1) >> 1) + low


@kernel
def _slide(
    cells: Array, pairings: Array, stride: int, change: Array, held: Array, weights: Array, out: Array
) -> None:
    """Boxes are large here, so histograms slide both ways.

    ``held`` has those of one row of the map. ``change``, what they gain from one row to the next, is itself the
    histogram of two strips, and slides along the row by their four corners.
    """
    for first in range(0, out.shape[1], _PANEL):
        held[:] = 0
        for i in range(out.shape[0]):
            change[:] = 0
            for j in range(first, min(first + _PANEL, out.shape[1])):
                top, left = i * stride, j * stride
                for k in range(5):
                    plane, histogram, rows, columns = cells[k], change[k], pairings[k, 4], pairings[k, 5]
                    moved = min(stride, rows) if i else rows
                    if j == first:
                        add_box(plane, top + rows - moved, moved, left, columns, histogram, 1)
                        add_box(plane, top - stride, moved if i else 0, left, columns, histogram, -1)
                    else:
                        move_box(plane, top + rows - moved, moved, left, columns, stride, histogram, 1)
                        move_box(plane, top - stride, moved if i else 0, left, columns, stride, histogram, -1)
                column = held[j - first]
                for k in range(5):
                    for cell in range(CELLS if k < 4 else 32):
                        column[k, cell] += change[k, cell]
                summarise(column[4, :LEVELS], column, weights, out[i, j])


def statistics_map(planes: Array, side: int, stride: int) -> Array:
    out = np.empty((len(planes), *positions(planes.shape[-2:], side, stride), len(NAMES)))
    pairings, cells = np.array(within_tile(side)), np.zeros((5, *planes.shape[1:]), np.uint16)
    change, held = aligned_zeros((5, CELLS + 16), np.int32), aligned_zeros((_PANEL, 5, CELLS + 16), np.int32)
    for plane, values in zip(planes, out, strict=True):
        _unordered_cells(plane, side, pairings, cells)
        _slide(cells, pairings, stride, change, held, scratch(), values)
    return out.transpose(1, 2, 0, 3)
