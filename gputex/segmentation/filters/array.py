"""Filtering and enlarging (n, H, W) float32 planes. Beyond their edges they repeat their last pixels."""

from functools import lru_cache

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div


def filtered(xp: Module, planes: Array, down: Array, across: Array, step: int) -> Array:
    """Correlated with the host's taps down and across, which are equally many, at every ``step``-th pixel.

    The taps are centred on a pixel; or with a step of 2 and an even number of them, between two.
    """
    for axis, taps in ((1, down), (2, across)):
        length = planes.shape[axis]
        firsts = np.arange(ceil_div(length, step)) * step - (len(taps) - 1) // 2
        lines = (
            xp.take(planes, xp.asarray(np.clip(firsts + k, 0, length - 1)), axis=axis)
            for k in range(len(taps))
        )
        planes = sum(line * tap for line, tap in zip(lines, taps, strict=True))
    return planes


@lru_cache(maxsize=1024)
def neighbours_of(start: int, stop: int, factor: int, length: int) -> tuple[Array, Array, Array]:
    """For each enlarged pixel along an axis: the coarse ones before and after it, and the weight of the second."""
    places = (np.arange(start, stop) + 0.5) / factor - 0.5
    before = np.floor(places).astype(np.int32)
    return before.clip(0, length - 1), (before + 1).clip(0, length - 1), (places - before).astype(np.float32)


def enlarged(xp: Module, planes: Array, factor: int, box: Box, out: Array) -> Array:
    """Fill contiguous ``out`` with a box of the planes, enlarged linearly by a power of two."""
    for axis, part in enumerate(box, 1):
        before, after, weights = map(
            xp.asarray, neighbours_of(part.start, part.stop, factor, planes.shape[axis])
        )
        first, second = xp.take(planes, before, axis=axis), xp.take(planes, after, axis=axis)
        planes = first + (second - first) * (weights[:, None] if axis == 1 else weights)
    out[...] = planes
    return out
