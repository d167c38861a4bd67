"""The tiles of a map, and their statistics computed one batch of tiles at a time."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, Module, array_module
from gputex.core.batch import ImageBatch
from gputex.features.common.array import tally
from gputex.features.common.pairs.counting import Offset


def positions(size: tuple[int, ...], tile: int, stride: int) -> tuple[int, ...]:
    """The shape of a map of an image of this size."""
    return tuple((length - tile) // stride + 1 for length in size)


def tiles(array: Array, tile: int, stride: int, ndim: int = 2) -> Array:
    """A (*positions, ..., *tile) view of (..., *space)."""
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
    """For each offset, the pixels p of a square or a cube with p + offset."""

    def pairing(offset: Offset) -> TilePairing:
        steps, lengths = (0, *offset)[-3:], (1, *(side - abs(step) for step in offset))[-3:]
        return TilePairing(*(max(0, -step) for step in steps), *(max(0, step) for step in steps), *lengths)

    return tuple(map(pairing, offsets))


def paired(plane: Array, offset: Offset) -> tuple[Array, Array]:
    """Views of the pixels p and p + offset along the last axes."""

    def view(steps: Iterable[int]) -> Array:
        return plane[(..., *(slice(max(step, 0), min(step, 0) or None) for step in steps))]

    return view(-step for step in offset), view(offset)


def pair_counts_in(xp: Module, batch: Array, offsets: Sequence[Offset], bins: int) -> Array:
    """(n, offsets, bins, bins) for (n, *tile)."""
    starts = xp.arange(len(batch)).reshape(-1, *(1,) * (batch.ndim - 1)) * bins
    cells = (
        (starts + first) * bins + second for first, second in (paired(batch, offset) for offset in offsets)
    )
    return xp.stack(
        [tally(xp, some, len(batch) * bins * bins).reshape(-1, bins, bins) for some in cells], axis=1
    )


def each_tile(
    xp: Module, plane: Array, tile: int, stride: int, at_once: int, summarise: Callable[[Array], Array]
) -> Array:
    """(*positions, ...): ``summarise`` of (n, *tile) copies, ``at_once`` of them at a time."""
    view, shape = tiles(plane, tile, stride, plane.ndim), positions(plane.shape, tile, stride)
    places = np.indices(shape).reshape(plane.ndim, -1)
    batches = (
        tuple(xp.asarray(places[:, start : start + at_once])) for start in range(0, places.shape[1], at_once)
    )
    values = xp.concatenate([summarise(xp.ascontiguousarray(view[batch])) for batch in batches])
    return values.reshape(*shape, *values.shape[1:])


def worth_sliding(tile: int, stride: int, ndim: int) -> bool:
    """Tiles must overlap by half, and a block with its margin must be small enough to transform in one piece."""
    return 2 * stride <= tile <= (1024 if ndim == 2 else 128)


def tiled(block: ImageBatch, tile: int, stride: int) -> ImageBatch:
    """A view with the map's positions as its batch axes."""
    return block.with_arrays(lambda array: tiles(array, tile, stride, block.geometry.ndim))
