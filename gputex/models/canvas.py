"""An image that is to be segmented, and what a user has painted on it."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import Result
from gputex.core.answers import Cause
from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch, has_data, read_mirrored, with_nan
from gputex.core.blocks import Block, boxes_of, ceil_div, lengths_of, moved, starts_of
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.estimators.folds import assign_folds, members_of
from gputex.features.sets import FeatureSet
from gputex.pipeline.inputs.parts import pixel_weight
from gputex.pipeline.inputs.scene import Scene

FLAT_IMAGES_ONLY = f"segment takes flat images; for a slice of a volume, give {argument('slices', True)}"
NO_VOTE = -2
"""The class of a pixel with too little data round it for the features of any tile nearby."""

_WIDEST_GAP = 4
_SAMPLED = 1 << 18
_WINDOW, _WINDOWS = 64, 16
_STRIP_PIXELS = 1 << 22


def read_within(content: Box, read: Callable[[Box], Result]) -> Callable[[Box], Result]:
    """Return a reader whose boxes count from the corner of the ``content``."""
    return lambda box: read(moved(box, starts_of(content)))


@dataclass(frozen=True)
class Canvas:
    """A flat image that is read box by box."""

    shape: tuple[int, ...]
    read_inside: Callable[[Box], ImageBatch]
    pixel_weight: int = 1
    has_bars: bool = False
    """Whether it is only the part of its scene that lies between bars."""

    @staticmethod
    def of(scene: Scene) -> "Canvas":
        content = scene.content
        return Canvas(
            lengths_of(content),
            read_within(content, scene.read_inside),
            pixel_weight(scene.source),
            content != scene.whole,
        )

    def read(self, box: Box) -> ImageBatch:
        """Read a box that may reach beyond the edges, where the image is mirrored."""
        return read_mirrored(self.read_inside, self.shape, box)

    @cached_property
    def windows(self) -> np.ndarray:
        """(n, rows, columns): the brightness of a small image, or of windows all over a large one; NaN without data."""
        (tops, height), (lefts, width) = (
            (np.linspace(0, length - _WINDOW, _WINDOWS).astype(int).tolist(), _WINDOW)
            if length > _WINDOW * _WINDOWS
            else ([0], length)
            for length in self.shape
        )
        bands = (self.read_inside((slice(top, top + height), slice(0, self.shape[1]))) for top in tops)
        return np.array(
            [with_nan(band.cropped(np.s_[:, left : left + width])) for band in bands for left in lefts]
        )

    @cached_property
    def sample(self) -> np.ndarray:
        """(channels, n): the values of all pixels that have data, or of a fixed choice of them."""
        random = np.random.default_rng(0)
        height, width = self.shape
        parts = []
        for strip in boxes_of(self.shape, (ceil_div(_STRIP_PIXELS, width * self.pixel_weight), width)):
            image = self.read_inside(strip)
            places = np.flatnonzero(has_data(image))
            if len(places) > (share := ceil_div(_SAMPLED * image.size[0], height)):
                places = places[random.integers(len(places), size=share)]
            parts.append(image.channel_planes[:, places // width, places % width].astype(np.float64))
        return np.concatenate(parts, axis=1)


def too_little_data(features: FeatureSet, where: str = "anywhere") -> InputError:
    side = features.smallest_side
    return InputError(
        f"these features need {side}×{side} pixels with data in every channel, and there are none {where}; "
        f"leave out empty channels, or give {argument('features', repr('glcm'))}, which need less"
    )


def patched(image: ImageBatch) -> ImageBatch:
    """Fill specks and thin lines without data from the nearest pixels, or they would spoil every tile they touch."""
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
        """Return the pixels that the tiles of some cells cover."""
        before = (self.tile - self.stride) // 2
        return tuple(
            slice(part.start * self.stride - before, (part.stop - 1) * self.stride - before + self.tile)
            for part in cells.grown(0)
        )

    def centres(self, pixels: ImageBatch) -> ImageBatch:
        """Return the central pixel of each cell, out of `pixels_of`."""
        first = self.tile // 2
        return pixels.cropped(
            tuple(slice(first, length - self.tile + first + 1, self.stride) for length in pixels.size)
        )


class Labelled(NamedTuple):
    """What a model makes of a block of an image."""

    classes: Array
    """The index of each pixel's class; -1 where it has no data, and -2 where there is too little round it."""

    causes: Counter[Cause]
    """What a guard makes of some places that are spread over it."""

    confidence: np.ndarray
    """The probability of each pixel's class."""

    probabilities: np.ndarray | None = None
    """(classes, rows, columns), if they were asked for."""


class Labeller(Protocol):
    """All that a worker needs, besides its pixels, to label a block of one image."""

    @property
    def side(self) -> int:
        """The side of the blocks."""

    def needed_by(self, block: Box) -> Box:
        """Return the pixels on which the labels of a block depend."""

    def __call__(
        self, block: Box, pixels: ImageBatch, placement: Placement, with_probabilities: bool = False
    ) -> Labelled: ...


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
            f"{option} has over {MOST_CLASSES} values; paint each class with one, on a background of 0 and not on a "
            f"copy of the picture. If each object has its own, {argument('mask_threshold', 1)} makes one class of them"
        )


def folds_of_paint(classes: np.ndarray, patches: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Divide painted pixels into three folds of whole patches. A class with fewer patches is cut into thirds."""
    units = np.unique(patches, return_inverse=True)[1] * 3
    for members in members_of(classes):
        if len(np.unique(units[members])) < 3:
            along = places[members, np.ptp(places[members], axis=0).argmax()]
            units[members] += along.argsort(kind="stable").argsort() * 3 // len(members)
    return np.asarray(assign_folds(units, 3, 0, classes))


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
    """Return the values; or if they are colours, these as #rrggbb."""
    are_colours = 1 << 16 <= values.max() <= 1 << 24 and values.min() >= 0
    return np.array(list(map(colour_name, values))) if are_colours else values
