"""Where the points O, A and B of the angle measure lie, and the sums of angles for Andrle's circle."""

import math
from functools import lru_cache

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.features.common.pairs.counting import DIRECTIONS

from .array import Triple, draw_valid, mix, totals
from .settings import AMTSettings

_PLANES = [(1, 2), (0, 2), (0, 1)]
"""These axes serve as down and across in each family of a volume's planes."""


def _on_axes(settings: AMTSettings) -> bool:
    """Return whether A and B lie on a volume's 13 axes."""
    return settings.ndim == 3 and settings.mode in (1, 2)


def angles(settings: AMTSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return β and γ in degrees, both as (angles, β averaged over).

    In a volume, β is the number of an axis; or in Mode 3 it goes round once for each family of planes.
    """
    turn = np.arange(2 * settings.directions) * 180 / settings.directions
    half = turn[: settings.directions]
    opposite = np.arange(len(DIRECTIONS[3])) if _on_axes(settings) else half
    rounds = np.arange(len(_PLANES) if settings.ndim == 3 else 1)
    choices: dict[int, tuple[Array, Array]] = {
        0: (0.0, 180.0),
        1: (opposite, 180.0),
        2: (opposite[:, None], 180.0),
        3: ((turn + 360 * rounds[:, None]).ravel(), (half + turn[1])[:, None]),
    }
    beta, gamma = np.broadcast_arrays(*map(np.atleast_2d, choices[settings.mode]))
    return beta, gamma


def _unit_vectors(settings: AMTSettings) -> Array:
    """Return the unit vectors from O, as (axes of the canvas, A and B, angles, β)."""
    beta, gamma = angles(settings)
    if _on_axes(settings):
        to_a = np.array(DIRECTIONS[3]).T[:, beta]
        return np.stack([to_a, -to_a], axis=1) / np.linalg.norm(to_a, axis=0)
    theta = np.radians(np.stack([beta % 360, beta % 360 + gamma]))
    flat = np.stack([-np.sin(theta), np.cos(theta)])
    if settings.ndim == 2 or settings.mode == 0:
        return flat
    unit = np.zeros((3, *flat.shape[1:]))
    for k, axes in enumerate(_PLANES):
        unit[list(axes)] += flat * (beta // 360 == k)
    return unit


def _offsets(settings: AMTSettings, scales: np.ndarray) -> Array:
    """Return the steps from O in whole pixels, as (axes of the canvas, A and B, angles, scales, β)."""
    unit = _unit_vectors(settings)[:, :, :, None, :]
    if settings.step == "chessboard":
        unit /= np.abs(unit).max(axis=0)
    exact = np.round(unit * np.asarray(scales)[:, None], 9)
    return (np.sign(exact) * np.floor(np.abs(exact) + 0.5)).astype(np.int64)


def canvas(settings: AMTSettings, size: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape in which triples are placed: the image's own, or in Mode 0 one long row."""
    return (1, math.prod(size)) if settings.mode == 0 else size


def margins(settings: AMTSettings) -> tuple[int, ...]:
    """Return the pixels that a reflected border adds at each end of the canvas's axes."""
    margin = max(settings.scales) * (settings.border == "reflect")
    return (0, margin) if settings.mode == 0 else (margin,) * settings.ndim


def largest_scale(settings: AMTSettings, size: tuple[int, ...]) -> int:
    """Return the largest scale that an image of this size can take."""
    lengths = canvas(settings, size)
    if settings.border == "reflect":
        return (lengths[1] if settings.mode == 0 else min(lengths)) - 2
    low, high = 0, lengths[-1]
    while low < high:
        middle = (low + high + 1) // 2
        reach = _offsets(settings, np.array([middle])).reshape(len(lengths), 2, -1)
        spans = np.maximum(reach.max(axis=1), 0) - np.minimum(reach.min(axis=1), 0)
        low, high = (middle, high) if (spans.max(axis=1) < lengths).all() else (low, middle - 1)
    return low


@lru_cache(maxsize=64)
def triple_table(settings: AMTSettings, lengths: tuple[int, ...]) -> np.ndarray:
    """Return one `Triple` a row, by angle, scale and β, for a canvas with its reflected border, if it has one."""
    reach = _offsets(settings, np.array(settings.scales))
    scale = np.array(settings.scales)[:, None]
    size, margin = (np.array(values)[:, None, None, None] for values in (lengths, margins(settings)))
    if settings.border == "reflect":
        starts, counts = margin, size
    else:
        starts = -np.minimum(reach.min(axis=1), 0)
        counts = size - starts - np.maximum(reach.max(axis=1), 0)
    padded = (size + 2 * margin).ravel()
    strides = np.cumprod([1, *padded[:0:-1]])[::-1]
    key = np.full((1, 1, 1), settings.seed, np.uint64)
    for part in (scale, *(np.rint(1e6 * angle)[:, None, :] for angle in angles(settings))):
        key = mix(key, part.astype(np.uint64))
    fields = np.broadcast_arrays(
        *np.tensordot(strides, reach, 1),
        np.tensordot(strides, starts, 1),
        counts[:-1].prod(axis=0),
        counts[-1],
        scale,
        key.view(np.int64),
        counts[-2],
        (padded[-2] - counts[-2]) * (len(lengths) == 3),
    )
    return np.stack(fields, axis=-1).reshape(-1, len(fields))


def _crossing(xp: Module, curve: Array, origins: Array, direction: int, s: int) -> tuple[Array, Array]:
    """Return where the curve first lies at distance s from each origin: how far along, and how far up."""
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
    a = 1 + slope * slope
    b = steps + before * slope
    c = steps * steps + before * before - s * s
    t = (xp.sqrt(b * b - a * c) - b) / a
    return steps + t, before + t * slope


def circle_sums(
    xp: Module, signals: Array, mask: Array | None, gains: Array, table: np.ndarray, samples: int
) -> Array:
    """Return `array.angle_sums` for Andrle's circle on (n, 1, length) signals.

    An origin counts if all samples within s of it are inside the mask.
    """
    n, _, length = signals.shape
    curve = (signals[:, 0].astype(np.float64) * gains[:, None]).ravel()
    holes = xp.zeros((n, length + 1), np.int64)
    if mask is not None:
        holes[:, 1:] = xp.cumsum(~mask[:, 0], axis=1)
    out = xp.empty((n, len(table), 3), np.float64)
    for k, triple in enumerate(map(Triple._make, table.tolist())):
        s = triple.scale
        origins = triple.first + xp.arange(triple.columns)
        valid = holes[:, origins + s + 1] == holes[:, origins - s]
        if samples:
            origins = origins[draw_valid(xp, valid, triple.key, samples)]
            valid = valid.any(axis=1)[:, None]
        origins = origins + xp.arange(n)[:, None] * length
        (xa, ya), (xb, yb) = (_crossing(xp, curve, origins, direction, s) for direction in (1, -1))
        turn = xp.abs(xp.arctan2(ya, xa) + xp.arctan2(yb, xb)) * (180 / np.pi)
        out[:, k] = totals(xp, turn, xp.abs(ya - yb), valid)
    return out
