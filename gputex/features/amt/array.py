"""Sums of angles and of differences over triples of pixels, and the hash that samples their origins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputex.backends.backend import items_at_once
from gputex.core.arrays import Array, Module
from gputex.features.common.array import ordered_sum

GOLDEN, MIX_1, MIX_2 = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


class Triple(NamedTuple):
    """Points O, A and B in a flattened image, and the box over which O ranges. A table has one per row."""

    to_a: int
    to_b: int
    first: int
    rows: int
    columns: int
    scale: int
    key: int
    """These bits of a uint64 seed the triple's draws."""

    period: int
    gap: int
    """In a volume the box's rows are those of several slices: after every ``period`` of them, ``gap`` are left out."""


def mix(state: Array, counter: Array) -> Array:
    """Return SplitMix64's output number ``counter``, from 0. Saved models depend on it: it must never change."""
    z = state + (counter + np.uint64(1)) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * MIX_1
    z = (z ^ (z >> np.uint64(27))) * MIX_2
    return z ^ (z >> np.uint64(31))


def _draw(xp: Module, keys: Array, samples: int, counts: Array) -> Array:
    """Draw (..., samples) indices below ``counts``, taking the top half of each hash as a fraction of the count."""
    half = np.uint64(32)
    fraction = mix(keys.astype(np.uint64)[..., None], xp.arange(samples, dtype=np.uint64)) >> half
    return ((fraction * counts.astype(np.uint64)[..., None]) >> half).astype(np.int64)


def draw_valid(xp: Module, valid: Array, key: int, samples: int) -> Array:
    """Draw (n, samples) positions among the true entries of each row of ``valid``; 0 for a row with none."""
    counts = valid.sum(axis=1)
    places = xp.concatenate([xp.flatnonzero(valid) % valid.shape[1], xp.zeros(1, np.int64)])
    nth = _draw(xp, xp.full(1, key, np.int64), samples, counts)
    return places[(xp.cumsum(counts) - counts)[:, None] + nth] * (counts > 0)[:, None]


def totals(xp: Module, angles: Array, gaps: Array, valid: Array | None) -> Array:
    """Return (..., 3) sums over the last axis: of the valid angles, of their gaps, and of 1 for each."""
    if valid is None:
        count = xp.full(angles.shape[:-1], float(angles.shape[-1]))
    else:
        angles = xp.where(valid, angles, 0.0)
        gaps = xp.where(valid, gaps, 0.0)
        count = xp.broadcast_to(valid, angles.shape).sum(axis=-1).astype(np.float64)
    return xp.stack([ordered_sum(xp, angles), ordered_sum(xp, gaps), count], axis=-1)


def _row_starts(triple: Triple, rows: Array, width: int) -> Array:
    return triple.first + (rows + rows // triple.period * triple.gap) * width


def _groups(
    xp: Module, table: np.ndarray, width: int, mask: Array | None, samples: int, step: int
) -> Iterator[tuple[slice, Array, Array | None]]:
    """Yield groups of triples: their rows of the table, their (1 or n, triples, origins) origins, and which count."""
    if samples and mask is None:
        for start in range(0, len(table), step):
            some = Triple._make(xp.asarray(table[start : start + step]).T[:, :, None])
            nth = _draw(xp, xp.ravel(some.key), samples, xp.ravel(some.rows * some.columns))
            origins = _row_starts(some, nth // some.columns, width) + nth % some.columns
            yield slice(start, start + step), origins[None], None
        return
    for k, triple in enumerate(map(Triple._make, table.tolist())):
        row_starts = _row_starts(triple, xp.arange(triple.rows)[:, None], width)
        origins = (row_starts + xp.arange(triple.columns)).ravel()
        if mask is None:
            yield slice(k, k + 1), origins[None, None], None
            continue
        valid = mask[:, origins] & mask[:, origins + triple.to_a] & mask[:, origins + triple.to_b]
        if samples:
            drawn = origins[draw_valid(xp, valid, triple.key, samples)]
            yield slice(k, k + 1), drawn[:, None], valid.any(axis=1)[:, None, None]
        else:
            yield slice(k, k + 1), origins[None, None], valid[:, None]


def angle_sums(
    xp: Module, images: Array, mask: Array | None, gains: Array, table: np.ndarray, samples: int
) -> Array:
    """Return (n, triples, 3): Σ α in degrees, Σ |a − b| and the number of terms. ``samples`` = 0 takes every origin.

    α = |atan((a − o)/s) − atan((b − o)/s)|, where each image's intensities are multiplied by its gain.
    """
    n, height, width = images.shape
    flat = images.ravel().astype(np.float64)
    gains = gains[:, None, None]
    starts = xp.arange(n)[:, None, None] * (height * width)
    inside = None if mask is None or bool(mask.all()) else mask.reshape(n, -1)
    out = xp.empty((n, len(table), 3), np.float64)
    step = items_at_once(xp) // (n * samples + 1) + 1
    for rows, origins, valid in _groups(xp, table, width, inside, samples, step):
        to_a, to_b, _, _, _, scale, *_ = xp.asarray(table[rows]).T[:, :, None]
        at = starts + origins
        o, a, b = flat[at], flat[at + to_a], flat[at + to_b]
        angles = xp.abs(xp.arctan((a - o) * (gains / scale)) - xp.arctan((b - o) * (gains / scale)))
        out[:, rows] = totals(xp, angles * (180 / np.pi), xp.abs(a - b) * gains, valid)
    return out
