"""Texture maps: the features of a tile at every position of an image."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.batches import Batch
from gputex.backends.registry import on_this_gpu
from gputex.backends.threads import run_tasks, thread_count
from gputex.core.arrays import Array, array_module
from gputex.core.blocks import Block, ceil_div, cut
from gputex.core.checks import whole_number

from .common.sliding.array import positions, tiles
from .families import for_one_image
from .family import Family
from .inputs import one_image

_BLOCK_VALUES = 1 << 21
_BLOCK_SIDE = 1024
_SMALL_MAP = 1 << 29
"""Bytes that are taken without asking how many are free."""


class _Mapping(NamedTuple):
    compute: Callable[[Batch], Array]
    """From a block's pixels to its (rows, columns, bands) values."""

    bands: int
    side: int
    """The most positions along a block."""


def check_map(size: tuple[int, int], tile: int, stride: int) -> tuple[int, int]:
    """The map's rows and columns."""
    whole_number(stride, "the stride", 1)
    if whole_number(tile, "the tile size", 1) > min(size):
        raise ValueError(f"an image of {size[0]}×{size[1]} pixels is too small for a tile of {tile}")
    return positions(size, tile, stride)


def check_room(size: tuple[int, int], tile: int, stride: int, each: int, room: int, where: str) -> None:
    """Refuse a map with ``each`` bytes a position that needs more than ``room``, naming a stride that fits."""
    rows, columns = positions(size, tile, stride)
    if rows * columns * each > room:
        strides = range(stride, max(size) + stride + 1)
        fitting = next((s for s in strides if math.prod(positions(size, tile, s)) * each <= room * 0.8), None)
        advice = f"a stride of {fitting} fits" if fitting else "no stride fits"
        raise ValueError(
            f"a map of {rows:,}×{columns:,} positions needs {rows * columns * each / 1e9:,.1f} GB, "
            f"but {room / 1e9:,.1f} GB are free {where}; {advice}"
        )


def _free_memory(xp: Any) -> int:
    if xp is not np:
        return int(xp.cuda.runtime.memGetInfo()[0] + xp.get_default_memory_pool().free_bytes())
    import psutil

    limits = [  # a container's
        Path("/sys/fs/cgroup/memory.max"),
        Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
    ]
    texts = [path.read_text().strip() for path in limits if path.exists()]
    return min([int(psutil.virtual_memory().available), *(int(text) for text in texts if text.isdecimal())])


def pixels_of(block: Block, tile: int, stride: int) -> tuple[slice, slice]:
    """The rows and columns of the image that a block of the map depends on."""
    return (
        slice(block.top * stride, (block.bottom - 1) * stride + tile),
        slice(block.left * stride, (block.right - 1) * stride + tile),
    )


