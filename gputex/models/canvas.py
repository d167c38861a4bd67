"""An image that is to be segmented, and what a user has painted on it."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from gputex.core.answers import Cause
from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch, read_mirrored, with_nan
from gputex.core.blocks import Block, ceil_div
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.sets import FeatureSet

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


MOST_CLASSES = 255
NO_CLASS = -(1 << 62)
"""In paint of which 0 is a class, the value of the pixels that the mask has no data for."""

Paint: TypeAlias = Callable[[Box], Array]
"""Gives the whole numbers that are painted in a box."""

Example: TypeAlias = Callable[[], AbstractContextManager[tuple[Canvas, Paint]]]
"""Opens an image with its paint. It may be called again, so that no image need be held."""


def counts_of(values: Array) -> Counter[int]:
    if values.dtype == np.uint8:
        return Counter(
            {value: count for value, count in enumerate(np.bincount(values.ravel()).tolist()) if count}
        )
    found, counts = np.unique(values, return_counts=True)
    return Counter(dict(zip(map(int, found.tolist()), counts.tolist(), strict=True)))


def check_not_too_many(values: Iterable[int], option: str) -> None:
    if len(set(values)) > MOST_CLASSES:
        raise InputError(
            f"{option} has over {MOST_CLASSES} values; paint each class with one, on a background of 0"
        )


def check_classes(painted: Counter[int], with_data: Iterable[int], option: str) -> None:
    if len(painted) < 2:
        what = f"only one class, {min(painted)}" if painted else "nothing painted"
        raise InputError(
            f"{option} has {what}; paint two classes or more, each with a value or colour of its own"
        )
    if lost := set(painted) - set(with_data):
        raise InputError(f"the {option} of class {min(lost)} lie only where the image has no data")


def colour_name(value: int) -> str:
    return f"#{value % (1 << 24):06x}"


def class_names(values: Array) -> Array:
    """The values; or if they are colours, these as #rrggbb."""
    are_colours = 1 << 16 <= values.max() <= 1 << 24 and values.min() >= 0
    return np.array(list(map(colour_name, values))) if are_colours else values
