"""Texture maps: the features of a tile at every position of an image."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.chunks import Chunk, run
from gputex.backends.registry import Placement, with_backend
from gputex.core.arrays import Array, array_module, bounding_box, on_device_of, to_host, to_module
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import boxes_of, ceil_div, lengths_of, overlap, round_up, whole_box
from gputex.core.checks import LONGEST, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, sized

from .common.sliding.array import positions, tiled
from .docstrings import documented
from .family import Family
from .foreign import is_data_array, map_like
from .inputs import as_array
from .ranges import extremes, widened
from .requests import (
    OwnTransformer,
    as_feature_set,
    axes_for,
    channel_axis_of,
    for_numbered_channels,
    image_for,
    is_request,
    placement_of,
)
from .sets import FeatureSet, side_by_side

_BLOCK_VALUES = 1 << 21
_BLOCK_SIDE = {2: 1024, 3: 128}
_UPLOADED_SIDE = {2: 4096, 3: 256}
"""Pixels along the part of an image that goes up to a GPU at once. Its tiles are cut there."""

_SMALL_MAP = 1 << 29
"""A map of up to so many bytes is allocated without asking how many are free."""


def check_tile_fits(size: tuple[int, ...], tile: int) -> None:
    if tile > min(size):
        raise InputError(f"{sized(size)} is too small for a tile of {tile}")


def check_map(size: tuple[int, ...], tile: int, stride: int) -> tuple[int, ...]:
    """Check that the tile and the stride suit an image of this size, and return the map's shape."""
    whole_number(stride, argument("stride"), 1, LONGEST)
    check_tile_fits(size, whole_number(tile, argument("tile"), 1, LONGEST))
    return positions(size, tile, stride)


def check_room(size: tuple[int, ...], tile: int, stride: int, each: int, room: int, where: str) -> None:
    """Refuse a map with ``each`` bytes a position that needs more than ``room``, naming a stride that fits."""
    shape = positions(size, tile, stride)
    if math.prod(shape) * each > room:
        strides = range(stride, max(size) + stride + 1)
        fitting = next((s for s in strides if math.prod(positions(size, tile, s)) * each <= room * 0.8), None)
        advice = f"a stride of {fitting} fits" if fitting else "no stride fits"
        raise ValueError(
            f"a map of {'×'.join(f'{length:,}' for length in shape)} positions "
            f"needs {math.prod(shape) * each / 1e9:,.1f} GB, "
            f"but {room / 1e9:,.1f} GB are free {where}; {advice}"
        )


def _free_memory(xp: Any) -> int:
    if xp is not np:
        return int(xp.cuda.runtime.memGetInfo()[0] + xp.get_default_memory_pool().free_bytes())
    import psutil

    cgroup = Path("/sys/fs/cgroup")  # a container's limit is here
    limits = [cgroup / "memory.max", cgroup / "memory/memory.limit_in_bytes"]
    texts = [path.read_text().strip() for path in limits if path.exists()]
    return min([int(psutil.virtual_memory().available), *(int(text) for text in texts if text.isdecimal())])


class _Mapping(NamedTuple):
    compute: Callable[[ImageBatch, Placement], Array]
    """A function from a block's pixels to its (*positions, values_each) map."""

    values_each: int
    side: int
    """The most positions along a block."""

    placement: Placement | None
    """Where it runs; None for a transformer of another make, which takes the tiles where they are, on one thread."""


def pixels_of(block: Box, tile: int, stride: int) -> Box:
    """Return the box of the image that a block of the map depends on."""
    return tuple(slice(part.start * stride, (part.stop - 1) * stride + tile) for part in block)


def _sliding_map(
    families: Sequence[Family], block: ImageBatch, tile: int, stride: int, placement: Placement
) -> Array:
    def work(backend: Backend, chunk: Chunk) -> Array:
        maps = [
            family.slide(backend, *chunk.pixels(family.order_only), tile=tile, stride=stride)
            for family in families
        ]
        return side_by_side([values.reshape(*values.shape[: 1 + len(block.size)], -1) for values in maps])

    return run(block, work, placement)[0]


