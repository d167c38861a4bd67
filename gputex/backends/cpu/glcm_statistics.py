"""The statistics of co-occurrence matrices, as array/glcm_statistics.py defines them.

Only the levels that occur are visited, which matters for the sparse matrices of small tiles.
"""

import numpy as np

from ..array.glcm_statistics import NAMES
from ..types import Array
from .jit import kernel, summing
from .logarithm import log

_LN2 = float(np.log(2))


def scratch_for(levels: int) -> tuple[Array, Array, Array]:
    """Room for the levels in use, three histograms, and two lists of cells."""
    return np.zeros(levels, np.int64), np.zeros((3, 2 * levels)), np.zeros((2, levels * levels + 1))


@summing
def _entropy(counts: Array, total: float) -> float:
    result = 0.0
    for count in counts:
        result -= count * log(count / total)
    return result / (total * _LN2) + 0.0


@summing
def _mutual_information(counts: Array, ratios: Array) -> float:
    result = 0.0
    for i in range(len(counts)):
        result += counts[i] * log(ratios[i])
    return result


@summing
def _spread(counts: Array, centre: float) -> float:
    result = 0.0
    for k in range(len(counts)):
        result += counts[k] * ((k - centre) * (k - centre))
    return result


@kernel
def _marginal(matrix: Array, levels: int, marginal: Array, used: Array) -> int:
    """Fill ``marginal`` with the symmetric matrix's row sums, and ``used`` with its non-zero places."""
    marginal[:levels] = 0
    for i in range(levels):
        row, across = matrix[i], 0
        for j in range(levels):
            marginal[j] += row[j]
            across += row[j]
        marginal[i] += across
    count = 0
    for i in range(levels):
        used[count] = i
        count += marginal[i] > 0
    return count


@kernel
def _haralick(matrix: Array, used: Array, histograms: Array, cells: Array, out: Array) -> None:
    low, span = used[0], used[-1] - used[0] + 1
    marginal, sums, gaps = histograms[0], histograms[1, : 2 * span - 1], histograms[2, :span]
    sums[:] = 0
    gaps[:] = 0
    total = moment = squares = 0.0
    for i in used:
        total += marginal[i]
        moment += marginal[i] * (i - low)
    filled = 0
    for a in range(len(used)):
        i = used[a]
        for j in used[: a + 1]:
            count = np.float64(matrix[i, j] + matrix[j, i])
            both_sides = count if i == j else 2 * count
            sums[np.uint64(i + j - 2 * low)] += both_sides
            gaps[np.uint64(i - j)] += both_sides
            squares += both_sides * count
            cells[0, filled], cells[1, filled] = both_sides, count * total / (marginal[i] * marginal[j])
            filled += 1 if count > 0 else 0
    gap_moment = closeness = 0.0
    for k in range(span):
        gap_moment += gaps[k] * k
        closeness += gaps[k] / (1 + k * k)

    mean, present = moment / total, marginal[low : low + span]
    variance, contrast = _spread(present, mean) / total, _spread(gaps, 0.0) / total
    own = _entropy(present, total)
    shared = max(_mutual_information(cells[0, :filled], cells[1]) / (total * _LN2), 0.0)
    out[0], out[1], out[2] = (
        squares / (total * total),
        contrast,
        1 - contrast / (2 * variance) if span > 1 else 1.0,
    )
    out[3], out[4], out[5] = variance, closeness / total, 2 * (mean + low)
    out[6], out[7], out[8] = _spread(sums, 2 * mean) / total, _entropy(sums, total), 2 * own - shared
    out[9], out[10] = _spread(gaps, gap_moment / total) / total, _entropy(gaps, total)
    out[11], out[12] = -shared / own if span > 1 else 0.0, np.sqrt(0.0 - np.expm1(-2 * shared))


@kernel
def _moments(matrix: Array, used: Array, histograms: Array, cells: Array, out: Array) -> None:
    span = used[-1] - used[0] + 1
    diagonals = histograms[1, : 2 * span - 1]
    diagonals[:] = 0
    total = largest = 0.0
    filled = 0
    for i in used:
        for j in used:
            count = np.float64(matrix[i, j])
            diagonals[np.uint64(span - 1 + i - j)] += count
            total, largest = total + count, max(largest, count)
            cells[0, filled] = count
            filled += 1 if count > 0 else 0
    out[:4] = 0
    for k in range(1, span):
        below, above = diagonals[span - 1 + k], diagonals[span - 1 - k]
        out[0] += (below + above) * k**2
        out[1] += (below - above) * k**3
        out[2] += (below - above) * k**5
        out[3] += (below - above) * k**7
    for s in range(4):
        out[s] /= total
    out[4], out[5] = largest / total, _entropy(cells[0, :filled], total)


@kernel
def summarise(matrix: Array, scratch: tuple[Array, Array, Array], out: Array) -> None:
    """The statistics of one matrix, which may have a spare row and column. The length of ``out`` says which."""
    used, histograms, cells = scratch
    count = _marginal(matrix, len(used), histograms[0], used)
    if count == 0:
        out[:] = np.nan
    elif len(out) == 13:
        _haralick(matrix, used[:count], histograms, cells, out)
    else:
        _moments(matrix, used[:count], histograms, cells, out)


@kernel
def _summarise_all(counts: Array, scratch: tuple[Array, Array, Array], out: Array) -> None:
    for m in range(len(counts)):
        summarise(counts[m], scratch, out[m])


def statistics(counts: Array, kind: str) -> Array:
    out = np.empty((len(counts), len(NAMES[kind])))
    _summarise_all(counts, scratch_for(counts.shape[1]), out)
    return out
