"""Ranklet coefficients and features of volumes of any size, from a backend's primitives."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import boxes_of, ceil_div
from gputex.core.keys import window_keys
from gputex.features.common.array import whole_crops
from gputex.features.common.pairs.counting import FORWARD, count_pairs, stacked_pairings

from . import compute
from .array import LEVELS, OUTSIDE, pair_total, shape_of_counts

_SLAB_CROPS = 1 << 24
"""The levels of about this many crops are held at once."""


def _blocks(backend: Backend, crops: Sequence[int], window: int) -> list[Box]:
    """Cut the crops into near-cubic blocks: small enough for a GPU's keys, and enough for every thread."""
    most = 1 << 20 if backend.xp is np else 1 << 22
    parts = [1, 1, 1]
    while True:
        sides = [ceil_div(length, count) for length, count in zip(crops, parts, strict=True)]
        shares = math.prod(parts) % backend.parallelism() == 0 or max(sides) < 8 * window
        if math.prod(side + window - 1 for side in sides) <= most and shares:
            return boxes_of(crops, sides)
        parts[sides.index(max(sides))] += 1


def _voxels_of(block: Box, window: int) -> Box:
    return (slice(None), *(slice(part.start, part.stop + window - 1) for part in block))


def _is_empty(mask: Array | None) -> bool:
    """Return whether a mask on the host is empty. One on a GPU is not looked at, since the host would have to wait."""
    return isinstance(mask, np.ndarray) and not mask.any()


def transform(backend: Backend, volumes: Array, mask: Array | None, window: int, counts: bool) -> Array:
    """Return the coefficients, NaN where masked; or the signed counts, 0 where masked."""
    xp = backend.xp
    shape = shape_of_counts(volumes.shape, window)
    nothing = 0 if counts else np.nan
    out = xp.full(shape, nothing, np.int32 if counts else np.float32)

    def fill(block: Box) -> None:
        voxels = _voxels_of(block, window)
        whole = None if mask is None else whole_crops(mask[voxels], window)[:, None]
        if not _is_empty(whole):
            values = compute.volume_counts(backend, window_keys(xp, volumes[voxels]), window)
            values = values if counts else values / pair_total(window, 3)
            out[(..., *block)] = values if whole is None else xp.where(whole, values, nothing)

    backend.spread(fill, _blocks(backend, shape[2:], window))
    return out


def _levels(backend: Backend, volumes: Array, mask: Array | None, windows: Sequence[int]) -> Iterator[Array]:
    """Yield each window's `level_volumes` for volumes of any size. Small ones take all windows at once."""
    xp = backend.xp

    def of_voxels(voxels: Box, some: Sequence[int]) -> list[Array]:
        inside = None if mask is None else xp.ascontiguousarray(mask[voxels])
        return list(compute.level_volumes(backend, window_keys(xp, volumes[voxels]), inside, some))

    def in_blocks(window: int) -> Array:
        n, _, depth, rows, columns = shape_of_counts(volumes.shape, window)
        out = xp.full((n, 7, depth, rows + 1, columns + 1), OUTSIDE, np.uint8)

        def fill(block: Box) -> None:
            if mask is None or not _is_empty(mask[_voxels_of(block, window)]):
                out[(..., *block)] = of_voxels(_voxels_of(block, window), [window])[0][..., :-1, :-1]

        backend.spread(fill, _blocks(backend, (depth, rows, columns), window))
        return out

    is_small = len(_blocks(backend, shape_of_counts(volumes.shape, windows[0])[2:], windows[0])) == 1
    return iter(of_voxels((slice(None),), windows)) if is_small else map(in_blocks, windows)


def _pairs(backend: Backend, levels: Array, slices: int) -> Array:
    """Count, as (n·7, 13, 22, 22), the pairs of neighbours that begin in the first ``slices`` slices of crops."""
    n, _, depth, rows, columns = levels.shape
    planes = levels.reshape(7 * n, -1, columns)
    uncut = stacked_pairings((depth, rows - 1, columns), 1, FORWARD[3])
    pairings = [pairing.strip(0, slices * rows) for pairing in uncut]
    step = ceil_div(len(planes), backend.parallelism()) if planes.size > 1 << 20 else len(planes)
    found = backend.spread(
        lambda first: count_pairs(backend, planes[first : first + step], pairings, LEVELS + 1),
        range(0, len(planes), step),
    )
    return backend.xp.concatenate(found) if found[1:] else found[0]


def _pairs_in_slabs(backend: Backend, volumes: Array, mask: Array | None, window: int) -> Array:
    _, _, depth, rows, columns = shape_of_counts(volumes.shape, window)
    slices = ceil_div(depth, ceil_div(depth, max(_SLAB_CROPS // (rows * columns), 4 * window)))

    def levels_from(start: int) -> Array:
        slab = np.s_[:, start : start + slices + window]
        return next(_levels(backend, volumes[slab], None if mask is None else mask[slab], [window]))

    return sum(_pairs(backend, levels_from(start), slices) for start in range(0, depth, slices))


def features(backend: Backend, volumes: Array, mask: Array | None, windows: Sequence[int]) -> Array:
    """Return the (n, windows, 7, 11) statistics."""
    distinct = sorted(set(windows))
    if volumes[0].size > _SLAB_CROPS:
        pairs = [_pairs_in_slabs(backend, volumes, mask, window) for window in distinct]
    else:
        by_window = _levels(backend, volumes, mask, distinct)
        pairs = [_pairs(backend, levels, levels.shape[2]) for levels in by_window]
    values = [compute.statistics(backend, counts).reshape(len(volumes), 7, -1) for counts in pairs]
    return backend.xp.stack([values[distinct.index(window)] for window in windows], axis=1)


def feature_map(
    backend: Backend, volumes: Array, mask: Array | None, windows: Sequence[int], tile: int, stride: int
) -> Array:
    """Return the (1, *positions, windows, 7, 11) map of one (1, D, H, W) block, which is transformed once."""
    xp = backend.xp
    distinct = sorted(set(windows))
    maps = [
        compute.statistics_map(backend, xp.ascontiguousarray(levels[0, :, :, :-1, :-1]), tile - r + 1, stride)
        for r, levels in zip(distinct, _levels(backend, volumes, mask, distinct), strict=True)
    ]
    return xp.stack([maps[distinct.index(window)] for window in windows], axis=3)[None]
