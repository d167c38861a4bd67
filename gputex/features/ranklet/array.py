"""Signed ranklet counts by segmented sort, and their quantisation."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gputex.backends.backend import items_at_once
from gputex.core.arrays import Array, Module
from gputex.features.common.crops.array import whole_crops
from gputex.features.common.pairs.volumes import framed

LEVELS = 21
OUTSIDE = LEVELS
"""The level of a coefficient that does not count: its crop leaves the mask or the image."""

Shapes: TypeAlias = Sequence[tuple[int, int]]


def pair_total(window: int, ndim: int = 2) -> int:
    """M, the number of pairs that one coefficient compares."""
    return int(window ** (2 * ndim) // 4)


def parts_in_t(k: int, ndim: int) -> list[int]:
    """The quarters or eighths that make T of orientation k − 1. A part's bit 0 is set in the second half of x."""
    return [part for part in range(1 << ndim) if (part & k).bit_count() % 2 == 0]


def signed_counts(xp: Module, keys: Array, window: int) -> Array:
    """S for every crop of (n, *space) keys, as (n, orientations, *crops) int32.

    Each crop is one segment of a batched sort. A key carries its quarter or eighth of the crop in its low bits, so
    one sort serves all orientations: S = 2·Σ midrank(T) − N(N+1)/2.
    """
    ndim, bits = keys.ndim - 1, np.uint32(keys.ndim - 1)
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
        crop, corner = xp.arange(start, min(start + step, counts.shape[1])), 0
        for axis in range(ndim + 1):
            corner = corner * keys.shape[axis] + crop // math.prod(crops[axis + 1 :]) % crops[axis]
        ordered = xp.sort(flat[xp.reshape(corner, (-1, 1)) + within] | labels, axis=1)
        ranks, label = _doubled_midranks(xp, ordered >> bits), ordered & np.uint32(parts - 1)
        sums = [(ranks * (label == part)).sum(axis=1) for part in range(parts)]
        for k in range(1, parts):
            in_t = sum(sums[part] for part in parts_in_t(k, ndim))
            counts[k - 1, start : start + step] = in_t - size * (size + 1) // 2
    return xp.ascontiguousarray(counts.reshape(parts - 1, *crops).swapaxes(0, 1))


def _doubled_midranks(xp: Module, ordered: Array) -> Array:
    """Twice the mean rank, counted from 1, of each entry's run of ties in rows that are sorted."""
    size = ordered.shape[1]
    opens = xp.ones(ordered.shape, bool)
    opens[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = xp.flatnonzero(opens)
    lengths = xp.concatenate([starts[1:], xp.full(1, ordered.size, starts.dtype)]) - starts
    return (2 * (starts % size) + lengths + 1)[xp.cumsum(opens.ravel()) - 1].reshape(ordered.shape)


def quantise(xp: Module, counts: Array, window: int) -> Array:
    """Levels 0..20 of `signed_counts`, rounding half away from zero in integers: many lie on a bin's edge."""
    total = pair_total(window, counts.ndim - 2)
    wide = counts.astype(np.int64)
    return (10 + xp.sign(wide) * ((20 * xp.abs(wide) + total) // (2 * total))).astype(np.uint8)


def level_planes(
    xp: Module, keys: Array, mask: Array | None, windows: Sequence[int], shapes: Shapes
) -> list[Array]:
    """For each of the increasing windows, (n, 3, *shape) levels; OUTSIDE under the mask and past the last crop."""
    planes = []
    for window, (rows, columns) in zip(windows, shapes, strict=True):
        levels = quantise(
            xp, signed_counts(xp, keys[:, : rows + window - 1, : columns + window - 1], window), window
        )
        planes.append(xp.full((len(keys), 3, rows, columns), OUTSIDE, np.uint8))
        planes[-1][:, :, : levels.shape[2], : levels.shape[3]] = levels
    return hide_masked(xp, planes, mask, windows)


def hide_masked(xp: Module, planes: list[Array], mask: Array | None, windows: Sequence[int]) -> list[Array]:
    """In place."""
    if mask is None:
        return planes
    for levels, window, smaller in zip(planes, windows, [1, *windows], strict=False):
        mask = whole_crops(mask, window - smaller + 1)
        hidden = (~mask[:, : levels.shape[2], : levels.shape[3]]).view(np.uint8) * np.uint8(OUTSIDE)
        filled = levels[:, :, : hidden.shape[1], : hidden.shape[2]]
        xp.maximum(filled, hidden[:, None], out=filled)
    return planes


def level_volumes(xp: Module, keys: Array, mask: Array | None, windows: Sequence[int]) -> list[Array]:
    """For each window, the (n, 7, *crops) levels of volumes, as `finished_levels` has them."""
    return [finished_levels(xp, quantise(xp, signed_counts(xp, keys, r), r), mask, r) for r in windows]


def finished_levels(xp: Module, levels: Array, mask: Array | None, window: int) -> Array:
    """OUTSIDE where a crop leaves the mask, and in one more row and column."""
    if mask is not None:
        levels = xp.maximum(
            levels, ((~whole_crops(mask, window)).view(np.uint8) * np.uint8(OUTSIDE))[:, None]
        )
    return framed(xp, levels, (1, 1), OUTSIDE)
