"""Where the points O, A and B of the angle measure lie."""

import math
from functools import lru_cache

import numpy as np

from gputex.core.arrays import Array
from gputex.features.common.pairs.volumes import DIRECTIONS

from .array import mix
from .settings import AMTSettings

_PLANES = [(1, 2), (0, 2), (0, 1)]
"""The axes that serve as down and across in each family of a volume's planes."""


def _on_axes(settings: AMTSettings) -> bool:
    """Whether A and B lie on a volume's 13 axes."""
    return settings.ndim == 3 and settings.mode in (1, 2)


def angles(settings: AMTSettings) -> tuple[Array, Array]:
    """β and γ in degrees, both (angles, β averaged over).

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
    """(axes of the canvas, A and B, angles, β)."""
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


def offsets(settings: AMTSettings, scales: Array) -> Array:
    """(axes of the canvas, A and B, angles, scales, β)."""
    unit = _unit_vectors(settings)[:, :, :, None, :]
    if settings.step == "chessboard":
        unit /= np.abs(unit).max(axis=0)
    exact = np.round(unit * np.asarray(scales)[:, None], 9)
    return (np.sign(exact) * np.floor(np.abs(exact) + 0.5)).astype(np.int64)


def canvas(settings: AMTSettings, size: tuple[int, ...]) -> tuple[int, ...]:
    return (1, math.prod(size)) if settings.mode == 0 else size


def margins(settings: AMTSettings) -> tuple[int, ...]:
    """What a reflected border adds at each end of the canvas's axes."""
    margin = max(settings.scales) * (settings.border == "reflect")
    return (0, margin) if settings.mode == 0 else (margin,) * settings.ndim


def largest_scale(settings: AMTSettings, size: tuple[int, ...]) -> int:
    """The largest scale that an image of this size can take."""
    lengths = canvas(settings, size)
    if settings.border == "reflect":
        return (lengths[1] if settings.mode == 0 else min(lengths)) - 2
    low, high = 0, lengths[-1]
    while low < high:
        reach = offsets(settings, np.array([middle := (low + high + 1) // 2]))
        spans = (np.maximum(reach.max(axis=1), 0) - np.minimum(reach.min(axis=1), 0)).reshape(
            len(lengths), -1
        )
        low, high = (middle, high) if (spans.max(axis=1) < lengths).all() else (low, middle - 1)
    return low


@lru_cache(maxsize=64)
def triple_table(settings: AMTSettings, lengths: tuple[int, ...]) -> Array:
    """One `Triple` a row, by angle, scale and β, for a canvas. With a reflected border it is for the padded one."""
    reach, scale = offsets(settings, np.array(settings.scales)), np.array(settings.scales)[:, None]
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
