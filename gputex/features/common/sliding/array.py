"""The tiles of a map, and their statistics computed one batch of tiles at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, Module, array_module
from gputex.core.batch import ImageBatch
from gputex.features.common.array import tally
from gputex.features.common.pairs.counting import Offset


def positions(size: tuple[int, ...], tile: int, stride: int) -> tuple[int, ...]:
    """Return the shape of the map of an image of this size."""
    return tuple((length - tile) // stride + 1 for length in size)


def tiles(array: Array, tile: int, stride: int, ndim: int = 2) -> Array:
    """Return the tiles of a (..., *space) array as a (*positions, ..., *tile) view."""
    shape = (*positions(array.shape[-ndim:], tile, stride), *array.shape[:-ndim], *(tile,) * ndim)
    steps = (*(step * stride for step in array.strides[-ndim:]), *array.strides)
    return array_module(array).lib.stride_tricks.as_strided(array, shape, steps)


class TilePairing(NamedTuple):
    """Two equal boxes of a tile, by their first pixels and their size. A flat tile has one slice."""

    first_z: int
    first_y: int
    first_x: int
    second_z: int
    second_y: int
    second_x: int
    slices: int
    rows: int
    columns: int


def within_tile(side: int, offsets: Sequence[Offset]) -> tuple[TilePairing, ...]:
    """Return, for each offset, the pairing of the pixels p of a square or a cube with p + offset."""

    def pairing(offset: Offset) -> TilePairing:
        steps = (0, *offset)[-3:]
        lengths = (1, *(side - abs(step) for step in offset))[-3:]
        return TilePairing(*(max(0, -step) for step in steps), *(max(0, step) for step in steps), *lengths)

    return tuple(map(pairing, offsets))


def paired(plane: Array, offset: Offset) -> tuple[Array, Array]:
    """Return views of the pixels p and of the pixels p + offset, along the last axes."""

    def view(steps: Iterable[int]) -> Array:
        return plane[(..., *(slice(max(step, 0), min(step, 0) or None) for step in steps))]

    return view(-step for step in offset), view(offset)


def pair_counts_in(xp: Module, batch: Array, offsets: Sequence[Offset], bins: int) -> Array:
    """Return the (n, offsets, bins, bins) counts of the pairs of levels in (n, *tile) tiles."""
    starts = xp.arange(len(batch)).reshape(-1, *(1,) * (batch.ndim - 1)) * bins
    pairs = (paired(batch, offset) for offset in offsets)
    cells = ((starts + first) * bins + second for first, second in pairs)
    counts = [tally(xp, some, len(batch) * bins * bins).reshape(-1, bins, bins) for some in cells]
    return xp.stack(counts, axis=1)


def each_tile(
    xp: Module, plane: Array, tile: int, stride: int, at_once: int, summarise: Callable[[Array], Array]
) -> Array:
    """Return the (*positions, ...) map of ``summarise``, which gets (n, *tile) copies of ``at_once`` tiles."""
    view = tiles(plane, tile, stride, plane.ndim)
    shape = positions(plane.shape, tile, stride)
    places = np.indices(shape).reshape(plane.ndim, -1)
    starts = range(0, places.shape[1], at_once)
    batches = (tuple(xp.asarray(places[:, start : start + at_once])) for start in starts)
    values = xp.concatenate([summarise(xp.ascontiguousarray(view[batch])) for batch in batches])
    return values.reshape(*shape, *values.shape[1:])


def worth_sliding(tile: int, stride: int, ndim: int) -> bool:
    """Return whether tiles overlap by half, and a block with its margin is small enough to transform in one piece."""
    return 2 * stride <= tile <= (1024 if ndim == 2 else 128)


def tiled(block: ImageBatch, tile: int, stride: int) -> ImageBatch:
    """Return a view of a block's tiles, with the map's positions as its batch axes."""
    return block.with_arrays(lambda array: tiles(array, tile, stride, block.geometry.ndim))
