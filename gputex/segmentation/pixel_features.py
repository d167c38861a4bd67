"""What surrounds each pixel, at scales from under one pixel to about eighty. No rotation changes these features.

Each is computed on the image halved as often as its scale allows, and is enlarged only when it is used.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div, lengths_of, moved, round_up, starts_of
from gputex.features.ordinal.array import FILTERS

from .filters.primitives import enlarged, filtered

COARSEST = 6
"""The image is halved up to so many times."""

_FINEST, _USUAL = (taps.astype(np.float32) / 1024 for taps in FILTERS[:2])
_HALVING = np.array([1, 3, 3, 1], np.float32) / 8
_SCALES = [
    (0, _FINEST, (1, 3)),
    (0, _USUAL, (2, 4)),
    (1, _USUAL, (3, 4)),
    (2, _USUAL, (4, 5)),
    *((level, _USUAL, ()) for level in range(3, COARSEST + 1)),
]
"""Each one's level and filters, and the levels at which its sizes are pooled."""

_MOST_TEXTURED = 3
"""Of more channels, only the mean's texture is taken."""


class Planes(NamedTuple):
    """Some features of a part of an image that has been halved ``level`` times."""

    level: int
    values: Array
    """(n, rows, columns) float32."""

    corner: tuple[int, ...] = (0, 0)
    """Where they start, in the pixels of the whole image. It is a multiple of 2 ** level."""

    def cropped(self, box: Box) -> "Planes":
        """To the cells that a box of the whole image meets."""
        inner = moved(box, [-start for start in self.corner])
        cells = [
            slice(max(part.start >> self.level, 0), ceil_div(part.stop, 1 << self.level)) for part in inner
        ]
        corner = tuple(
            start + (part.start << self.level) for start, part in zip(self.corner, cells, strict=True)
        )
        return Planes(self.level, self.values[(slice(None), *cells)], corner)


