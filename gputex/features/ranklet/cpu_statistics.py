"""The eleven ranklet statistics, and maps of them. The matrix is symmetric, so only one triangle of it is kept."""

import numpy as np

from gputex.backends.cpu.jit import helper, kept_by_thread, kernel, log
from gputex.backends.cpu.simd import aligned_zeros, dot, lane_count, load, register_of, store
from gputex.core.arrays import Array
from gputex.features.common.sliding.array import positions, within_tile
from gputex.features.common.sliding.cpu import add_box, move_box, with_slices_last

from .array import LEVELS, NAMES, OUTSIDE, cell_weights, sliding_offsets

CELLS = 256
"""The triangle's 231 cells are padded with zeros to whole vectors."""

_PANEL = 64
"""The histograms of this many columns of a map are kept at once; they fit the second-level cache."""

_I, _J = np.tril_indices(LEVELS)
_WEIGHTS = np.zeros((8, CELLS))
_WEIGHTS[:7, : len(_I)] = cell_weights()[:, _I, _J]
_WEIGHTS[7, : len(_I)] = np.where(_I == _J, 1.0, 0.5)  # a cell's share on each side of the diagonal


@kept_by_thread
def _scratch() -> Array:
    """Return rows for `_summarise`: the weights of the statistics from ``ce`` on (it fills in two), and the masses."""
    rows = aligned_zeros((10, CELLS), np.float64)
    rows[2:9] = _WEIGHTS[:7]
    return rows


@kernel
def _summarise(histogram: Array, triangles: Array, rows: Array, out: Array) -> None:
    """Fill ``out`` with the statistics of one plane, from its histogram and each direction's unordered pair counts."""
    masses, directions = rows[9], 0
    for c in range(CELLS):
        masses[c] = 0
    for k in range(len(triangles)):
        triangle, pairs = triangles[k], 0
        for c in range(CELLS):
            pairs += triangle[c]
        directions += pairs > 0
        weight = 1 / max(pairs, 1)
        for c in range(CELLS):
            masses[c] += triangle[c] * weight
    if directions == 0:
        out[:] = np.nan
        return
    share = 1 / directions
    for c in range(CELLS):
        masses[c] *= share
        rows[1, c] = masses[c] * _WEIGHTS[7, c]
    for c in range(CELLS):
        rows[0, c] = log(rows[1, c])
    for s in range(9):
        out[2 + s] = dot(rows[9], rows[s], CELLS)

    total = moment = used = 0
    for level in range(LEVELS):
        total += histogram[level]
        moment += histogram[level] * (level - 10)
        used += histogram[level] > 0
    mean, each = moment / (10 * total), 1 / total
    spread = variance = 0.0
    for level in range(LEVELS):
        value, share = (level - 10) * 0.1, histogram[level] * each
        spread += abs(value * share - mean)
        variance += (value - mean) * (value - mean) * share
    out[0], out[1] = (spread / np.sqrt(variance), variance) if used > 1 else (0.0, 0.0)


@kernel
def _summarise_all(counts: Array, histogram: Array, triangles: Array, rows: Array, out: Array) -> None:
    for plane in range(len(counts)):
        for i in range(LEVELS):
            histogram[i] = 0
            for j in range(LEVELS + 1):
                histogram[i] += counts[plane, 0, i, j]
        for k in range(len(triangles)):
            matrix, cell = counts[plane, k], 0
            for i in range(LEVELS):
                for j in range(i):
                    triangles[k, cell + j] = matrix[i, j] + matrix[j, i]
                triangles[k, cell + i] = matrix[i, i]
                cell += i + 1
        _summarise(histogram, triangles, rows, out[plane])


@kept_by_thread
def _room_for(directions: int) -> tuple[np.ndarray, ...]:
    return np.zeros(LEVELS, np.int64), np.zeros((directions, CELLS), np.int64), _scratch()


def statistics(counts: np.ndarray) -> np.ndarray:
    histogram, triangles, rows = _room_for(counts.shape[1])
    _summarise_all(counts, histogram, triangles, rows, out := np.empty((len(counts), len(NAMES))))
    return out


@kernel
def _unordered_cells(plane: Array, pairings: Array, cells: Array) -> None:
    """Write each pair's cell in the triangle, or the spare one after it; and for the last pairing, the levels."""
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
    """Fill the map's slice whose tiles start in the slice ``front``. Boxes are large, so histograms slide both ways.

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
                _summarise(column[last, :LEVELS], column[:last], weights, out[i, j])


@helper
def _add_cells(change: Array, counts: Array, length: int) -> None:
    like = register_of(counts)
    for cell in range(0, length, lane_count(like)):
        store(counts, cell, load(like, counts, cell) + load(like, change, cell))


def statistics_map(planes: np.ndarray, side: int, stride: int) -> np.ndarray:
    ndim = planes.ndim - 1
    shape = positions(planes.shape[1:], side, stride)
    out = np.empty((len(planes), *(1, *shape)[-3:], len(NAMES)))
    pairings = np.array(within_tile(side, sliding_offsets(ndim)))
    planes = planes.reshape(len(planes), -1, *planes.shape[-2:])
    cells = np.zeros((len(pairings), *planes.shape[1:]), np.uint16)
    histograms = aligned_zeros((1 + _PANEL, len(pairings), CELLS + 16), np.int32)
    for plane, values in zip(planes, out, strict=True):
        _unordered_cells(plane, pairings, cells)
        laid_out = with_slices_last(cells, ndim)
        for z, layer in enumerate(values):
            _slide(laid_out, pairings, z * stride, stride, histograms[0], histograms[1:], _scratch(), layer)
    return np.moveaxis(out.reshape(len(planes), *shape, -1), 0, -2)
