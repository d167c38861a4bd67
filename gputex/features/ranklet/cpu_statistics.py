"""The eleven ranklet statistics. The matrix is symmetric, so only one triangle of it is kept."""

import numpy as np

from gputex.backends.cpu.float_sums import dot
from gputex.backends.cpu.jit import kernel
from gputex.backends.cpu.logarithm import log
from gputex.backends.cpu.scratch import kept_by_thread
from gputex.backends.cpu.simd import aligned_zeros
from gputex.core.arrays import Array

from .array import LEVELS
from .array_statistics import NAMES, cell_weights

CELLS = 256
"""The triangle's 231 cells, padded with zeros to whole vectors."""

_I, _J = np.tril_indices(LEVELS)
_WEIGHTS = np.zeros((8, CELLS))
_WEIGHTS[:7, : len(_I)] = cell_weights()[:, _I, _J]
_WEIGHTS[7, : len(_I)] = np.where(
    _I == _J, 1.0, 0.5
)  # the share of a cell's mass on each side of the diagonal


@kept_by_thread
def scratch() -> Array:
    """For `summarise`: the weights of the statistics from ``ce`` on, two of which it fills in, and the masses."""
    rows = aligned_zeros((10, CELLS), np.float64)
    rows[2:9] = _WEIGHTS[:7]
    return rows


@kernel
def summarise(histogram: Array, triangles: Array, rows: Array, out: Array) -> None:
    """The statistics of one plane, from its histogram and each direction's unordered pair counts."""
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
        summarise(histogram, triangles, rows, out[plane])


@kept_by_thread
def _room_for(directions: int) -> tuple[Array, ...]:
    return np.zeros(LEVELS, np.int64), np.zeros((directions, CELLS), np.int64), scratch()


def statistics(counts: Array) -> Array:
    histogram, triangles, rows = _room_for(counts.shape[1])
    _summarise_all(counts, histogram, triangles, rows, out := np.empty((len(counts), len(NAMES))))
    return out
