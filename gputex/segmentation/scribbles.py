"""Some pixels of each class that a user has painted."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import boxes_of, ceil_div
from gputex.core.messages import argument
from gputex.features.batching import compute_each
from gputex.features.sets import FeatureSet

from .canvas import Canvas, has_data, patched
from .paint import check_classes, check_not_too_many, counts_of

_MOST_OF_A_CLASS, _MOST_IN_ALL = 150, 1500
_PIXELS_AT_ONCE = 1 << 23


class Scribbles(NamedTuple):
    values: Array
    """Each class's in the mask, in order."""

    points: Array
    """(n, 2) rows and columns."""

    classes: Array
    """(n,) indices into ``values``."""


def _drawn_first(lots: Array, values: Array, most: int) -> Array:
    """The indices of the pixels with the lowest lots of each value."""
    order = np.lexsort((lots, values))
    return order[np.arange(len(order)) - np.searchsorted(values[order], values[order]) < most]


def find_scribbles(canvas: Canvas, read: Callable[[Box], Array]) -> Scribbles:
    """A fair sample of the painted pixels that have data."""
    random, painted, option = np.random.default_rng(0), Counter[int](), argument("scribbles")
    points, values, lots = np.empty((0, 2), np.int64), np.empty(0, np.int64), np.empty(0)
    rows_at_once = ceil_div(_PIXELS_AT_ONCE // 4, canvas.shape[1] * canvas.pixel_weight)
    for strip in boxes_of(canvas.shape, (rows_at_once, canvas.shape[1])):
        paint = read(strip)
        if not paint.any():
            continue
        painted += counts_of(paint[paint != 0])
        check_not_too_many(painted, option)
        rows, columns = np.nonzero((paint != 0) & has_data(canvas.read_inside(strip)))
        points = np.concatenate([points, np.column_stack([rows + strip[0].start, columns])])
        values = np.concatenate([values, paint[rows, columns].astype(np.int64)])
        lots = np.concatenate([lots, random.random(len(rows))])
        kept = _drawn_first(lots, values, _MOST_OF_A_CLASS)
        points, values, lots = points[kept], values[kept], lots[kept]
    check_classes(painted, values.tolist(), option)
    kept = _drawn_first(lots, values, max(_MOST_IN_ALL // len(painted), 20))
    names, classes = np.unique(values[kept], return_inverse=True)
    return Scribbles(names, points[kept], classes)


def features_at(
    canvas: Canvas, points: Array, features: FeatureSet, tiles: Sequence[int], placement: Placement
) -> list[Array]:
    """For each size, (points, features) of the whole tiles that are centred on the points."""
    largest = max(tiles)
    step = ceil_div(_PIXELS_AT_ONCE, largest**2 * canvas.pixel_weight)

    def of_some(corners: Array) -> Iterator[Array]:
        around: list[ImageBatch] = [
            patched(canvas.read(np.s_[y : y + largest, x : x + largest])) for y, x in corners.tolist()
        ]
        for tile in tiles:
            middle = slice(start := largest // 2 - tile // 2, start + tile)
            yield compute_each(features, [image.cropped((middle, middle)) for image in around], placement)

    parts = [
        list(of_some(points[start : start + step] - largest // 2)) for start in range(0, len(points), step)
    ]
    return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
