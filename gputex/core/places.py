"""Where in its file a sample lies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array


class Place(NamedTuple):
    """Its fields are columns of every result table."""

    page: int = 0
    object: int = 0
    """The mask's value; 0 without masks."""

    row: int = 0
    col: int = 0
    """The first pixel of the tile, or of the object's bounding box."""


PLACE_COLUMNS = Place._fields


def as_columns(places: Sequence[Place]) -> Array:
    """A structured array with a field for each column."""
    return np.array(places, [(name, np.int64) for name in PLACE_COLUMNS])
