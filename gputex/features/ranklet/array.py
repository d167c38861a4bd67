"""The definitions of ranklet counts, levels and statistics, and the layout that the tuned volume transforms share."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gputex.backends.backend import items_at_once
from gputex.core.arrays import Array, Module
from gputex.features.common.array import ordered_sum, p_log_p, whole_crops
from gputex.features.common.pairs.counting import DIRECTIONS, Offset, framed
from gputex.features.common.sliding.array import each_tile, pair_counts_in

LEVELS = 21
OUTSIDE = LEVELS
"""A coefficient has this level if it does not count, because its crop leaves the mask or the image."""

NAMES = ("mc", "cv", "ce", "un", "fdm", "sdm", "fidm", "sidm", "edrcm1", "edrcm2", "edrcm3")

Shapes: TypeAlias = Sequence[tuple[int, int]]


def pair_total(window: int, ndim: int = 2) -> int:
    """Return M, the number of pairs that one coefficient compares."""
    return int(window ** (2 * ndim) // 4)


def parts_in_t(k: int, ndim: int) -> list[int]:
    """Return the quarters or eighths that make T of orientation k − 1. Bit 0 of a part marks the second half of x."""
    return [part for part in range(1 << ndim) if (part & k).bit_count() % 2 == 0]


def signed_counts(xp: Module, keys: Array, window: int) -> Array:
    """Return S for every crop of (n, *space) keys, as (n, orientations, *crops) int32.

    Each crop is one segment of a batched sort. A key carries its quarter or eighth of the crop in its low bits, so
    one sort serves all orientations: S = 2·Σ midrank(T) − N(N+1)/2.
    """
    ndim = keys.ndim - 1
    bits = np.uint32(keys.ndim - 1)
    crops = (len(keys), *(length - window + 1 for length in keys.shape[1:]))
    size = window**ndim
    parts = 1 << ndim
    places = np.indices((window,) * ndim).reshape(ndim, -1)
    within = xp.asarray(np.ravel_multi_index(tuple(places), keys.shape[1:]))
    labels = xp.asarray(np.ravel_multi_index(tuple(2 * places // window), (2,) * ndim).astype(np.uint32))
    flat = keys.ravel().astype(np.uint32) << bits
    counts = xp.empty((parts - 1, math.prod(crops)), np.int32)
    step = max(1, items_at_once(xp) // size)
    for start in range(0, counts.shape[1], step):
        crop = xp.arange(start, min(start + step, counts.shape[1]))
        corner = 0
        for axis in range(ndim + 1):
            corner = corner * keys.shape[axis] + crop // math.prod(crops[axis + 1 :]) % crops[axis]
        ordered = xp.sort(flat[xp.reshape(corner, (-1, 1)) + within] | labels, axis=1)
        ranks = _doubled_midranks(xp, ordered >> bits)
        label = ordered & np.uint32(parts - 1)
        sums = [(ranks * (label == part)).sum(axis=1) for part in range(parts)]
        for k in range(1, parts):
            in_t = sum(sums[part] for part in parts_in_t(k, ndim))
            counts[k - 1, start : start + step] = in_t - size * (size + 1) // 2
    return xp.ascontiguousarray(counts.reshape(parts - 1, *crops).swapaxes(0, 1))


def _doubled_midranks(xp: Module, ordered: Array) -> Array:
    """Return twice the mean rank, counted from 1, of each entry's run of ties in rows that are sorted."""
    size = ordered.shape[1]
    opens = xp.ones(ordered.shape, bool)
    opens[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = xp.flatnonzero(opens)
    lengths = xp.concatenate([starts[1:], xp.full(1, ordered.size, starts.dtype)]) - starts
    return (2 * (starts % size) + lengths + 1)[xp.cumsum(opens.ravel()) - 1].reshape(ordered.shape)


def quantise(xp: Module, counts: Array, window: int) -> Array:
    """Return levels 0..20 of `signed_counts`, rounding half away from zero in integers: many lie on a bin's edge."""
    total = pair_total(window, counts.ndim - 2)
    wide = counts.astype(np.int64)
    return (10 + xp.sign(wide) * ((20 * xp.abs(wide) + total) // (2 * total))).astype(np.uint8)


def level_planes(
    xp: Module, keys: Array, mask: Array | None, windows: Sequence[int], shapes: Shapes
) -> list[Array]:
    """Return (n, 3, *shape) levels for each of the increasing windows; OUTSIDE where masked and past the last crop."""
    planes = []
    for window, (rows, columns) in zip(windows, shapes, strict=True):
        covered = keys[:, : rows + window - 1, : columns + window - 1]
        levels = quantise(xp, signed_counts(xp, covered, window), window)
        planes.append(xp.full((len(keys), 3, rows, columns), OUTSIDE, np.uint8))
        planes[-1][:, :, : levels.shape[2], : levels.shape[3]] = levels
    return hide_masked(xp, planes, mask, windows)


def hide_masked(xp: Module, planes: list[Array], mask: Array | None, windows: Sequence[int]) -> list[Array]:
    """Set the level of each crop that leaves the mask to OUTSIDE, in place, and return the planes."""
    if mask is None:
        return planes
    for levels, window, smaller in zip(planes, windows, [1, *windows], strict=False):
        mask = whole_crops(mask, window - smaller + 1)
        hidden = (~mask[:, : levels.shape[2], : levels.shape[3]]).view(np.uint8) * np.uint8(OUTSIDE)
        filled = levels[:, :, : hidden.shape[1], : hidden.shape[2]]
        xp.maximum(filled, hidden[:, None], out=filled)
    return planes


def level_volumes(xp: Module, keys: Array, mask: Array | None, windows: Sequence[int]) -> list[Array]:
    """Return the (n, 7, *crops) levels of volumes for each window, as `finished_levels` leaves them."""
    return [finished_levels(xp, quantise(xp, signed_counts(xp, keys, r), r), mask, r) for r in windows]


def finished_levels(xp: Module, levels: Array, mask: Array | None, window: int) -> Array:
    """Return the levels with OUTSIDE where a crop leaves the mask, and in one more row and column."""
    if mask is not None:
        hidden = (~whole_crops(mask, window)).view(np.uint8) * np.uint8(OUTSIDE)
        levels = xp.maximum(levels, hidden[:, None])
    return framed(xp, levels, (1, 1), OUTSIDE)


def cell_weights() -> np.ndarray:
    """Return (7, 21, 21) weights: the statistics from ``fdm`` on are sums of p times these."""
    i, j = np.indices((LEVELS, LEVELS))
    gap = np.abs(i - j)
    ring = np.maximum(np.abs(i - 10), np.abs(j - 10))
    rings = [ring <= 2, (ring > 2) & (ring <= 4), (ring > 4) & (ring <= 8)]
    return np.array([gap, gap**2, 1 / (1 + gap), 1 / (1 + gap**2), *rings], np.float64)


def statistics(xp: Module, pairs: Array) -> Array:
    """Return (n, 11) statistics of (n, directions, 22, 22) counts of neighbours, with NaN where there is no pair."""
    # Each coefficient is the first of one pair at 0°, if only with an OUTSIDE partner.
    histogram = pairs[:, 0, :LEVELS].sum(axis=-1)
    steps = xp.arange(LEVELS) - 10
    total = xp.maximum(histogram.sum(axis=-1, keepdims=True), 1)
    share = histogram / total
    value = steps / 10
    mean = (histogram * steps).sum(axis=-1, keepdims=True) / (10 * total)
    varied = (histogram > 0).sum(axis=-1) > 1
    cv = ordered_sum(xp, (value - mean) ** 2 * share) * varied
    mc = ordered_sum(xp, xp.abs(value * share - mean)) / xp.sqrt(xp.where(varied, cv, 1.0)) * varied

    inside = pairs[:, :, :LEVELS, :LEVELS]
    both_ways = (inside + inside.swapaxes(2, 3)).reshape(*pairs.shape[:2], -1)
    totals = both_ways.sum(axis=-1, keepdims=True)
    offsets = (totals > 0).sum(axis=1)
    p = ordered_sum(xp, (both_ways / xp.maximum(totals, 1)).swapaxes(1, 2)) / xp.maximum(offsets, 1)
    ce = ordered_sum(xp, p_log_p(xp, p))
    un = ordered_sum(xp, p * p)
    weighted = ordered_sum(xp, p[:, None] * xp.asarray(cell_weights().reshape(7, -1)))
    values = xp.concatenate([xp.stack([mc, cv, ce, un], axis=1), weighted], axis=1)
    return xp.where(offsets > 0, values, np.nan)


def statistics_map(xp: Module, planes: Array, side: int, stride: int) -> Array:
    """Return (*positions, orientations, 11) statistics of the squares or cubes of this side in contiguous levels."""
    bins = LEVELS + 1
    ndim = planes.ndim - 1

    def summarise(batch: Array) -> Array:
        return statistics(xp, pair_counts_in(xp, framed(xp, batch, (1,), OUTSIDE), DIRECTIONS[ndim], bins))

    at_once = items_at_once(xp) // (side**ndim + bins * bins * len(DIRECTIONS[ndim])) + 1
    return xp.stack([each_tile(xp, plane, side, stride, at_once, summarise) for plane in planes], axis=ndim)


def sliding_offsets(ndim: int) -> list[Offset]:
    """Return the directions, and last the offset that pairs each coefficient with itself, for the histogram."""
    return [*DIRECTIONS[ndim], (0,) * ndim]


def mean_of_orientations(xp: Module, values: Array) -> Array:
    """Average contiguous (..., orientations, 11) statistics to (..., 11)."""
    count = values.shape[-2]
    return sum((values[..., k, :] for k in range(1, count)), values[..., 0, :]) / count


def margin_for(shape: tuple[int, ...], window: int) -> int:
    """Return how far along `as_one_row` a crop's last voxel lies from its first."""
    _, _, height, width = shape
    return (window - 1) * (height * width + width + 1)


def as_one_row(xp: Module, keys: Array, margin: int, dtype: type[np.generic]) -> Array:
    """Return a batch of volumes as one long row with a margin at both ends, for the tuned kernels.

    They test no edge: what they read across one reaches only crops that cross it too, and those are dropped.
    """
    row = xp.zeros(keys.size + 2 * margin, dtype)
    row[margin : margin + keys.size] = keys.ravel()
    return row


def shape_of_counts(shape: tuple[int, ...], window: int) -> tuple[int, ...]:
    return (shape[0], 7, *(length - window + 1 for length in shape[1:]))
