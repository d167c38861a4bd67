"""What a guard asks of a sample: how many of its pixels count, how many lie out of range, and whether it is blank."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.backends.backend import resident
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, array_module, as_float64, to_host
from gputex.core.batch import ImageBatch, unit_geometry
from gputex.core.blocks import ceil_div

from .common.array import whole_crops
from .common.sliding.array import positions
from .sets import FeatureSet

COVERAGE_DTYPE = np.dtype(
    [("valid", np.int64), ("outside", np.int64), ("sliver", bool), ("other_origin", bool)]
)


def _valid_and_outside(batch: ImageBatch, features: FeatureSet) -> tuple[Array | None, Array | None]:
    """Return masks of the valid and of the out-of-range pixels; None if all are valid, or none can be outside."""
    dtype = batch.data.dtype
    valid = None if batch.mask is None else batch.mask != 0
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
    return np.array([(area, 0, False, False)], COVERAGE_DTYPE)


def _counted(
    batch: ImageBatch, features: FeatureSet, samples: int, area: int, count: Callable[[Array], Array]
) -> np.ndarray:
    """Return each sample's coverage, that of its worst channel. ``count`` gives each one's number of true pixels."""
    found = _all_valid(area).repeat(samples)
    dtype = batch.data.dtype
    is_within_range = features.spans_all_bytes if dtype == np.uint8 else not features.has_fixed_range
    if dtype.kind != "f" and is_within_range and not batch.masks_channels_apart:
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


def coverage_of(batch: ImageBatch, features: FeatureSet) -> np.ndarray:
    """Return the `COVERAGE_DTYPE` of each image of a batch, as a vector on the host."""
    size = batch.size

    def count(pixels: Array) -> Array:
        return pixels.sum(axis=tuple(range(-len(size), 0)))

    return _counted(batch, features, math.prod(batch.batch_shape), math.prod(size), count)


def _tile_sums(pixels: np.ndarray, tile: int, stride: int) -> np.ndarray:
    for _ in range(pixels.ndim):
        up_to = np.insert(np.cumsum(pixels, axis=0, dtype=np.int64), 0, 0, axis=0)
        pixels = np.moveaxis(up_to[tile::stride] - up_to[:-tile:stride], 0, -1)
    return pixels


def coverage_of_tiles(image: ImageBatch, features: FeatureSet, tile: int, stride: int) -> np.ndarray:
    """Return the `COVERAGE_DTYPE` of each tile of the map of one image on the host, as a vector."""
    tiles = math.prod(positions(image.size, tile, stride))
    area = tile ** len(image.size)
    return _counted(image, features, tiles, area, lambda pixels: _tile_sums(pixels, tile, stride))


def sliver_width(tile: int) -> int:
    return min(ceil_div(tile, 2), 16)


def is_sliver(tile: ImageBatch) -> bool:
    """Return whether what the mask leaves of one tile on the host is nowhere wide enough to show a texture."""
    inside = None if tile.mask is None else np.all(tile.channel_masks, axis=0, keepdims=True)
    return not (inside is None or inside.all() or whole_crops(inside, sliver_width(tile.size[0])).any())


def mostly_outside(coverage: Array) -> Array:
    return 2 * coverage["outside"] > coverage["valid"]


class Blank(NamedTuple):
    """The features that all images of one value share, whichever it is."""

    columns: np.ndarray
    values: np.ndarray

    def matches(self, X: Array) -> Array:
        """Return a mask of the rows that have these values. Without columns, no row has."""
        xp = array_module(X)
        found = xp.zeros(len(X), bool)
        if len(self.columns):
            slack = 1e-9 if X.dtype == np.float64 else 1e-7 * (1 + np.abs(self.values).max())
            rows: Array = slice(None)
            if xp is np:  # a few columns rule out nearly every row
                rows = np.abs(X[:, self.columns[:16]] - self.values[:16]).max(axis=1) < slack
            picked = xp.take(X[rows], resident(xp, self.columns), axis=1)
            found[rows] = xp.abs(picked - resident(xp, self.values)).max(axis=1) < slack
        return found


NOTHING_BLANK = Blank(np.empty(0, np.int64), np.empty(0))


def blank_for(features: FeatureSet) -> Blank:
    if features.undefined_when_flat:  # a blank sample then has NaN, and gets no answer anyway
        return NOTHING_BLANK
    full_size = features.at_full_size.with_range((0, 255))
    side = max(2, full_size.smallest_side)
    shape = (len(features.by_channel), *(side,) * features.ndim)
    # The two differ in their spacing too, so that no feature of a sample's size counts.
    geometry = unit_geometry(features.ndim)
    images = (ImageBatch(np.full(shape, grey, np.uint8), None, geometry.scaled(grey)) for grey in (40, 200))
    dark, light = (full_size.compute(image, Placement("numpy", 1)) for image in images)
    shared = np.abs(dark - light) < 1e-12
    return Blank(features.columns_of([1] * len(features.families))[shared], dark[shared])
