"""Signed ranklet counts by segmented sort, and their quantisation."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gputex.backends.backend import items_at_once
from gputex.core.arrays import Array, Module
from gputex.features.common.crops.array import whole_crops

LEVELS = 21
OUTSIDE = LEVELS
"""The level of a coefficient that does not count: its crop leaves the mask or the image."""

Shapes: TypeAlias = Sequence[tuple[int, int]]


def pair_total(window: int) -> int:
    """M, the number of pairs that one coefficient compares."""
    return window**4 // 4


def signed_counts(xp: Module, keys: Array, window: int) -> Array:
    """S for every crop of (n, H, W) keys, as (n, 3, H-window+1, W-window+1) int32.

    Each crop is one segment of a batched sort. A key carries its quarter of the crop in its two low
    bits, so one sort serves the three orientations: S = 2·Σ midrank(T) − N(N+1)/2.
    """
    n, height, width = keys.shape
    rows, columns, size = height - window + 1, width - window + 1, window * window
    dy, dx = np.divmod(np.arange(size), window)
    within = xp.asarray(dy * width + dx)
    quarters = xp.asarray((2 * (2 * dy >= window) + (2 * dx >= window)).astype(np.uint32))
    flat = keys.ravel().astype(np.uint32) << np.uint32(2)

    counts = xp.empty((3, n * rows * columns), np.int32)
    step = max(1, items_at_once(xp) // size)
    for start in range(0, counts.shape[1], step):
        crop = xp.arange(start, min(start + step, counts.shape[1]))
        corner = (crop // (rows * columns) * height + crop // columns % rows) * width + crop % columns
        ordered = xp.sort(flat[corner[:, None] + within] | quarters, axis=1)
        ranks = _doubled_midranks(xp, ordered >> np.uint32(2))
        quarter = ordered & np.uint32(3)
        top_left, top_right, bottom_left, bottom_right = (
            (ranks * (quarter == q)).sum(axis=1) for q in range(4)
        )
        for orientation, other in enumerate((bottom_left, top_right, bottom_right)):
            counts[orientation, start : start + step] = top_left + other - size * (size + 1) // 2
    return xp.ascontiguousarray(counts.reshape(3, n, rows, columns).swapaxes(0, 1))


def _doubled_midranks(xp: Module, ordered: Array) -> Array:
    """Twice the mean rank, counted from 1, of each entry's run of ties in rows that are sorted."""
    size = ordered.shape[1]
    opens = xp.ones(ordered.shape, bool)
    opens[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = xp.flatnonzero(opens)
    lengths = xp.concatenate([starts[1:], xp.full(1, ordered.size, starts.dtype)]) - starts
    return (2 * (starts % size) + lengths + 1)[xp.cumsum(opens.ravel()) - 1].reshape(ordered.shape)


def quantise(xp: Module, counts: Array, window: int) -> Array:
    """Levels 0..20, rounding half away from zero in integers: many coefficients lie on a bin's edge."""
    total = pair_total(window)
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
