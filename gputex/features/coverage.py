"""How many of a sample's pixels count, and how many of those lie outside the features' intensity range."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gputex.core.arrays import Array, as_float64, to_host
from gputex.core.batch import ImageBatch
from gputex.core.blocks import ceil_div

from .common.crops.array import whole_crops
from .common.sliding.array import positions
from .sets import FeatureSet

COVERAGE = np.dtype([("valid", np.int64), ("outside", np.int64), ("sliver", bool), ("other_origin", bool)])


def _valid_and_outside(batch: ImageBatch, features: FeatureSet) -> tuple[Array | None, Array | None]:
    """Booleans for each pixel; None where all are valid, or none can be outside."""
    dtype, valid = batch.data.dtype, None if batch.mask is None else batch.mask != 0
    if dtype.kind == "f":
        valid = batch.planes == batch.planes if valid is None else valid & (batch.planes == batch.planes)
    low, high = next((span for span in features.ranges if isinstance(span, tuple)), (-np.inf, np.inf))
    if math.isinf(low) or (dtype == np.uint8 and low <= 0 and high >= 255):
        return valid, None
    planes = batch.planes if batch.xp is np else as_float64(batch.planes)
    outside = (planes < np.float64(low)) | (planes > np.float64(high))
    return valid, outside if valid is None else outside & valid


@lru_cache(maxsize=256)
def _all_valid(area: int) -> np.ndarray:
    return np.array([(area, 0, False, False)], COVERAGE)


def _counted(
    batch: ImageBatch, features: FeatureSet, samples: int, area: int, count: Callable[[Array], Array]
) -> Array:
    """``count`` gives each sample's number of true pixels. Of several channels, the worst counts."""
    found = _all_valid(area).repeat(samples)
    is_within_range = (
        features.spans_all_bytes if batch.data.dtype == np.uint8 else not features.has_fixed_range
    )
    if batch.data.dtype.kind != "f" and is_within_range and not batch.masks_channels_apart:
        if batch.mask is not None:
            found["valid"] = to_host(count(batch.mask != 0)).ravel()
        return found
    for channel, of_channel in zip(batch.each_channel(), features.by_channel, strict=True):
        valid, outside = _valid_and_outside(channel, of_channel)
        if valid is not None:
            found["valid"] = np.minimum(found["valid"], to_host(count(valid)).ravel())
        if outside is not None:
            found["outside"] = np.maximum(found["outside"], to_host(count(outside)).ravel())
    return found


def coverage_of(batch: ImageBatch, features: FeatureSet) -> Array:
    """(images,) `COVERAGE` on the host."""
    size = batch.size

    def count(pixels: Array) -> Array:
        return pixels.sum(axis=tuple(range(-len(size), 0)))

    return _counted(batch, features, math.prod(batch.batch_shape), math.prod(size), count)


def _tile_sums(pixels: Array, tile: int, stride: int) -> Array:
    for _ in range(pixels.ndim):
        up_to = np.insert(np.cumsum(pixels, axis=0, dtype=np.int64), 0, 0, axis=0)
        pixels = np.moveaxis(up_to[tile::stride] - up_to[:-tile:stride], 0, -1)
    return pixels


def coverage_of_tiles(image: ImageBatch, features: FeatureSet, tile: int, stride: int) -> Array:
    """(positions,) `COVERAGE` for the map of one image on the host."""
    tiles = math.prod(positions(image.size, tile, stride))
    return _counted(
        image, features, tiles, tile ** len(image.size), lambda pixels: _tile_sums(pixels, tile, stride)
    )


def sliver_width(tile: int) -> int:
    return min(ceil_div(tile, 2), 16)


def is_sliver(tile: ImageBatch) -> bool:
    """Whether what the mask leaves of one tile on the host is nowhere wide enough to show a texture."""
    inside = None if tile.mask is None else np.all(tile.channel_masks, axis=0, keepdims=True)
    return not (inside is None or inside.all() or whole_crops(inside, sliver_width(tile.size[0])).any())


def mostly_outside(coverage: Array) -> Array:
    return 2 * coverage["outside"] > coverage["valid"]