def grown(box: Box, level: int, cells: int = 7) -> Box:
    """By so many cells of a level, to whole ones. Seven hold all that a feature at that level depends on."""
    size = 1 << level
    return tuple(
        slice(max(part.start // size - cells, 0) * size, round_up(part.stop, size) + cells * size)
        for part in box
    )


def _filtered(backend: Backend, planes: Array, down: Array, across: Array, step: int = 1) -> Array:
    return filtered(backend, backend.xp.ascontiguousarray(planes), down, across, step)


def halved(backend: Backend, planes: Planes) -> Planes:
    return Planes(planes.level + 1, _filtered(backend, planes.values, _HALVING, _HALVING, 2), planes.corner)


def smoothed(backend: Backend, planes: Planes) -> Planes:
    return planes._replace(values=_filtered(backend, planes.values, _USUAL[0], _USUAL[0]))


def pyramid(backend: Backend, planes: Planes, coarsest: int) -> dict[int, Planes]:
    found = {planes.level: planes}
    for level in range(planes.level, coarsest):
        found[level + 1] = halved(backend, found[level])
    return found


def _at_scale(backend: Backend, image: Planes, taps: Array, pooled_at: Sequence[int]) -> Iterator[Planes]:
    """The smoothed value, the slope, the Laplacian and the bend; and their logarithms and coherence, pooled."""
    xp, planes = backend.xp, backend.xp.ascontiguousarray(image.values)
    orders = [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (2, 0)]
    value, x, y, xx, xy, yy = (
        _filtered(backend, planes, taps[down], taps[across]) for down, across in orders
    )
    x_squared, y_squared, laplacian, split = x * x, y * y, xx + yy, xx - yy
    slope, bend = xp.sqrt(x_squared + y_squared), xp.sqrt(split * split + 4 * xy * xy)
    yield from (image._replace(values=values) for values in (value, slope, laplacian, bend))
    if not pooled_at:
        return
    terms = (slope, bend, xp.abs(laplacian), laplacian, x_squared, y_squared, x * y)
    halves = xp.concatenate([halved(backend, image._replace(values=term)).values for term in terms])
    by_level = pyramid(backend, Planes(image.level + 1, halves, image.corner), max(pooled_at))
    for pooled in (smoothed(backend, by_level[level]) for level in pooled_at):
        slope, bend, size, laplacian, xx, yy, xy = pooled.values.reshape(
            len(terms), len(planes), *pooled.values.shape[1:]
        )
        sizes = xp.concatenate([slope, bend, xp.abs(size + laplacian), xp.abs(size - laplacian)])
        yield pooled._replace(values=xp.log(sizes + np.float32(0.01)))
        yield pooled._replace(values=xp.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (xx + yy + np.float32(1e-5)))


def by_level(backend: Backend, features: Iterable[Planes], box: Box) -> list[Planes]:
    """What a box needs of them, with those of each level joined."""
    needed = sorted(
        (planes.cropped(grown(box, planes.level, 2)) for planes in features), key=attrgetter("level")
    )
    groups = (list(group) for _, group in groupby(needed, attrgetter("level")))
    return [
        group[0]._replace(values=backend.xp.concatenate([planes.values for planes in group]))
        for group in groups
    ]


def describe(backend: Backend, image: Planes, box: Box) -> list[Planes]:
    """The features in a box of an image whose channels have a spread of about 1. Their smoothed values come first."""
    found = []
    if len(image.values) > _MOST_TEXTURED:
        spectra = pyramid(backend, image.cropped(grown(box, 3)), 2)
        found = [smoothed(backend, spectra[0]), spectra[0], smoothed(backend, spectra[2])]
        image = image._replace(values=image.values.mean(axis=0, keepdims=True))
    sizes = pyramid(backend, image, COARSEST)
    for level, taps, pooled_at in _SCALES:
        found += _at_scale(
            backend, sizes[level].cropped(grown(box, max((level, *pooled_at)))), taps, pooled_at
        )
    return by_level(backend, found, box)


def feature_count(channels: int) -> int:
    each = sum(4 + 5 * len(pooled_at) for _, _, pooled_at in _SCALES)
    return each * channels if channels <= _MOST_TEXTURED else each + 3 * channels


def at_half_size(backend: Backend, features: Sequence[Planes]) -> list[Planes]:
    """As if the image had half the pixels along each axis."""
    coarser = (planes if planes.level else halved(backend, planes) for planes in features)
    return [
        Planes(level - 1, values, tuple(start // 2 for start in corner)) for level, values, corner in coarser
    ]


def in_box(backend: Backend, features: Sequence[Planes], box: Box) -> Array:
    """(features, pixels) for the pixels of a box, row by row."""
    out = backend.xp.empty((sum(len(planes.values) for planes in features), *lengths_of(box)), np.float32)
    first = 0
    for level, values, corner in features:
        part = out[first : (first := first + len(values))]
        enlarged(backend, values, 1 << level, moved(box, [-start for start in corner]), part)
    return out.reshape(len(out), -1)


def at_points(backend: Backend, features: Sequence[Planes], points: Array) -> Array:
    """(features, n) for the host's (n, 2) pixels: what `in_box` has there."""
    xp, found = backend.xp, []
    for level, values, corner in features:
        places = (points - corner + 0.5) / (1 << level) - 0.5
        before, last = np.floor(places).astype(int), np.subtract(values.shape[1:], 1)
        (top, left), (bottom, right) = (xp.asarray((before + k).clip(0, last).T) for k in (0, 1))
        down, across = xp.asarray((places - before).astype(np.float32).T)
        upper, lower = (
            values[:, row, left] * (1 - across) + values[:, row, right] * across for row in (top, bottom)
        )
        found.append(upper + (lower - upper) * down)
    return xp.concatenate(found)


def grid_in(box: Box, step: int) -> Array:
    """(n, 2): those pixels of a box that lie on a grid over the whole image."""
    lines = [np.arange(part.start + (step // 2 - part.start) % step, part.stop, step) for part in box]
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=2).reshape(-1, 2)


def values_at(array: Array, box: Box, points: Array) -> Array:
    """Of a host array that holds a box."""
    return array[tuple((points - starts_of(box)).T)]
