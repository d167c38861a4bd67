"""Grey levels, the statistics of co-occurrence matrices and maps of them on the CPU, as array.py defines them.

Only the levels that occur are visited, which matters for the sparse matrices of small tiles.
"""

from collections.abc import Sequence

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import aligned_zeros
from gputex.core.arrays import Array
from gputex.core.checks import Range
from gputex.features.common.intensities import lows_and_spans
from gputex.features.common.pairs.counting import Offset
from gputex.features.common.sliding.array import paired, positions, within_tile
from gputex.features.common.sliding.cpu import add_box, move_box, with_slices_last

from . import array
from .array import N_LOG_N, NAMES

HARALICK, _MOMENTS = range(2)
_SUMMARIES = {"haralick": HARALICK, "moments": _MOMENTS}
_EVERYWHERE = np.empty((1, 0), bool)


def scratch_for(levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return room for the levels in use, and for three histograms."""
    return np.zeros(levels, np.int64), np.zeros((3, 2 * levels), np.int64)


@helper
def times_log(count: int) -> float:
    """Return n·log₂ n for a count n."""
    return float(N_LOG_N[np.uint64(count)] if count < len(N_LOG_N) else count * np.log2(count))


@helper
def entropy_of(n_log_n: float, total: int) -> float:
    """Return the entropy in bits from Σ n·log₂ n over counts that add up to ``total``."""
    return (times_log(total) - n_log_n) / total


@helper
def _spread_and_entropy(counts: Array, centre: float, total: int) -> tuple[float, float]:
    spread = n_log_n = 0.0
    for k in range(len(counts)):
        spread += counts[k] * ((k - centre) * (k - centre))
        n_log_n += times_log(counts[k])
    return spread / total, entropy_of(n_log_n, total)


@kernel
def _small_information(matrix: Array, used: Array, marginal: Array, total: int) -> tuple[float, float]:
    """Return the mutual information and the levels' entropy from ratios, where differences of sums are too coarse."""
    shared = marginal_entropy = 0.0
    for i in used:
        marginal_entropy += marginal[i] * np.log2(total / marginal[i])
        for j in used:
            count = float(matrix[i, j] + matrix[j, i])
            if count > 0:
                shared += count * np.log2(count * total / (float(marginal[i]) * marginal[j]))
    return max(shared / total, 0.0), marginal_entropy / total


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
def _haralick(matrix: Array, used: Array, histograms: Array, out: Array) -> None:
    low, span = used[0], used[-1] - used[0] + 1
    marginal, sums, gaps = histograms[0], histograms[1], histograms[2]
    sums[2 * low : 2 * (low + span)] = 0
    gaps[:span] = 0
    total = moment = 0
    squares = n_log_n = 0.0
    for a in range(len(used)):
        i = used[a]
        own_squares = own_n_log_n = 0.0
        for j in used[:a]:
            count = matrix[np.uint64(i), np.uint64(j)] + matrix[np.uint64(j), np.uint64(i)]
            sums[np.uint64(i + j)] += 2 * count
            gaps[np.uint64(i - j)] += 2 * count
            own_squares += count * count
            own_n_log_n += times_log(count)
        count = 2 * matrix[i, i]
        sums[i + i] += count
        gaps[0] += count
        squares += 2 * own_squares + float(count) * float(count)
        n_log_n += 2 * own_n_log_n + times_log(count)
        total += marginal[i]
        moment += marginal[i] * (i - low)
    gap_moment = gap_squares = 0
    closeness = 0.0
    for k in range(span):
        gap_moment += gaps[k] * k
        gap_squares += gaps[k] * k * k
        closeness += gaps[k] / (1 + k * k)

    mean, contrast, entropy = moment / total, gap_squares / total, entropy_of(n_log_n, total)
    variance, marginal_entropy = _spread_and_entropy(marginal[low : low + span], mean, total)
    shared = 2 * marginal_entropy - entropy
    if shared < 1e-3:
        shared, marginal_entropy = _small_information(matrix, used, marginal, total)
    out[0], out[1] = squares / (float(total) * total), contrast
    out[2], out[3] = 1 - contrast / (2 * variance) if span > 1 else 1.0, variance
    out[4], out[5] = closeness / total, 2 * (mean + low)
    out[6], out[7] = _spread_and_entropy(sums[2 * low : 2 * (low + span) - 1], 2 * mean, total)
    out[8] = entropy
    out[9], out[10] = _spread_and_entropy(gaps[:span], gap_moment / total, total)
    out[11], out[12] = -shared / marginal_entropy if span > 1 else 0.0, np.sqrt(0.0 - np.expm1(-2 * shared))


@kernel
def _moments(matrix: Array, used: Array, histograms: Array, out: Array) -> None:
    span = used[-1] - used[0] + 1
    diagonals = histograms[1, : 2 * span - 1]
    diagonals[:] = 0
    total = largest = 0
    n_log_n = 0.0
    for i in used:
        for j in used:
            count = matrix[i, j]
            diagonals[np.uint64(span - 1 + i - j)] += count
            total, largest = total + count, max(largest, count)
            n_log_n += times_log(count)
    out[:4] = 0
    for k in range(1, span):
        below, above = diagonals[span - 1 + k], diagonals[span - 1 - k]
        out[0] += float(below + above) * k**2
        out[1] += float(below - above) * k**3
        out[2] += float(below - above) * k**5
        out[3] += float(below - above) * k**7
    for s in range(4):
        out[s] /= total
    out[4], out[5] = largest / total, entropy_of(n_log_n, total)


@kernel
def summarise(matrix: Array, summary: int, scratch: tuple[Array, Array], out: Array) -> int:
    """Fill ``out`` with one of `_SUMMARIES` of a matrix, and return the number of levels in use.

    The matrix may have a spare row and column. After Haralick's summary, the scratch's histograms hold the symmetric
    counts by level, by sum and by gap, for the levels in use.
    """
    used, histograms = scratch
    count = _marginal(matrix, len(used), histograms[0], used)
    if count == 0:
        out[:] = np.nan
    elif summary == HARALICK:
        _haralick(matrix, used[:count], histograms, out)
    else:
        _moments(matrix, used[:count], histograms, out)
    return count


@kernel
def _summarise_all(counts: Array, summary: int, scratch: tuple[Array, Array], out: Array) -> None:
    for m in range(len(counts)):
        summarise(counts[m], summary, scratch, out[m])


def statistics(counts: np.ndarray, kind: str) -> np.ndarray:
    out = np.empty((len(counts), len(NAMES[kind])))
    _summarise_all(counts, _SUMMARIES[kind], scratch_for(counts.shape[1]), out)
    return out


@helper
def _level(value: float, low: float, span: float, levels: int) -> int:
    share = (np.float64(value) - low) * levels / span
    return int(np.int32(min(share, levels - 1.0) if share > 0 else 0.0))


@kernel
def _quantise(
    images: Array, masks: Array, lows: Array, spans: Array, levels: int, table: Array, out: Array
) -> None:
    """Fill ``out`` with grey levels, or ``levels`` where masked. Bytes go through ``table``, unless that is empty."""
    for image in range(len(images)):
        values, inside, row = images[image], masks[min(image, len(masks) - 1)], out[image]
        low, span = lows[image], spans[image]
        for byte in range(len(table)):
            table[byte] = _level(byte, low, span, levels)
        if len(table):
            for i in range(len(values)):
                row[i] = table[np.uint8(values[i])]
        else:
            for i in range(len(values)):
                row[i] = _level(values[i], low, span, levels)
        for i in range(len(inside)):
            row[i] = row[i] if inside[i] else levels


def grey_levels(
    images: np.ndarray, mask: np.ndarray | None, levels: int, bins: int, value_range: Range
) -> Array:
    if images.dtype in (np.float16, np.bool_):
        return array.grey_levels(np, images, mask, levels, bins, value_range)
    n = len(images)
    out = np.empty(images.shape, np.uint8 if bins <= 256 else np.uint16)
    masks = _EVERYWHERE if mask is None else mask.reshape(n, -1)
    table = np.empty(256 * (images.dtype == np.uint8), np.uint8)
    lows, spans = lows_and_spans(np, images, mask, value_range)
    _quantise(images.reshape(n, -1), masks, lows, spans, levels, table, out.reshape(n, -1))
    return out


@kernel
def _slide(
    cells: Array,
    size: tuple[int, ...],
    stride: int,
    matrix: Array,
    summary: int,
    scratch: tuple[Array, Array],
    out: Array,
) -> None:
    histogram, (depth, rows, columns) = matrix.flat, size
    for z in range(out.shape[0]):
        slices = (z * stride, z * stride + depth)
        for i in range(out.shape[1]):
            matrix[:] = 0
            add_box(cells, slices, i * stride, rows, 0, columns, histogram, 1)
            for j in range(out.shape[2]):
                if j:
                    move_box(cells, slices, i * stride, rows, j * stride, columns, stride, histogram, 1)
                summarise(matrix, summary, scratch, out[z, i, j])


def statistics_map(
    plane: np.ndarray, offsets: Sequence[Offset], levels: int, tile: int, stride: int, kind: str
) -> np.ndarray:
    shape = positions(plane.shape, tile, stride)
    bins = levels + 1
    out = np.empty((len(offsets), *(1, *shape)[-3:], len(NAMES[kind])))
    matrix = aligned_zeros((bins, bins), np.int32)
    scratch = scratch_for(levels)
    for offset, pairing, values in zip(offsets, within_tile(tile, offsets), out, strict=True):
        first, second = paired(plane.reshape(-1, *plane.shape[-2:]), offset)
        cells = with_slices_last(np.multiply(first, bins, dtype=np.uint32) + second, plane.ndim)
        _slide(cells, tuple(pairing[-3:]), stride, matrix, _SUMMARIES[kind], scratch, values)
    return np.moveaxis(out.reshape(len(offsets), *shape, -1), 0, -2)
