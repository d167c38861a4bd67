"""The eleven statistics of a quantised ranklet plane."""

import numpy as np

from gputex.backends.backend import items_at_once
from gputex.core.arrays import Array, Module
from gputex.features.common.pairs.volumes import DIRECTIONS, Offset, framed
from gputex.features.common.sliding.array import each_tile, pair_counts_in
from gputex.features.common.sums import ordered_sum, p_log_p

from .array import LEVELS, OUTSIDE

NAMES = ("mc", "cv", "ce", "un", "fdm", "sdm", "fidm", "sidm", "edrcm1", "edrcm2", "edrcm3")


def cell_weights() -> Array:
    """(7, 21, 21): the statistics from ``fdm`` on are sums of p times these."""
    i, j = np.indices((LEVELS, LEVELS))
    gap, ring = np.abs(i - j), np.maximum(np.abs(i - 10), np.abs(j - 10))
    rings = [ring <= 2, (ring > 2) & (ring <= 4), (ring > 4) & (ring <= 8)]
    return np.array([gap, gap**2, 1 / (1 + gap), 1 / (1 + gap**2), *rings], np.float64)


def statistics(xp: Module, pairs: Array) -> Array:
    """(n, 11) statistics from (n, directions, 22, 22) counts of neighbours; NaN where there is no pair."""
    # Each coefficient is the first of one pair at 0°, if only with an OUTSIDE partner.
    histogram = pairs[:, 0, :LEVELS].sum(axis=-1)
    steps = xp.arange(LEVELS) - 10
    total = xp.maximum(histogram.sum(axis=-1, keepdims=True), 1)
    share, value = histogram / total, steps / 10
    mean = (histogram * steps).sum(axis=-1, keepdims=True) / (10 * total)
    varied = (histogram > 0).sum(axis=-1) > 1
    cv = ordered_sum(xp, (value - mean) ** 2 * share) * varied
    mc = ordered_sum(xp, xp.abs(value * share - mean)) / xp.sqrt(xp.where(varied, cv, 1.0)) * varied

    inside = pairs[:, :, :LEVELS, :LEVELS]
    both_ways = (inside + inside.swapaxes(2, 3)).reshape(*pairs.shape[:2], -1)
    totals = both_ways.sum(axis=-1, keepdims=True)
    offsets = (totals > 0).sum(axis=1)
    p = ordered_sum(xp, (both_ways / xp.maximum(totals, 1)).swapaxes(1, 2)) / xp.maximum(offsets, 1)
    ce, un = ordered_sum(xp, p_log_p(xp, p)), ordered_sum(xp, p * p)
    weighted = ordered_sum(xp, p[:, None] * xp.asarray(cell_weights().reshape(7, -1)))
    return xp.where(
        offsets > 0, xp.concatenate([xp.stack([mc, cv, ce, un], axis=1), weighted], axis=1), np.nan
    )


def statistics_map(xp: Module, planes: Array, side: int, stride: int) -> Array:
    """(*positions, orientations, 11): those of the squares or cubes of this side in contiguous planes of levels."""
    bins, ndim = LEVELS + 1, planes.ndim - 1

    def summarise(batch: Array) -> Array:
        return statistics(xp, pair_counts_in(xp, framed(xp, batch, (1,), OUTSIDE), DIRECTIONS[ndim], bins))

    at_once = items_at_once(xp) // (side**ndim + bins * bins * len(DIRECTIONS[ndim])) + 1
    return xp.stack([each_tile(xp, plane, side, stride, at_once, summarise) for plane in planes], axis=ndim)


def sliding_offsets(ndim: int) -> list[Offset]:
    """The directions; and last each coefficient with itself, for the histogram."""
    return [*DIRECTIONS[ndim], (0,) * ndim]


def mean_of_orientations(xp: Module, values: Array) -> Array:
    """(..., 11) from contiguous (..., orientations, 11)."""
    count = values.shape[-2]
    return sum((values[..., k, :] for k in range(1, count)), values[..., 0, :]) / count
