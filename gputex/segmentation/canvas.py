"""An image that is mirrored beyond its edges, so that a whole tile is centred on every pixel."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch, read_mirrored, with_nan
from gputex.core.blocks import Block, ceil_div
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.sets import FeatureSet
from gputex.models.causes import Cause

_WIDEST_GAP = 4


class Canvas(NamedTuple):
    shape: tuple[int, ...]
    read_inside: Callable[[Box], ImageBatch]
    pixel_weight: int = 1

    def read(self, box: Box) -> ImageBatch:
        return read_mirrored(self.read_inside, self.shape, box)


def has_data(image: ImageBatch) -> Array:
    """In every channel."""
    if image.mask is None and image.data.dtype.kind != "f":
        return np.ones(image.size, bool)
    return ~np.isnan(with_nan(image))


def too_little_data(features: FeatureSet, where: str = "anywhere") -> InputError:
    side = features.smallest_side
    return InputError(
        f"these features need {side}×{side} pixels with data in every channel, and there are none {where}; "
        f"leave out empty channels, or give {argument('features', repr('glcm'))}, which need less"
    )


def patched(image: ImageBatch) -> ImageBatch:
    """Specks and thin lines without data take the nearest pixel's values, or they would spoil every tile they touch."""
    from scipy import ndimage

    valid = has_data(image)
    if valid.all() or not valid.any():
        return image
    closed = ndimage.minimum_filter(ndimage.maximum_filter(valid, _WIDEST_GAP + 1), _WIDEST_GAP + 1)
    rows, columns = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return replace(image, data=image.data[:, rows, columns], mask=closed)


class Cells(NamedTuple):
    """The image in squares of ``stride`` pixels, each at the centre of its own tile."""

    tile: int

    @property
    def stride(self) -> int:
        return max(min(8, self.tile // 3), self.tile // 8, 1)

    def covering(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return ceil_div(shape[0], self.stride), ceil_div(shape[1], self.stride)

    def pixels_of(self, cells: Block) -> Box:
        """Those of their tiles."""
        before = (self.tile - self.stride) // 2
        return tuple(
            slice(part.start * self.stride - before, (part.stop - 1) * self.stride - before + self.tile)
            for part in cells.grown(0)
        )

    def centres(self, pixels: ImageBatch) -> ImageBatch:
        """One pixel for each cell, out of `pixels_of`."""
        first = self.tile // 2
        return pixels.cropped(
            tuple(slice(first, length - self.tile + first + 1, self.stride) for length in pixels.size)
        )


class Labelled(NamedTuple):
    """A block of an image."""

    classes: Array
    """The index of each pixel's; -1 where it has no data, and -2 where there is too little round it."""

    causes: Counter[Cause]
    """What a guard makes of some places that are spread over it."""
