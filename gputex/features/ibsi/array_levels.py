"""Dropping values, and turning the others into levels from 1 inside a frame of zeros."""

from typing import Any

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.features.common.intensities import own_ranges
from gputex.features.common.sums import ordered_sum

from .settings import MOST_LEVELS


def kept_voxels(
    xp: Module, images: Array, mask: Array | None, keep_range: Any, outliers: float | None
) -> Array | None:
    """The mask, less the values outside the range, and then less the outliers among the rest."""
    for end, keeps in zip(keep_range or (), (xp.greater_equal, xp.less_equal), strict=False):
        if end is not None:
            mask = keeps(images, np.float64(end)) & (True if mask is None else mask)
    if outliers is None:
        return mask
    inside = (xp.ones(images.shape, bool) if mask is None else mask).reshape(len(images), -1)
    values = xp.where(inside, images.reshape(inside.shape).astype(np.float64), 0.0)
    count = xp.maximum(inside.sum(axis=1), 1)
    values -= (ordered_sum(xp, values) / count)[:, None]
    variance = ordered_sum(xp, values * values * inside) / count
    # The margin keeps a value that lies exactly on the limit, whichever way the sums were rounded.
    limit = outliers * xp.sqrt(variance) * (1 + 1e-12)
    return (inside & (xp.abs(values) <= limit[:, None])).reshape(images.shape)


def empty_frame(xp: Module, shape: tuple[int, ...], ndim: int) -> Array:
    return xp.zeros((*shape[:-ndim], *(length + 2 for length in shape[-ndim:])), np.uint16)


def in_frame(xp: Module, values: Array, ndim: int) -> Array:
    """(n, D, H, W) as uint16, with a 0 at both ends of each of the last ``ndim`` axes."""
    out = empty_frame(xp, values.shape, ndim)
    out[(..., *(slice(1, -1),) * ndim)] = values
    return out


def framed_levels(
    xp: Module, images: Array, kept: Array | None, ndim: int, count: int, low: float, width: float
) -> Array:
    """`in_frame`: ``count`` levels between each image's extremes; or if that is 0, levels of a width from ``low``.

    What is not kept has the level 0, and whatever passes the limit has the first level beyond it.
    """
    values = images.astype(np.float64) if kept is None else xp.where(kept, images.astype(np.float64), 0.0)
    with np.errstate(all="ignore"):
        if count:
            lows, highs = (ends[:, None, None, None] for ends in own_ranges(xp, images, kept).T)
            levels = xp.where(
                values < highs, xp.minimum(count * (values - lows) / (highs - lows), count - 1), count - 1
            )
        else:
            levels = xp.minimum((values - low) / width, MOST_LEVELS)
        levels = xp.floor(levels) + 1
        return in_frame(xp, levels if kept is None else xp.where(kept, levels, 0.0), ndim)
