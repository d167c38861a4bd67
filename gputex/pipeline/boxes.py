"""The boxes of a label table as samples."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import argument
from gputex.core.places import Place
from gputex.io.images.source import ImageError

from .rows import Rows


class Boxes(NamedTuple):
    """Those of one file."""

    places: tuple[Place, ...]
    names_pages: bool
    """Whether the table has a column of pages."""

    def by_page(self) -> dict[int, list[Place]]:
        found = defaultdict(list)
        for place in self.places:
            found[place.page].append(place)
        return found

    def check_pages(self, count: int) -> None:
        if count > 1 and not self.names_pages:
            raise ImageError(
                f"it has several pages; give the table of {argument('labels')} a column 'page', from 0"
            )
        if lacking := [place.page for place in self.places if not 0 <= place.page < count]:
            raise ImageError(f"a box lies on page {lacking[0]}, but its pages are 0 to {count - 1}")


def check_box_fits(place: Place, shape: tuple[int, ...]) -> None:
    if place.row + place.height > shape[0] or place.col + place.width > shape[1]:
        raise ImageError(
            f"the box at row {place.row}, col {place.col}, of height {place.height} and width {place.width}, leaves "
            f"the image, of height {shape[0]} and width {shape[1]}; row and col are its top left pixel, counted from 0"
        )


def overlapping(rows: Rows, pictures: Array) -> Array:
    """(n,): a number that is shared by boxes that overlap, directly or through others, on one of the ``pictures``."""
    numbers, places = np.arange(len(rows)), rows.places
    top, left = places["row"], places["col"]
    bottom, right = top + places["height"], left + places["width"]
    for picture in np.unique(pictures):
        own = np.flatnonzero(pictures == picture)
        for k in own:
            meets = (
                (top[own] < bottom[k])
                & (top[k] < bottom[own])
                & (left[own] < right[k])
                & (left[k] < right[own])
            )
            numbers[own[np.isin(numbers[own], numbers[own[meets]])]] = numbers[k]
    return numbers
