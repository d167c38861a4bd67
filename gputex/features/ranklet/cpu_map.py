"""Maps of ranklet statistics, from histograms that slide over the planes of levels."""

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import aligned_zeros, lane_count, load, register_of, store
from gputex.core.arrays import Array
from gputex.features.common.sliding.array import positions, within_tile
from gputex.features.common.sliding.cpu import add_box, move_box, with_slices_last

from .array import LEVELS, OUTSIDE
from .array_statistics import NAMES, sliding_offsets
from .cpu_statistics import CELLS, scratch, summarise

_PANEL = 64
"""Columns of the map whose histograms are kept at once; they fit the second-level cache."""


@kernel
def _unordered_cells(plane: Array, pairings: Array, cells: Array) -> None:
    """Each pair's cell in the triangle, or the spare one after it; and for the last pairing, the levels themselves."""
    depth, height, width = plane.shape
    for k in range(len(pairings)):
        z0, y0, x0, z1, y1, x1, _, _, _ = pairings[k]
        is_last = k == len(pairings) - 1
        for z in range(depth - z0 - z1):
            for y in range(height - y0 - y1):
                first, second, row = plane[z0 + z, y0 + y, x0:], plane[z1 + z, y1 + y, x1:], cells[k, z, y]
                for x in range(width - x0 - x1):
                    high, low = max(first[x], second[x]), min(first[x], second[x])
                    row[x] = high if is_last else CELLS if high == OUTSIDE else (high * (high + 1) >> 1) + low


@kernel
def _slide(
    cells: Array,
    pairings: Array,
    front: int,
    stride: int,
    change: Array,
    held: Array,
    weights: Array,
    out: Array,
) -> None:
    """One slice of the map, whose tiles start in the slice ``front``. Boxes are large, so histograms slide both ways.

    ``held`` has those of one row of the map. ``change``, what they gain from one row to the next, is itself the
    histogram of two strips, and slides along the row by their four corners.
    """
    last = len(pairings) - 1
    for first in range(0, out.shape[1], _PANEL):
        held[: out.shape[1] - first] = 0
        for i in range(out.shape[0]):
            change[:] = 0
            for j in range(first, min(first + _PANEL, out.shape[1])):
                top, left, column = i * stride, j * stride, held[j - first]
                for k in range(len(pairings)):
                    plane, histogram, rows, columns = cells[k], change[k], pairings[k, 7], pairings[k, 8]
                    slices, moved = (front, front + pairings[k, 6]), min(stride, rows) if i else rows
                    if j == first:
                        add_box(plane, slices, top + rows - moved, moved, left, columns, histogram, 1)
                        add_box(plane, slices, top - stride, moved if i else 0, left, columns, histogram, -1)
                    else:
                        move_box(
                            plane, slices, top + rows - moved, moved, left, columns, stride, histogram, 1
                        )
                        move_box(
                            plane,
                            slices,
                            top - stride,
                            moved if i else 0,
                            left,
                            columns,
                            stride,
                            histogram,
                            -1,
                        )
                for k in range(last):
                    _add_cells(change[k], column[k], CELLS)
                _add_cells(change[last], column[last], 32)
                summarise(column[last, :LEVELS], column[:last], weights, out[i, j])


@helper
def _add_cells(change: Array, counts: Array, length: int) -> None:
    like = register_of(counts)
    for cell in range(0, length, lane_count(like)):
        store(counts, cell, load(like, counts, cell) + load(like, change, cell))


def statistics_map(planes: Array, side: int, stride: int) -> Array:
    ndim, shape = planes.ndim - 1, positions(planes.shape[1:], side, stride)
    out = np.empty((len(planes), *(1, *shape)[-3:], len(NAMES)))
    pairings = np.array(within_tile(side, sliding_offsets(ndim)))
    planes = planes.reshape(len(planes), -1, *planes.shape[-2:])
    cells = np.zeros((len(pairings), *planes.shape[1:]), np.uint16)
    histograms = aligned_zeros((1 + _PANEL, len(pairings), CELLS + 16), np.int32)
    for plane, values in zip(planes, out, strict=True):
        _unordered_cells(plane, pairings, cells)
        laid_out = with_slices_last(cells, ndim)
        for z, of_slice in enumerate(values):
            _slide(laid_out, pairings, z * stride, stride, histograms[0], histograms[1:], scratch(), of_slice)
    return np.moveaxis(out.reshape(len(planes), *shape, -1), 0, -2)
