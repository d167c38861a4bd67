"""Where in its file a sample lies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array


class Place(NamedTuple):
    """Its fields are columns of result tables."""

    page: int = 0
    object: int = 0
    """The mask's value; 0 without masks."""

    row: int = 0
    col: int = 0
    """The first pixel of the tile, of the box, or of the object's bounding box."""

    height: int = 0
    width: int = 0
    """Of a box of a label table; 0 for any other sample."""

    @property
    def box(self) -> tuple[slice, slice]:
        return slice(self.row, self.row + self.height), slice(self.col, self.col + self.width)


PLACE_COLUMNS = Place._fields[:4]
"""Those of every table."""

BOX_COLUMNS = Place._fields[2:]


def as_columns(places: Sequence[Place]) -> Array:
    """A structured array with a field for each column."""
    return np.array(places, [(name, np.int64) for name in Place._fields])


def are_boxes(places: Array) -> bool:
    """A job's samples are all boxes, or none is."""
    return bool(places["height"][:1].any())
