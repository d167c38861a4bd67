"""Surveying an image to learn its textures: the features of its cells, or of patches of them, and of its scribbles."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Box, has_data
from gputex.core.blocks import Block, boxes_of, ceil_div
from gputex.core.messages import argument
from gputex.features.batching import compute_each
from gputex.features.maps import map_features
from gputex.features.sets import FeatureSet
from gputex.models.canvas import Canvas, Cells, check_classes, check_not_too_many, counts_of, patched

_MOST_CELLS = 6400
_MOST_VALUES = 1 << 24
_MOST_OF_A_CLASS = 150
_MOST_IN_ALL = 1500
_PIXELS_AT_ONCE = 1 << 23
_PATCH = 12
"""A patch has this many cells along each side."""

_MOST_TRIED = 2048
"""About this many patches at most are looked at to find enough with data."""


class CellFeatures(NamedTuple):
    cells: Cells
    patches: list[Block]
    usable: np.ndarray
    """This (patches, rows, columns) mask marks the cells that have data, and enough of it for all features."""

    features: np.ndarray
    """There is a row for each usable cell."""

    def places(self) -> Array:
        """Return the (usable cells, 2) pixels at the corners of the usable cells."""
        patch, rows, columns = np.nonzero(self.usable)
        return (np.array(self.patches)[patch, :2] + np.column_stack([rows, columns])) * self.cells.stride

    def numbers_at(self, points: np.ndarray) -> np.ndarray:
        """Return for each of (n, 2) pixels the number of its cell among the usable ones, or -1 if it has none."""
        stride = self.cells.stride
        numbers = {(y, x): k for k, (y, x) in enumerate((self.places() // stride).tolist())}
        return np.array([numbers.get((y, x), -1) for y, x in (points // stride).tolist()], int)


def _patches(canvas: Canvas, cells: Cells, most: int, wanted: np.ndarray) -> list[Block]:
    """Return all of a small image, or patches spread over the parts that have data and round the ``wanted`` pixels."""
    rows, columns = cells.covering(canvas.shape)
    if rows * columns <= most:
        return [Block(0, 0, rows, columns)]
    height, width = min(rows, _PATCH), min(columns, _PATCH)

    def at(top: int, left: int) -> Block:
        top, left = min(max(top, 0), rows - height), min(max(left, 0), columns - width)
        return Block(top, left, top + height, left + width)

    def shows_data(patch: Block) -> bool:
        return bool(has_data(cells.centres(canvas.read(cells.pixels_of(patch)))).any())

    count = ceil_div(most, height * width)
    chosen = []
    for tried in (count, 6 * count, _MOST_TRIED):
        down = min(max(round(math.sqrt(tried * rows / columns)), 1), tried, ceil_div(rows, height))
        tops = np.linspace(0, rows - height, down)
        lefts = np.linspace(0, columns - width, min(ceil_div(tried, down), ceil_div(columns, width)))
        chosen = list(filter(shows_data, (at(round(top), round(left)) for top, left in product(tops, lefts))))
        if 2 * len(chosen) >= count:
            break
    if len(chosen) > 1.5 * count:
        chosen = [chosen[k] for k in np.sort(np.random.default_rng(0).permutation(len(chosen))[:count])]
    around = [at(y - height // 2, x - width // 2) for y, x in (wanted[:count] // cells.stride).tolist()]
    return list(dict.fromkeys([*chosen, *around])) or [at(0, 0)]


def describe_cells(
    canvases: Sequence[Canvas], features: FeatureSet, tile: int, wanted: np.ndarray, placement: Placement
) -> CellFeatures:
    """Describe cells all over some images, whose patches are numbered as if the images lay one below another."""
    cells = Cells(tile)
    most = min(_MOST_CELLS * min(len(canvases), 2), _MOST_VALUES // features.count)
    usable = []
    found = []
    patches = []
    top = 0
    for canvas in canvases:
        for patch in _patches(canvas, cells, most // len(canvases), wanted):
            pixels = patched(canvas.read(cells.pixels_of(patch)))
            values = map_features(pixels, features, tile, cells.stride, placement)
            usable.append(has_data(cells.centres(pixels)) & np.isfinite(values).all(axis=2))
            found.append(values[usable[-1]])
            patches.append(patch._replace(top=top + patch.top, bottom=top + patch.bottom))
        top += cells.covering(canvas.shape)[0]
    padded = np.zeros((len(usable), *np.max([part.shape for part in usable], axis=0)), bool)
    for k, part in enumerate(usable):
        padded[k, : part.shape[0], : part.shape[1]] = part
    return CellFeatures(cells, patches, padded, np.concatenate(found))


class Scribbles(NamedTuple):
    values: np.ndarray
    """Each class has this value in the mask. They are sorted."""

    points: np.ndarray
    """These are the (n, 2) rows and columns of painted pixels."""

    classes: np.ndarray
    """Each point has an index into ``values``."""


def _drawn_first(lots: np.ndarray, values: np.ndarray, most: int) -> np.ndarray:
    """Return the indices of the ``most`` pixels of each value that have the lowest lots."""
    order = np.lexsort((lots, values))
    return order[np.arange(len(order)) - np.searchsorted(values[order], values[order]) < most]


def find_scribbles(canvas: Canvas, read: Callable[[Box], np.ndarray]) -> Scribbles:
    """Return a fair sample of the painted pixels that have data."""
    random = np.random.default_rng(0)
    painted = Counter[int]()
    option = argument("scribbles")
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
    canvas: Canvas, points: np.ndarray, features: FeatureSet, tiles: Sequence[int], placement: Placement
) -> list[np.ndarray]:
    """Return for each tile size the (points, features) of the whole tiles that are centred on the points."""
    largest = max(tiles)
    step = ceil_div(_PIXELS_AT_ONCE, largest**2 * canvas.pixel_weight)

    def of_some(corners: Array) -> Iterator[Array]:
        boxes = (np.s_[y : y + largest, x : x + largest] for y, x in corners.tolist())
        around = [patched(canvas.read(box)) for box in boxes]
        for tile in tiles:
            middle = slice(start := largest // 2 - tile // 2, start + tile)
            yield compute_each(features, [image.cropped((middle, middle)) for image in around], placement)

    starts = range(0, len(points), step)
    parts = [list(of_some(points[start : start + step] - largest // 2)) for start in starts]
    return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
