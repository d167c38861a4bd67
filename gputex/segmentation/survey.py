"""The features of enough of an image to learn its textures from: all of a small one, and patches of a large one."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.blocks import Block, ceil_div
from gputex.features.maps import map_features
from gputex.features.sets import FeatureSet

from .canvas import Canvas, Cells, has_data, patched

_MOST_CELLS, _MOST_VALUES = 6400, 1 << 24
_PATCH = 12
"""Cells along a patch."""

_MOST_TRIED = 2048
"""Patches that are looked at to find enough with data."""


class CellFeatures(NamedTuple):
    cells: Cells
    patches: list[Block]
    """Of one size."""

    usable: Array
    """(patches, rows, columns): the cells that have data, and enough of it for all features."""

    features: Array
    """(usable cells, features)."""

    def places(self) -> Array:
        """(usable cells, 2): the pixel at the corner of each."""
        patch, rows, columns = np.nonzero(self.usable)
        return (np.array(self.patches)[patch, :2] + np.column_stack([rows, columns])) * self.cells.stride

    def numbers_at(self, points: Array) -> Array:
        """For each of (n, 2) pixels, the number of its cell among the usable ones; -1 if it has none."""
        stride = self.cells.stride
        numbers = {(y, x): k for k, (y, x) in enumerate((self.places() // stride).tolist())}
        return np.array([numbers.get((y, x), -1) for y, x in (points // stride).tolist()], int)


def _patches(canvas: Canvas, cells: Cells, most: int, wanted: Array) -> list[Block]:
    """Spread over the parts that have data, and round the ``wanted`` pixels."""
    rows, columns = cells.covering(canvas.shape)
    if rows * columns <= most:
        return [Block(0, 0, rows, columns)]
    height, width = min(rows, _PATCH), min(columns, _PATCH)

    def at(top: int, left: int) -> Block:
        top, left = min(max(top, 0), rows - height), min(max(left, 0), columns - width)
        return Block(top, left, top + height, left + width)

    def shows_data(patch: Block) -> bool:
        return bool(has_data(cells.centres(canvas.read(cells.pixels_of(patch)))).any())

    count, chosen = ceil_div(most, height * width), []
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
    canvas: Canvas, features: FeatureSet, tile: int, wanted: Array, placement: Placement
) -> CellFeatures:
    cells, usable, found = Cells(tile), [], []
    patches = _patches(canvas, cells, min(_MOST_CELLS, _MOST_VALUES // features.count), wanted)
    for patch in patches:
        pixels = patched(canvas.read(cells.pixels_of(patch)))
        values = map_features(pixels, features, tile, cells.stride, placement)
        usable.append(has_data(cells.centres(pixels)) & np.isfinite(values).all(axis=2))
        found.append(values[usable[-1]])
    return CellFeatures(cells, patches, np.array(usable), np.concatenate(found))
