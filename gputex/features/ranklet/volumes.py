"""Ranklet coefficients and features of volumes of any size, from a backend's primitives."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import boxes_of, ceil_div
from gputex.core.keys import order_keys
from gputex.features.common.crops.array import whole_crops
from gputex.features.common.pairs.primitives import count_pairs
from gputex.features.common.pairs.volumes import FORWARD, stacked_pairings

from . import primitives
from .array import LEVELS, OUTSIDE, pair_total
from .array_statistics import statistics
from .eighths import shape_of_counts

_SLAB_CROPS = 1 << 24
"""About as many have their levels held at once."""


def _blocks(backend: Backend, crops: Sequence[int], window: int) -> list[Box]:
    """Blocks as near to cubes as may be: small enough for a GPU's keys, and enough for every thread."""
    most, parts = 1 << 20 if backend.xp is np else 1 << 22, [1, 1, 1]
    while True:
        sides = [ceil_div(length, count) for length, count in zip(crops, parts, strict=True)]
        shares = math.prod(parts) % backend.parallelism() == 0 or max(sides) < 8 * window
        if math.prod(side + window - 1 for side in sides) <= most and shares:
            return boxes_of(crops, sides)
        parts[sides.index(max(sides))] += 1


def _fill(
    backend: Backend,
    volumes: Array,
    mask: Array | None,
    window: int,
    finish: Callable[[Array], Array],
    out: Array,
) -> None:
    """Put ``finish`` of the signed counts into ``out`` where the crops are whole, and leave the rest."""
    xp = backend.xp

    def fill_block(block: Box) -> None:
        voxels = (slice(None), *(slice(part.start, part.stop + window - 1) for part in block))
        whole = None if mask is None else whole_crops(mask[voxels], window)[:, None]
        if whole is None or xp is not np or whole.any():
            values = finish(primitives.volume_counts(backend, order_keys(xp, volumes[voxels]), window))
            out[(..., *block)] = values if whole is None else xp.where(whole, values, out[(..., *block)])

    backend.spread(fill_block, _blocks(backend, shape_of_counts(volumes.shape, window)[2:], window))


def transform(backend: Backend, volumes: Array, mask: Array | None, window: int, counts: bool) -> Array:
    """Coefficients, NaN where masked; or signed counts, 0 where masked."""
    shape, total = shape_of_counts(volumes.shape, window), pair_total(window, 3)
    out = backend.xp.zeros(shape, np.int32) if counts else backend.xp.full(shape, np.nan, np.float32)
    _fill(backend, volumes, mask, window, lambda found: found if counts else found / total, out)
    return out


def _slab_pairs(backend: Backend, volumes: Array, mask: Array | None, window: int, slices: int) -> Array:
    """(n·7, 13, 22, 22): the pairs of neighbours that begin in so many slices of crops."""
    xp, (n, _, depth, rows, columns) = backend.xp, shape_of_counts(volumes.shape, window)
    levels = xp.full((n, 7, depth, rows + 1, columns + 1), OUTSIDE, np.uint8)
    _fill(backend, volumes, mask, window, lambda found: primitives.quantise(backend, found, window), levels)
    planes = levels.reshape(7 * n, -1, columns + 1)
    pairings = [
        pairing.strip(0, slices * (rows + 1))
        for pairing in stacked_pairings((depth, rows, columns + 1), 1, FORWARD[3])
    ]
    step = ceil_div(len(planes), backend.parallelism()) if planes.size > 1 << 20 else len(planes)
    found = backend.spread(
        lambda first: count_pairs(backend, planes[first : first + step], pairings, LEVELS + 1),
        range(0, len(planes), step),
    )
    return xp.concatenate(found)


def features(backend: Backend, volumes: Array, mask: Array | None, windows: Sequence[int]) -> Array:
    """(n, windows, 7, 11) statistics."""
    values = {}
    for window in set(windows):
        _, _, depth, rows, columns = shape_of_counts(volumes.shape, window)
        slices = ceil_div(depth, ceil_div(depth, max(_SLAB_CROPS // (rows * columns), 4 * window)))
        slabs = (np.s_[:, start : start + slices + window] for start in range(0, depth, slices))
        pairs = sum(
            _slab_pairs(backend, volumes[slab], None if mask is None else mask[slab], window, slices)
            for slab in slabs
        )
        values[window] = statistics(backend.xp, pairs).reshape(len(volumes), 7, -1)
    return backend.xp.stack([values[window] for window in windows], axis=1)
