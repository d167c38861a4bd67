"""Maps of statistics, from histograms that slide over a plane of levels.

Each pairing turns the plane into a plane of cells, of which a tile's matrix is the histogram over a box. One
step moves that box by a stride, so only a strip leaves it and a strip enters it.
"""

from collections.abc import Sequence

import numpy as np

from gputex.backends.array import glcm_statistics as glcm_names
from gputex.backends.array.pairs import Pairing, within_tile
from gputex.backends.array.ranklet import LEVELS, OUTSIDE
from gputex.backends.array.ranklet_statistics import NAMES
from gputex.backends.array.windows import positions
from gputex.core.arrays import Array

from . import glcm_statistics, ranklet_statistics
from .jit import helper, kernel
from .ranklet_statistics import CELLS
from .simd import aligned_zeros

_PANEL = 64
"""Columns of a ranklet map whose histograms are kept at once; they fit the second-level cache."""


@helper
def _add_box(cells: Array, top: int, rows: int, left: int, columns: int, histogram: Array, sign: int) -> None:
    for y in range(top, top + rows):
        for x in range(left, left + columns):
            histogram[cells[np.uint64(y), np.uint64(x)]] += sign


@helper
def _step(
    cells: Array, top: int, rows: int, left: int, columns: int, stride: int, histogram: Array, sign: int
) -> None:
    """Move a box to ``left`` from one stride before it."""
    moved = min(stride, columns)
    leaving, entering = left - stride, left + columns - moved
    for y in range(top, top + rows):
        for x in range(moved):
            histogram[cells[np.uint64(y), np.uint64(leaving + x)]] -= sign
            histogram[cells[np.uint64(y), np.uint64(entering + x)]] += sign


@kernel
def _slide_glcm(
    cells: Array,
    rows: int,
    columns: int,
    stride: int,
    matrix: Array,
    scratch: tuple[Array, Array],
    out: Array,
) -> None:
    histogram = matrix.flat
    for i in range(out.shape[0]):
        matrix[:] = 0
        _add_box(cells, i * stride, rows, 0, columns, histogram, 1)
        for j in range(out.shape[1]):
            if j:
                _step(cells, i * stride, rows, j * stride, columns, stride, histogram, 1)
            glcm_statistics.summarise(matrix, scratch, out[i, j])


def glcm_map(
    plane: Array, pairings: Sequence[Pairing], levels: int, tile: int, stride: int, kind: str
) -> Array:
    (height, width), bins = plane.shape, levels + 1
    out = np.empty((len(pairings), *positions(plane.shape, tile, stride), len(glcm_names.NAMES[kind])))
    matrix, scratch = aligned_zeros((bins, bins), np.int32), glcm_statistics.scratch_for(levels)
    for k, (y0, x0, y1, x1, rows, columns) in enumerate(pairings):
        tall, wide = height - tile + rows, width - tile + columns
        cells = np.multiply(plane[y0 : y0 + tall, x0 : x0 + wide], bins, dtype=np.uint32)
        cells += plane[y1 : y1 + tall, x1 : x1 + wide]
        _slide_glcm(cells, rows, columns, stride, matrix, scratch, out[k])
    return out.transpose(1, 2, 0, 3)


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
def _slide_ranklets(
    cells: Array, pairings: Array, stride: int, change: Array, held: Array, scratch: Array, out: Array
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
                        _add_box(plane, top + rows - moved, moved, left, columns, histogram, 1)
                        _add_box(plane, top - stride, moved if i else 0, left, columns, histogram, -1)
                    else:
                        _step(plane, top + rows - moved, moved, left, columns, stride, histogram, 1)
                        _step(plane, top - stride, moved if i else 0, left, columns, stride, histogram, -1)
                own = held[j - first]
                for k in range(5):
                    for cell in range(CELLS if k < 4 else 32):
                        own[k, cell] += change[k, cell]
                ranklet_statistics.summarise(own[4, :LEVELS], own, scratch, out[i, j])


def ranklet_map(planes: Array, side: int, stride: int) -> Array:
    out = np.empty((len(planes), *positions(planes.shape, side, stride), len(NAMES)))
    pairings, cells = np.array(within_tile(side)), np.zeros((5, *planes.shape[1:]), np.uint16)
    change, held = aligned_zeros((5, CELLS + 16), np.int32), aligned_zeros((_PANEL, 5, CELLS + 16), np.int32)
    for plane, values in zip(planes, out, strict=True):
        _unordered_cells(plane, side, pairings, cells)
        _slide_ranklets(cells, pairings, stride, change, held, ranklet_statistics.scratch(), values)
    return out.transpose(1, 2, 0, 3)
