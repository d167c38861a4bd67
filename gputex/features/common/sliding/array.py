"""The tiles of a map, and their statistics computed one batch of tiles at a time."""

from collections.abc import Callable

from gputex.core.arrays import Array, Module, array_module
from gputex.core.batch import ImageBatch


def positions(size: tuple[int, ...], tile: int, stride: int) -> tuple[int, ...]:
    """The shape of a map of an image of this size."""
    return tuple((length - tile) // stride + 1 for length in size)


def tiles(array: Array, tile: int, stride: int, ndim: int = 2) -> Array:
    """A (*positions, ..., *tile) view of (..., *space)."""
    shape = (*positions(array.shape[-ndim:], tile, stride), *array.shape[:-ndim], *(tile,) * ndim)
    steps = (*(step * stride for step in array.strides[-ndim:]), *array.strides)
    return array_module(array).lib.stride_tricks.as_strided(array, shape, steps)


def each_tile(
    xp: Module, plane: Array, tile: int, stride: int, at_once: int, summarise: Callable[[Array], Array]
) -> Array:
    """(rows, columns, ...): ``summarise`` of (n, tile, tile) copies, ``at_once`` of them at a time."""
    view = tiles(plane, tile, stride)
    rows, columns = view.shape[:2]
    batches = (
        xp.arange(start, min(start + at_once, rows * columns)) for start in range(0, rows * columns, at_once)
    )
    values = xp.concatenate(
        [summarise(xp.ascontiguousarray(view[k // columns, k % columns])) for k in batches]
    )
    return values.reshape(rows, columns, *values.shape[1:])


def worth_sliding(tile: int, stride: int) -> bool:
    """Tiles must overlap by half, and a block with its margin must be small enough to transform in one piece."""
    return 2 * stride <= tile <= 1024


def tiled(block: ImageBatch, tile: int, stride: int) -> ImageBatch:
    """A view with the map's positions as its batch axes."""
    return block.with_arrays(lambda array: tiles(array, tile, stride, block.geometry.ndim))