def _own(features: Any, batch: Batch, tile: int, stride: int, backend: str) -> _Mapping:
    family = for_one_image(features, batch, backend, 1, whole_range=True)
    family.check_size((tile, tile))
    count = len(family.feature_names())

    def compute(block: Batch) -> Array:
        parts = [part.slide(block, tile, stride) for part in family.parts()]
        return array_module(block.images).concatenate(parts, axis=2)

    return _Mapping(compute, count, min(math.isqrt(_BLOCK_VALUES // count), _BLOCK_SIDE // stride))


def _where_usable(transform: Callable[[Array], Any], inputs: Array, usable: Array, count: int) -> Array:
    """(rows, columns, count): ``transform`` of the inputs at the usable positions, and NaN at the others."""
    xp = array_module(inputs)
    values = xp.full((*usable.shape, count), np.nan)
    if bool(usable.any()):
        values[usable] = xp.asarray(transform(inputs[usable])).reshape(-1, count)
    return values


def _pipeline(pipeline: Any, batch: Batch, tile: int, stride: int, backend: str) -> _Mapping:
    """One that starts with gputex's features. The later steps see only the positions that have all of those."""
    first, rest = _own(pipeline[0], batch, tile, stride, backend), pipeline[1:]
    shape = (first.bands,) if pipeline[0].flatten else pipeline[0].feature_shape()
    count = np.size(rest.transform(np.zeros((1, *shape))))

    def compute(block: Batch) -> Array:
        values = first.compute(block)
        usable = array_module(values).isfinite(values).all(axis=2)
        return _where_usable(lambda rows: rest.transform(rows.reshape(-1, *shape)), values, usable, count)

    return first._replace(compute=compute, bands=count)


def _foreign(transformer: Any, batch: Batch, tile: int, stride: int) -> _Mapping:
    """Any object with a ``transform`` that takes a stack, which is a masked array if there is a mask."""
    count = np.size(
        transformer.transform(array_module(batch.images).zeros((1, tile, tile), batch.images.dtype))
    )

    def compute(block: Batch) -> Array:
        view = tiles(block.images, tile, stride)
        if not block.masks:
            return (
                array_module(view)
                .asarray(transformer.transform(view.reshape(-1, tile, tile)))
                .reshape(*view.shape[:2], count)
            )
        inside = np.all([tiles(mask, tile, stride) != 0 for mask in block.masks], axis=0)
        return _where_usable(
            transformer.transform, np.ma.MaskedArray(view, ~inside), inside.any(axis=(2, 3)), count
        )

    return _Mapping(compute, count, 2048 // tile)


def feature_map(
    image: Any,
    features: Any,
    *,
    tile: int,
    stride: int = 1,
    out: Array | None = None,
    mask: Any = None,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The features of the tile at every position of an image.

    Parameters
    ----------
    image : (H, W) array
    features : transformer, name, or a list of them
        Besides gputex's own, any object whose ``transform`` takes a stack of tiles, such as a fitted pipeline.
    tile, stride : int
    out : (rows, columns, n) float array, optional
        To fill, such as a memory map. Without it, a map larger than the free memory is refused.
    mask, backend, n_jobs
        As for `ranklet_transform`.

    Returns
    -------
    (rows, columns, n) float64 array
        Position (i, j) holds the features of the tile that starts at (i·stride, j·stride), cut out alone with
        its part of the mask. There is no padding. ``value_range="image"`` means the whole image's range.

    Notes
    -----
    Where tiles overlap by half or more, ranklet and co-occurrence features transform the image once and slide
    their histograms.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((40, 50))
    >>> feature_map(image, "glcm", tile=16, stride=8).shape
    (4, 5, 52)
    """
    batch = one_image(image, mask)
    xp, (rows, columns) = array_module(batch.images), check_map(batch.size, tile, stride)
    tile, stride, threads = int(tile), int(stride), thread_count(n_jobs)

    if isinstance(features, Family | str | Sequence):
        compute, count, side = _own(features, batch, tile, stride, backend)
    elif len(getattr(features, "steps", ())) > 1 and isinstance(features[0], Family):
        compute, count, side = _pipeline(features, batch, tile, stride, backend)
    else:
        (compute, count, side), threads = _foreign(features, batch, tile, stride), 1
    side = max(side, 1)

    if out is None:
        if 8 * rows * columns * count > _SMALL_MAP:
            check_room(batch.size, tile, stride, 8 * count, _free_memory(xp), "in memory (or pass out=)")
        out = xp.empty((rows, columns, count), np.float64)
    elif out.shape != (rows, columns, count) or out.dtype.kind != "f":
        raise ValueError(
            f"out must hold floats of the shape {(rows, columns, count)}, not {out.dtype} of {out.shape}"
        )

    def fill(block: Block) -> None:
        pixels = pixels_of(block, tile, stride)
        out[block.grown(0)] = compute(
            Batch(batch.images[pixels], tuple(inside[pixels] for inside in batch.masks))
        )

    bands = ceil_div(rows, side * threads) * threads  # as many for each thread
    run_tasks(on_this_gpu(fill), cut(rows, columns, ceil_div(rows, bands), side), threads if xp is np else 1)
    return out
