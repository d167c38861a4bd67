"""Where the points O, A and B of the angle measure lie."""

from functools import lru_cache

import numpy as np

from gputex.core.arrays import Array

from .array import mix
from .settings import AMTSettings


def angles(settings: AMTSettings) -> tuple[Array, Array]:
    """β and γ in degrees, both (angles, β averaged over)."""
    turn = np.arange(2 * settings.directions) * 180 / settings.directions
    half = turn[: settings.directions]
    choices: dict[int, tuple[Array, Array]] = {
        0: (0.0, 180.0),
        1: (half, 180.0),
        2: (half[:, None], 180.0),
        3: (turn, (half + turn[1])[:, None]),
    }
    beta, gamma = np.broadcast_arrays(*map(np.atleast_2d, choices[settings.mode]))
    return beta, gamma


def offsets(settings: AMTSettings, scales: Array) -> Array:
    """(dy and dx, A and B, angles, scales, β)."""
    beta, gamma = angles(settings)
    theta = np.radians(np.stack([beta, beta + gamma]))[:, :, None, :]
    unit = np.stack([-np.sin(theta), np.cos(theta)])
    if settings.step == "chessboard":
        unit /= np.abs(unit).max(axis=0)
    exact = np.round(unit * np.asarray(scales)[:, None], 9)
    return (np.sign(exact) * np.floor(np.abs(exact) + 0.5)).astype(np.int64)


def canvas(settings: AMTSettings, size: tuple[int, ...]) -> tuple[int, int]:
    return (1, size[0] * size[1]) if settings.mode == 0 else (size[0], size[1])


def largest_scale(settings: AMTSettings, size: tuple[int, ...]) -> int:
    """The largest scale that an image of this size can take."""
    height, width = canvas(settings, size)
    if settings.border == "reflect":
        return (width if settings.mode == 0 else min(height, width)) - 2
    low, high = 0, width
    while low < high:
        reach = offsets(settings, np.array([middle := (low + high + 1) // 2]))
        dy, dx = (np.maximum(reach.max(axis=1), 0) - np.minimum(reach.min(axis=1), 0)).reshape(2, -1)
        low, high = (middle, high) if dy.max() < height and dx.max() < width else (low, middle - 1)
    return low


@lru_cache(maxsize=64)
def triple_table(settings: AMTSettings, height: int, width: int) -> Array:
    """One `Triple` a row, by angle, scale and β. With a reflected border it is for the padded image."""
    dy, dx = offsets(settings, np.array(settings.scales))
    scale = np.array(settings.scales)[:, None]
    if settings.border == "reflect":
        left, rows, columns = max(settings.scales), height, width
        top, width = left * (settings.mode != 0), width + 2 * left
    else:
        top, left = -np.minimum(dy.min(axis=0), 0), -np.minimum(dx.min(axis=0), 0)
        rows, columns = (
            height - top - np.maximum(dy.max(axis=0), 0),
            width - left - np.maximum(dx.max(axis=0), 0),
        )
    key = np.full((1, 1, 1), settings.seed, np.uint64)
    for part in (scale, *(np.rint(1e6 * angle)[:, None, :] for angle in angles(settings))):
        key = mix(key, part.astype(np.uint64))
    fields = np.broadcast_arrays(
        *(dy * width + dx), top * width + left, rows, columns, scale, key.view(np.int64)
    )
    return np.stack(fields, axis=-1).reshape(-1, len(fields))
