"""The statistics of array.py for one matrix. Each function leaves the counts that it has read at zero."""

import numpy as np

from gputex.backends.cpu.jit import kernel
from gputex.core.arrays import Array
from gputex.features.glcm.cpu import HARALICK as HARALICK_SUMMARY
from gputex.features.glcm.cpu import entropy_of, summarise, times_log

from .array import MOST_COARSENESS
from .array_counts import NEIGHBOURS
from .names import HARALICK, NEED_VARIANCE, RUNS

_CONTRAST, _VARIANCE, _SUM_AVERAGE = map(HARALICK.index, ("contrast", "variance", "sum_average"))
_NEED_VARIANCE = tuple(map(HARALICK.index, NEED_VARIANCE))
_FURTHER = len(HARALICK)
_PER_NEIGHBOUR = 1 / np.maximum(np.arange(NEIGHBOURS), 1)


@kernel
def pair_statistics(pairs: Array, top: int, scratch: tuple[Array, Array], out: Array) -> None:
    used, histograms = scratch[0][: top + 1], scratch[1]
    pairs[: top + 1, 0] = 0  # the partners that are outside
    count = summarise(pairs, HARALICK_SUMMARY, (used, histograms), out[:_FURTHER])
    if not count:
        out[:RUNS] = np.nan
        return
    for place in _NEED_VARIANCE:
        out[place] = out[place] if count > 1 else np.nan
    low, high, largest = used[0], used[count - 1], 0
    for i in range(low, high + 1):
        for j in range(low, i + 1):
            largest = max(
                largest, np.int64(pairs[np.uint64(i), np.uint64(j)]) + pairs[np.uint64(j), np.uint64(i)]
            )
    pairs[low : high + 1] = 0
    further, mean, total = out[_FURTHER:RUNS], out[_SUM_AVERAGE] / 2, histograms[0, low : high + 1].sum()
    further[:] = 0
    for k in range(high - low + 1):
        share = histograms[2, k] / total
        further[2] += share * k
        further[3] += share / (1 + k)
        further[4] += share / (1 + k / top)
        further[5] += share / (1 + (k / top) * (k / top))
        further[6] += share / (k * k) if k else 0.0
    shade = prominence = 0.0
    for k in range(2 * low, 2 * high + 1):
        off = k - 2 * mean
        term = histograms[1, k] * off * off * off
        shade, prominence = shade + term, prominence + term * off
    further[0], further[1] = largest / total, mean
    further[7] = out[_VARIANCE] - out[_CONTRAST] / 2 + mean * mean
    further[8] = shade / total
    further[9] = prominence / total


@kernel
def _spread_and_squares(counts: Array, values: Array, total: float) -> tuple[float, float]:
    mean = spread = squares = 0.0
    for k in range(len(counts)):
        mean += counts[k] * values[k]
        squares += counts[k] * counts[k]
    for k in range(len(counts)):
        spread += counts[k] * (values[k] - mean / total) * (values[k] - mean / total)
    return spread / total, squares / total


@kernel
def size_statistics(
    counts: Array, top: int, sizes: Array, voxels: int, scratch: tuple[Array, Array], out: Array
) -> None:
    """Fill ``out`` from counts with a column for each float size. The scratch is (2, levels + 1) and (2, columns)."""
    by_level, levels = scratch[0][0, : top + 1], scratch[0][1]
    by_size, per_square = scratch[1][0, : len(sizes)], scratch[1][1]
    for k in range(len(sizes)):
        by_size[k], per_square[k] = 0, 1 / (sizes[k] * sizes[k])
    out[:8] = 0
    total, n_log_n, squares = 0, 0.0, 0.0
    for i in range(top + 1):
        row, found, small, large, own_n_log_n, own_squares = counts[i], 0, 0.0, 0.0, 0.0, 0.0
        for k in range(len(sizes) if i else 0):
            count = np.float64(row[k])
            found, own_n_log_n, row[k] = found + row[k], own_n_log_n + times_log(row[k]), 0
            by_size[k] += count
            small, large = small + count * per_square[k], large + count * (sizes[k] * sizes[k])
            own_squares += count * count
        by_level[i], levels[i] = found, i
        high = float(max(i, 1) ** 2)
        for s, term in enumerate((small, large)):
            out[s] += term
            out[4 + 2 * s] += term / high
            out[5 + 2 * s] += term * high
        out[2] += found / high
        out[3] += found * high
        total, n_log_n, squares = total + found, n_log_n + own_n_log_n, squares + own_squares
    for s in range(8):
        out[s] /= total
    out[13], out[8] = _spread_and_squares(by_level, levels, total)
    out[14], out[10] = _spread_and_squares(by_size, sizes, total)
    out[9], out[11], out[12] = out[8] / total, out[10] / total, total / voxels
    out[15], out[16] = entropy_of(n_log_n, total), squares / (float(total) * total)


@kernel
def tone_statistics(tones: Array, by_level: Array, top: int, scratch: Array, out: Array) -> None:
    """Fill ``out`` with the five tone statistics. ``by_level`` counts all voxels; the scratch is (3, levels + 1)."""
    (levels, n, weighted), used = (scratch[0], scratch[1], scratch[2]), 0
    total = summed = all_weighted = 0.0
    for i in range(1, top + 1):
        difference = 0.0
        for present in range(1, NEIGHBOURS if by_level[i] else 0):
            difference += tones[i, present] * _PER_NEIGHBOUR[present]
        levels[used], n[used] = i, by_level[i] - tones[i, 0]
        weighted[used] = n[used] * difference
        total, summed, all_weighted = total + n[used], summed + difference, all_weighted + weighted[used]
        used += n[used] > 0
    tones[: top + 1] = 0
    if not used:
        return
    spread = unevenness = complexity = strength = 0.0
    for a in range(used):
        for b in range(a):
            gap = levels[a] - levels[b]
            spread += n[a] * n[b] * gap * gap
            unevenness += abs(levels[a] * n[a] - levels[b] * n[b])
            complexity += gap * (weighted[a] + weighted[b]) / (n[a] + n[b])
            strength += (n[a] + n[b]) * gap * gap
    out[0] = 1 / max(all_weighted / total, 1 / MOST_COARSENESS)
    out[1] = 2 * spread / (total * total) / max(used * (used - 1), 1) * summed / total
    out[2] = 0.0 if used == 1 else all_weighted / (2 * unevenness) if unevenness else np.nan
    out[3], out[4] = 2 * complexity / total, 2 * strength / total / summed if summed else 0.0
