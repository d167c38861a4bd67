"""Andrle's original angle measure, in which A and B lie on a circle round O."""

import numpy as np

from gputex.core.arrays import Array, Module

from .array import Triple, draw_valid, totals


def _crossing(xp: Module, curve: Array, origins: Array, direction: int, s: int) -> tuple[Array, Array]:
    """Where the curve first lies at distance s from each origin: how far along, and how far up."""
    level = curve[origins]
    found = xp.zeros(origins.shape, bool)
    steps, before, after = (xp.zeros(origins.shape) for _ in range(3))
    for k in range(s):
        rise = curve[origins + direction * (k + 1)] - level
        steps = xp.where(found, steps, float(k))
        before = xp.where(found, before, after)
        after = xp.where(found, after, rise)
        found |= (k + 1) ** 2 + rise * rise >= s * s
    # Solve (steps + t)² + (before + t·slope)² = s² for t in 0..1.
    slope = after - before
    a, b, c = 1 + slope * slope, steps + before * slope, steps * steps + before * before - s * s
    t = (xp.sqrt(b * b - a * c) - b) / a
    return steps + t, before + t * slope


def angle_sums(
    xp: Module, signals: Array, mask: Array | None, gains: Array, table: Array, samples: int
) -> Array:
    """As `amt.angle_sums` for (n, 1, length) signals. An origin counts if all samples within s of it are inside."""
    n, _, length = signals.shape
    curve = (signals[:, 0].astype(np.float64) * gains[:, None]).ravel()
    holes = xp.zeros((n, length + 1), np.int64)
    if mask is not None:
        holes[:, 1:] = xp.cumsum(~mask[:, 0], axis=1)
    out = xp.empty((n, len(table), 3), np.float64)
    for k, triple in enumerate(map(Triple._make, table.tolist())):
        s, origins = triple.scale, triple.first + xp.arange(triple.columns)
        valid = holes[:, origins + s + 1] == holes[:, origins - s]
        if samples:
            origins, valid = origins[draw_valid(xp, valid, triple.key, samples)], valid.any(axis=1)[:, None]
        origins = origins + xp.arange(n)[:, None] * length
        (xa, ya), (xb, yb) = (_crossing(xp, curve, origins, direction, s) for direction in (1, -1))
        turn = xp.abs(xp.arctan2(ya, xa) + xp.arctan2(yb, xb)) * (180 / np.pi)
        out[:, k] = totals(xp, turn, xp.abs(ya - yb), valid)
    return out