def _map_block(
    features: FeatureSet, tile: int, stride: int, block: ImageBatch, placement: Placement
) -> Array:
    slides = [family.octaves == 1 and family.slides(tile, stride) for family in features.families]
    sliding = tuple(compress(features.families, slides))
    others = tuple(family for family in features.families if family not in sliding)
    parts = [_sliding_map(sliding, block, tile, stride, placement)] if sliding else []
    if others:
        parts.append(FeatureSet(others).compute(tiled(block, tile, stride), placement))
    if len(parts) == 1:
        return parts[0]
    is_slid = np.repeat(slides, [family.count for family in features.families])
    computed_as = np.argsort(~is_slid, kind="stable")
    xp = placement.home_for(block)
    return xp.take(side_by_side(parts), xp.asarray(np.argsort(computed_as)), axis=features.ndim)


def _channel_by_channel(mappings: Sequence[_Mapping]) -> _Mapping:
    def compute(block: ImageBatch, placement: Placement) -> Array:
        maps = [mapping.compute(block.channel(k), placement) for k, mapping in enumerate(mappings)]
        return side_by_side(maps)

    first = mappings[0]
    count = sum(mapping.values_each for mapping in mappings)
    return _Mapping(compute, count, int(first.side / math.sqrt(len(mappings))), first.placement)


def _feature_set(features: Any, batch: ImageBatch) -> FeatureSet:
    chosen = as_feature_set(features).with_ndim(batch.geometry.ndim).with_default_range(batch)
    return chosen if channel_axis_of(features) is None else for_numbered_channels(chosen, batch.channel_count)


