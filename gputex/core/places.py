"""Where in its file a sample lies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .batch import Box


class Place(NamedTuple):
    """The place of a sample in its file. The fields are columns of result tables."""

    page: int = 0
    object: int = 0
    """The mask's value; 0 without masks."""

    row: int = 0
    col: int = 0
    """The first pixel of the tile, of the box, or of the object's bounding box."""

    height: int = 0
    width: int = 0
    """The size of a box from a label table; 0 for any other sample."""

    slice: int = -1
    """In a volume, the slice of the first voxel; -1 in a flat image."""

    mask: int = 0
    """A number for the mask that a label table names, since it may name several for one file. It is no column."""

    @property
    def box(self) -> Box:
        return np.s_[self.row : self.row + self.height, self.col : self.col + self.width]

    @property
    def corner(self) -> tuple[int, ...]:
        return (self.row, self.col) if self.slice < 0 else (self.slice, self.row, self.col)

    @classmethod
    def at(cls, page: int, number: int, corner: Sequence[int], mask: int = 0) -> "Place":
        first_slice = corner[0] if len(corner) == 3 else -1
        return cls(page, number, corner[-2], corner[-1], slice=first_slice, mask=mask)


PLACE_COLUMNS = ("page", "object", "row", "col")
"""The columns of a `Place` that every table has."""

BOX_COLUMNS = ("row", "col", "height", "width")
VOLUME_COLUMNS = ("page", "object", "slice", "row", "col")


def place_columns(boxes: bool, volumes: bool) -> tuple[str, ...]:
    return VOLUME_COLUMNS if volumes else (*PLACE_COLUMNS[:2], *BOX_COLUMNS) if boxes else PLACE_COLUMNS


def as_columns(places: Sequence[Place]) -> np.ndarray:
    """Return the places as a structured array, with a field for each of `Place`'s."""
    return np.array(places, [(name, np.int64) for name in Place._fields])


def are_boxes(places: np.ndarray) -> bool:
    """Return whether the samples are boxes. The first tells, since in a job all are or none is."""
    return bool(places["height"][:1].any())


def are_in_volumes(places: np.ndarray) -> bool:
    return bool((places["slice"][:1] >= 0).any())
