"""Intensity ranges, and quantisation into grey levels."""

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.core.checks import Range

_PIECE = 1 << 22
"""Pixels of an image that are turned into float64 at once."""


def _pieces(flat: Array) -> list[tuple[slice, slice]]:
    return [(slice(None), slice(start, start + _PIECE)) for start in range(0, flat.shape[1], _PIECE)]


def own_ranges(xp: Module, images: Array, mask: Array | None) -> Array:
    """Return (n, 2): each image's lowest and highest value inside its mask, or (inf, -inf) if it has none."""
    flat = images.reshape(len(images), -1)
    if mask is None:
        return xp.stack([flat.min(axis=1), flat.max(axis=1)], axis=1).astype(np.float64)
    lows, highs = np.inf, -np.inf
    mask = mask.reshape(flat.shape)
    for piece in _pieces(flat):
        inside = mask[piece]
        values = flat[piece].astype(np.float64)
        lows = xp.minimum(lows, xp.where(inside, values, np.inf).min(axis=1))
        highs = xp.maximum(highs, xp.where(inside, values, -np.inf).max(axis=1))
    return xp.stack([lows, highs], axis=1)


def lows_and_spans(xp: Module, images: Array, mask: Array | None, value_range: Range) -> tuple[Array, Array]:
    """Return, for each image, the bottom of the range and its width, which is infinite for an empty range."""
    if value_range != "image":
        low, high = value_range
        return xp.full(len(images), low, np.float64), xp.full(len(images), high - low, np.float64)
    lows, highs = own_ranges(xp, images, mask).T
    return xp.where(highs >= lows, lows, 0.0), xp.where(highs > lows, highs - lows, np.inf)


def quantise(xp: Module, images: Array, mask: Array | None, levels: int, value_range: Range) -> Array:
    """Return uint8 levels ⌊(x − low)·levels / (high − low)⌋, clipped. Multiplying first keeps whole numbers exact."""
    if images.dtype == np.uint8 and value_range != "image":
        table = quantise(xp, xp.arange(256)[None, None], None, levels, value_range)
        return xp.take(table.ravel(), images)
    lows, spans = (values[:, None] for values in lows_and_spans(xp, images, mask, value_range))
    flat = images.reshape(len(images), -1)
    parts = []
    for piece in _pieces(flat):
        x = flat[piece].astype(np.float64)
        x = x if mask is None else xp.where(mask.reshape(flat.shape)[piece], x, lows)
        with np.errstate(over="ignore"):
            parts.append(xp.clip((x - lows) * levels / spans, 0, levels - 1).astype(np.uint8))
    return (parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)).reshape(images.shape)