def _of_families(features: Any, batch: ImageBatch, tile: int, stride: int, placement: Placement) -> _Mapping:
    ndim = batch.geometry.ndim
    chosen = _feature_set(features, batch)
    placement = placement_of(features, placement)
    if chosen.channels:
        pairs = zip(chosen.by_channel, batch.each_channel(), strict=True)
        each = [_of_families(of_channel, channel, tile, stride, placement) for of_channel, channel in pairs]
        return _channel_by_channel(each)
    if "image" in chosen.ranges:
        chosen = chosen.with_ranges({"image": widened(*extremes(batch))})
    chosen.check_size((tile,) * ndim)
    side = min(int((_BLOCK_VALUES // chosen.count) ** (1 / ndim)), _BLOCK_SIDE[ndim] // stride)
    return _Mapping(partial(_map_block, chosen, tile, stride), chosen.count, side, placement)


def _where_usable(transform: Callable[[Array], Any], inputs: Array, usable: Array, count: int) -> Array:
    """Return (*positions, count): ``transform`` of the inputs at the usable positions, and NaN at the others."""
    values = np.full((*usable.shape, count), np.nan)
    if usable.any():
        values[usable] = np.reshape(to_host(transform(inputs[usable])), (-1, count))
    return values


def _of_pipeline(pipeline: Any, batch: ImageBatch, tile: int, stride: int, placement: Placement) -> _Mapping:
    """Map a pipeline that starts with gputex's features. Later steps see only the positions that have them all."""
    first = _of_families(pipeline[0], batch, tile, stride, placement)
    rest = pipeline[1:]
    shape = (first.values_each,) if pipeline[0].flatten else pipeline[0].feature_shape()
    count = np.size(rest.transform(np.zeros((1, *shape))))

    def compute(block: ImageBatch, placement: Placement) -> Array:
        values = first.compute(block, placement._replace(home=np))
        usable = np.isfinite(values).all(axis=-1)
        return _where_usable(lambda rows: rest.transform(rows.reshape(-1, *shape)), values, usable, count)

    return first._replace(compute=compute, values_each=count)


def _of_foreign_transformer(transformer: Any, batch: ImageBatch, tile: int, stride: int) -> _Mapping:
    """Map any object whose ``transform`` takes a stack. With a mask it gets a masked array, and so on the host."""
    xp = batch.xp if batch.mask is None else np
    size = (tile,) * batch.geometry.ndim
    count = np.size(transformer.transform(xp.zeros((1, *size), batch.data.dtype)))

    def compute(block: ImageBatch, _: Placement) -> Array:
        view = tiled(block if xp is block.xp else block.on(np), tile, stride)
        if view.mask is None:
            values = transformer.transform(view.planes.reshape(-1, *size))
            return as_array(values).reshape(*view.batch_shape, count)
        inside = view.mask != 0
        usable = inside.any(axis=tuple(range(-len(size), 0)))
        return _where_usable(transformer.transform, np.ma.MaskedArray(view.planes, ~inside), usable, count)

    return _Mapping(compute, count, 2 * _BLOCK_SIDE[len(size)] // tile, None)


def _of_columns(
    columns: Sequence[str], features: Any, batch: ImageBatch, tile: int, stride: int, placement: Placement
) -> _Mapping:
    if not is_request(features):
        raise ValueError(
            "columns are for gputex's own features; select them in a step of your pipeline instead"
        )
    needed, places, _ = _feature_set(features, batch).choosing(columns)
    mapping = _of_families(needed, batch, tile, stride, placement_of(features, placement))

    def compute(block: ImageBatch, placement: Placement) -> Array:
        values = mapping.compute(block, placement._replace(home=block.xp))  # so that only these come down
        return array_module(values).take(values, array_module(values).asarray(places), axis=-1)

    return mapping._replace(compute=compute, values_each=len(places))


def _mapping(features: Any, batch: ImageBatch, tile: int, stride: int, placement: Placement) -> _Mapping:
    if is_request(features):
        return _of_families(features, batch, tile, stride, placement)
    if len(getattr(features, "steps", ())) > 1 and isinstance(features[0], OwnTransformer):
        return _of_pipeline(features, batch, tile, stride, placement)
    return _of_foreign_transformer(features, batch, tile, stride)


def _positions_inside(batch: ImageBatch, tile: int, stride: int) -> Box | None:
    """Return the box of the positions whose tiles reach into the mask, or None. A mask on a GPU is not looked at."""
    shape = positions(batch.size, tile, stride)
    if batch.mask is None or batch.xp is not np:
        return whole_box(shape)
    box = bounding_box(batch.mask.any(axis=0) if batch.masks_channels_apart else batch.mask)
    if box is None:
        return None
    reaching = [slice(ceil_div(part.start - tile + 1, stride), ceil_div(part.stop, stride)) for part in box]
    return overlap(reaching, whole_box(shape))


def _fill(out: Array, batch: ImageBatch, mapping: _Mapping, tile: int, stride: int, backend: Backend) -> None:
    ndim = batch.geometry.ndim
    home = array_module(out)
    side = max(mapping.side, 1)
    if (wanted := _positions_inside(batch, tile, stride)) != whole_box(out.shape[:ndim]):
        out[...] = np.nan
        if wanted is None:
            return
        out = out[wanted]
        batch = batch.cropped(pixels_of(wanted, tile, stride))
    placement = Placement(backend.name, 1, home)  # the threads take parts

    def fill_part(part: Box) -> None:
        target = out[part]
        pixels = batch.cropped(pixels_of(part, tile, stride))
        pixels = pixels.on(backend.xp) if mapping.placement and pixels.xp is not backend.xp else pixels
        for block in boxes_of(lengths_of(part), (side,) * ndim):
            block_pixels = pixels.cropped(pixels_of(block, tile, stride))
            values = to_module(home, mapping.compute(block_pixels, placement))
            target[block] = values.reshape(*values.shape[:ndim], *out.shape[ndim:])

    most = side if backend.xp is np else max(side, _UPLOADED_SIDE[ndim] // stride)
    strips = round_up(ceil_div(len(out), most), backend.parallelism())  # as many for each thread
    parts = boxes_of(out.shape[:ndim], (ceil_div(len(out), strips), *(most,) * (ndim - 1)))
    if batch.xp is np and home is np:
        backend.spread_uploads(fill_part, parts)
    else:  # device arrays stay on the caller's stream
        for part in parts:
            fill_part(part)


def map_features(
    batch: ImageBatch,
    features: Any,
    tile: int,
    stride: int,
    placement: Placement,
    out: Array | None = None,
    apart: bool = False,
    columns: Sequence[str] | None = None,
) -> Array:
    """Return the `feature_map` of one checked image. With ``apart``, the channels are the last axis but one."""
    map_shape = check_map(batch.size, tile, stride)
    mapping_of = _mapping if columns is None else partial(_of_columns, columns)
    tile, stride = int(tile), int(stride)
    with on_device_of(out if batch.xp is np else batch.data):
        images = batch.each_channel() if apart else [batch]
        mappings = [mapping_of(features, image, tile, stride, placement) for image in images]
        mapping = _channel_by_channel(mappings) if apart else mappings[0]
        home = placement.home_for(batch)
        shape = (*map_shape, *([len(mappings)] if apart else []), mappings[0].values_each)
        if out is None:
            if 8 * math.prod(shape) > _SMALL_MAP:
                where = "in memory (or pass out=)"
                check_room(batch.size, tile, stride, 8 * mapping.values_each, _free_memory(home), where)
            out = home.empty(shape, np.float64)
        elif out.shape != shape or out.dtype.kind != "f":
            raise ValueError(f"out must hold floats of the shape {shape}, not {out.dtype} of {out.shape}")
        elif array_module(out) is not np and batch.xp is not np and out.device != batch.data.device:
            raise ValueError(f"out is on GPU {out.device.id}, but the image is on GPU {batch.data.device.id}")
        fill = partial(_fill, out, batch, mapping, tile, stride)
        if mapping.placement:
            with_backend(mapping.placement._replace(n_jobs=placement.n_jobs), fill)
        else:
            fill(Backend())
    return out


@documented()
def feature_map(
    image: Any,
    features: Any,
    *,
    tile: int,
    stride: int = 1,
    columns: Sequence[str] | None = None,
    out: Array | None = None,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """The features of the tile at every position of an image.

    Parameters
    ----------
    image : (H, W) or (D, H, W) array
        Of any real or bool dtype.
    features : transformer, name, or a list of them
        Besides gputex's own, any object whose ``transform`` takes a stack of tiles, such as a fitted pipeline.
    tile : int
        The tiles' side.
    stride : int
        The distance from one tile to the next.
    columns : sequence of str, optional
        Only these features, in this order: by their names in a table, or by patterns such as "glcm_*_contrast".
    out : (rows, columns, n) float array, optional
        To fill, such as a memory map or a CuPy array. Without it, a map larger than the free memory is refused.
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (rows, columns, n) float64 array, or (rows, columns, channels, n)
        Position (i, j) holds the features of the tile that starts at (i·stride, j·stride), cut out alone with
        its part of the mask. There is no padding. ``value_range="image"`` means the whole image's range. The map
        of a volume has its slices first, and its tiles are cubes. That of a DataArray is a DataArray, with the
        features' names and the coordinates of the tiles' centres.

    Notes
    -----
    Where tiles overlap by half or more, ranklet and co-occurrence features transform the image
    once and slide their histograms. Only the box that a mask needs is computed.

    Examples
    --------
    >>> image = np.random.default_rng(0).random((40, 50))
    >>> feature_map(image, "glcm", tile=16, stride=8).shape
    (4, 5, 52)
    """
    batch = image_for(features, image, mask, channel_axis, ndim)
    apart = channel_axis is not None
    values = map_features(batch, features, tile, stride, Placement(backend, n_jobs), out, apart, columns)
    if out is not None or not is_data_array(image):
        return values
    names = None
    if is_request(features):
        chosen = _feature_set(features, batch.channel(0) if apart else batch)
        names = chosen.names if columns is None else chosen.choosing(columns)[2]
    return map_like(image, values, names, axes_for(features, channel_axis, ndim)[0], tile, stride)
