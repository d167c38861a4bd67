"""Grey levels, the statistics of their co-occurrence matrices, and maps of those."""

from collections.abc import Sequence

import numpy as np

from gputex.backends.backend import items_at_once
from gputex.core.arrays import Array, Module
from gputex.core.checks import Range
from gputex.features.common.array import ordered_sum, p_log_p
from gputex.features.common.intensities import quantise
from gputex.features.common.pairs.counting import Offset
from gputex.features.common.sliding.array import each_tile, pair_counts_in

NAMES = {
    "haralick": (
        *("asm", "contrast", "correlation", "variance", "idm", "sum_average", "sum_variance", "sum_entropy"),
        *("entropy", "difference_variance", "difference_entropy", "imc1", "imc2"),
    ),
    "moments": ("moment2", "moment3", "moment5", "moment7", "max", "entropy"),
}

N_LOG_N = np.arange(4096) * np.log2(np.maximum(np.arange(4096), 1))
"""The kernels look up n·log₂ n in this table."""


def _entropy(xp: Module, p: Array) -> Array:
    return 0.0 - ordered_sum(xp, p_log_p(xp, p)) / np.log(2)


def by_sum(xp: Module, counts: Array) -> Array:
    """Return the (m, 2L − 1) counts by i + j. Read in rows one cell shorter, a padded matrix is sheared."""
    m, levels, _ = counts.shape
    padded = xp.concatenate([counts, xp.zeros(counts.shape, counts.dtype)], axis=2).reshape(m, -1)
    return padded[:, :-levels].reshape(m, levels, 2 * levels - 1).sum(axis=1)


def by_gap(xp: Module, counts: Array) -> tuple[Array, Array]:
    """Return the (m, L) counts with i − j = k, and those with j − i = k. The diagonal is in the first only."""
    levels = counts.shape[1]
    diagonals = by_sum(xp, counts[:, :, ::-1])
    return diagonals[:, levels - 1 :], diagonals[:, levels - 1 :: -1] * (xp.arange(levels) > 0)


def _haralick(xp: Module, counts: Array) -> list[Array]:
    m, levels, _ = counts.shape
    counts = counts + counts.swapaxes(1, 2)
    marginal = counts.sum(axis=2)
    total = xp.maximum(marginal.sum(axis=1, keepdims=True), 1).astype(np.float64)
    k = xp.arange(levels)
    k2 = xp.arange(2 * levels - 1)
    p = counts.reshape(m, -1) / total
    px = marginal / total
    sums = by_sum(xp, counts) / total
    gaps = xp.add(*by_gap(xp, counts)) / total

    mean = (marginal * k).sum(axis=1, keepdims=True) / total
    variance = ordered_sum(xp, px * (k - mean) ** 2)
    contrast = ordered_sum(xp, gaps * (k * k))
    mean_gap = ordered_sum(xp, gaps * k)[:, None]
    # Both information measures follow from the mutual information. Taken from ratios of whole numbers, it is
    # exactly 0 for independent levels, where the root in imc2 would magnify rounding errors.
    products = (marginal[:, :, None].astype(np.float64) * marginal[:, None, :]).reshape(m, -1)
    ratios = xp.where(p > 0, counts.reshape(m, -1) * total / xp.maximum(products, 1.0), 1.0)
    shared = xp.maximum(ordered_sum(xp, p * xp.log(ratios)) / np.log(2), 0.0)
    marginal_entropy = _entropy(xp, px)
    return [
        ordered_sum(xp, p * p),
        contrast,
        1 - contrast / xp.where(variance > 0, 2 * variance, 1.0),
        variance,
        ordered_sum(xp, gaps / (1 + k * k)),
        2 * mean[:, 0],
        ordered_sum(xp, sums * (k2 - 2 * mean) ** 2),
        _entropy(xp, sums),
        2 * marginal_entropy - shared,
        ordered_sum(xp, gaps * (k - mean_gap) ** 2),
        _entropy(xp, gaps),
        0.0 - shared / xp.where(marginal_entropy > 0, marginal_entropy, 1.0),
        xp.sqrt(0.0 - xp.expm1(-2 * shared)),
    ]


def _moments(xp: Module, counts: Array) -> list[Array]:
    flat = counts.reshape(len(counts), -1)
    total = xp.maximum(flat.sum(axis=1), 1)
    below, above = by_gap(xp, counts)
    k = np.arange(counts.shape[1])
    # The odd moments cancel in integers first: their terms reach 255⁷.
    moments = [
        ordered_sum(xp, (below - above if n % 2 else below + above) * xp.asarray((k**n).astype(np.float64)))
        / total
        for n in (2, 3, 5, 7)
    ]
    return [*moments, flat.max(axis=1) / total, _entropy(xp, flat / total[:, None])]


def statistics(xp: Module, counts: Array, kind: str) -> Array:
    """Return (m, statistics) from (m, L, L) unsymmetrised counts, with NaN for a matrix without pairs."""
    values = xp.stack((_haralick if kind == "haralick" else _moments)(xp, counts), axis=1)
    return xp.where(counts.reshape(len(counts), -1).any(axis=1)[:, None], values, np.nan)


def statistics_map(
    xp: Module, plane: Array, offsets: Sequence[Offset], levels: int, tile: int, stride: int, kind: str
) -> Array:
    """Return (*positions, offsets, statistics) for a contiguous image or volume whose masked pixels hold ``levels``."""

    def summarise(batch: Array) -> Array:
        counts = xp.ascontiguousarray(pair_counts_in(xp, batch, offsets, levels + 1)[..., :levels, :levels])
        return statistics(xp, counts.reshape(-1, levels, levels), kind).reshape(len(batch), len(offsets), -1)

    at_once = items_at_once(xp) // (tile**plane.ndim + len(offsets) * levels * levels) + 1
    return each_tile(xp, plane, tile, stride, at_once, summarise)


def marked(xp: Module, images: Array, mask: Array | None, levels: int, bins: int) -> Array:
    """Return the levels in the narrowest type for ``bins`` values, with ``levels`` itself at the masked pixels."""
    dtype = np.uint8 if bins <= 256 else np.uint16
    if mask is None:
        return images.astype(dtype, copy=False)
    known = xp.where(mask, images, images.dtype.type(0)) if images.dtype.kind == "f" else images * mask
    return known.astype(dtype, copy=False) + (~mask).view(np.uint8).astype(dtype, copy=False) * dtype(levels)


def grey_levels(
    xp: Module, images: Array, mask: Array | None, levels: int, bins: int, value_range: Range
) -> Array:
    """Quantise the images, and mark their masked pixels as `marked` does."""
    return marked(xp, quantise(xp, images, mask, levels, value_range), mask, levels, bins)
