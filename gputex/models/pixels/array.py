"""Filtering and enlarging (n, H, W) float32 planes. Beyond their edges they repeat their last pixels."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div, lengths_of, moved

SHAPES, TERMS, POOLED = 4, 7, 5
"""A channel has so many planes in the two results of `local_shapes`, and in that of `pooled_shapes`."""


class Planes(NamedTuple):
    """Some features of a part of an image that has been halved ``level`` times."""

    level: int
    values: Array
    """They are (n, rows, columns) float32."""

    corner: tuple[int, ...] = (0, 0)
    """The planes start at this pixel of the whole image. It is a multiple of 2 ** level."""

    def cells_in(self, box: Box) -> tuple[Box, tuple[int, ...]]:
        """Return the cells that a box of the whole image meets, and the corner of those."""
        inner = moved(box, [-start for start in self.corner])
        cells = tuple(
            slice(max(part.start >> self.level, 0), min(ceil_div(part.stop, 1 << self.level), length))
            for part, length in zip(inner, self.values.shape[1:], strict=True)
        )
        corner = (start + (part.start << self.level) for start, part in zip(self.corner, cells, strict=True))
        return cells, tuple(corner)

    def cropped(self, box: Box) -> "Planes":
        cells, corner = self.cells_in(box)
        return Planes(self.level, self.values[(slice(None), *cells)], corner)


def filtered(xp: Module, planes: Array, down: np.ndarray, across: np.ndarray, step: int) -> Array:
    """Correlate the planes with the host's taps down and across, which are equally many, at every ``step``-th pixel.

    The taps are centred on a pixel; or with a step of 2 and an even number of them, between two.
    """
    for axis, taps in ((1, down), (2, across)):
        length = planes.shape[axis]
        firsts = np.arange(ceil_div(length, step)) * step - (len(taps) - 1) // 2
        places = (xp.asarray(np.clip(firsts + k, 0, length - 1)) for k in range(len(taps)))
        lines = (xp.take(planes, place, axis=axis) for place in places)
        planes = sum(line * tap for line, tap in zip(lines, taps, strict=True))
    return planes


def shapes_by(
    filter_planes: Callable[..., Array], xp: Module, planes: Array, cells: Box, taps: Array, with_terms: bool
) -> tuple[Array, Array]:
    """Return `local_shapes`, with this version of `filtered`."""
    planes = xp.ascontiguousarray(planes[(slice(None), *cells)])
    orders = [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (2, 0)]
    value, x, y, xx, xy, yy = (filter_planes(planes, taps[down], taps[across], 1) for down, across in orders)
    shapes = xp.empty((SHAPES, *planes.shape), np.float32)
    terms = xp.empty((TERMS * with_terms, *planes.shape), np.float32)
    x_squared = xp.multiply(x, x, out=terms[4] if with_terms else None)
    y_squared = xp.multiply(y, y, out=terms[5] if with_terms else None)
    split = xx - yy
    shapes[0] = value
    slope = xp.sqrt(x_squared + y_squared, out=shapes[1])
    laplacian = xp.add(xx, yy, out=shapes[2])
    bend = xp.sqrt(split * split + 4 * xy * xy, out=shapes[3])
    if with_terms:
        terms[0] = slope
        terms[1] = bend
        terms[3] = laplacian
        xp.abs(laplacian, out=terms[2])
        xp.multiply(x, y, out=terms[6])
    size = planes.shape[1:]
    return shapes.reshape(SHAPES * len(planes), *size), terms.reshape(len(terms) * len(planes), *size)


def local_shapes(xp: Module, planes: Array, cells: Box, taps: Array, with_terms: bool) -> tuple[Array, Array]:
    """Describe some cells of the planes by three rows of taps: a smoothing, and its first and second derivative.

    Return the smoothed value, the slope, the Laplacian and the bend. ``with_terms``, also return what is pooled: the
    slope, the bend, the Laplacian's size, the Laplacian, and the three products of the two first derivatives.
    """
    return shapes_by(partial(filtered, xp), xp, planes, cells, taps, with_terms)


def pooled_shapes(xp: Module, terms: Array) -> Array:
    """From the pooled terms of `local_shapes`, return the logarithms of four sizes, and the slopes' coherence."""
    slope, bend, size, laplacian, xx, yy, xy = terms.reshape(TERMS, -1, *terms.shape[1:])
    sizes = xp.concatenate([slope, bend, xp.abs(size + laplacian), xp.abs(size - laplacian)])
    coherence = xp.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (xx + yy + np.float32(1e-5))
    return xp.concatenate([xp.log(sizes + np.float32(0.01)), coherence])


@lru_cache(maxsize=1024)
def neighbours_of(
    start: int, stop: int, factor: int, length: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each enlarged pixel of an axis the coarse ones before and after it, and the weight of the second."""
    places = (np.arange(start, stop) + 0.5) / factor - 0.5
    before = np.floor(places).astype(np.int32)
    return before.clip(0, length - 1), (before + 1).clip(0, length - 1), (places - before).astype(np.float32)


def enlarged(xp: Module, planes: Array, factor: int, box: Box, out: Array) -> Array:
    """Fill contiguous ``out`` with a box of the planes, enlarged linearly by a power of two."""
    for axis, part in enumerate(box, 1):
        neighbours = neighbours_of(part.start, part.stop, factor, planes.shape[axis])
        before, after, weights = map(xp.asarray, neighbours)
        first, second = xp.take(planes, before, axis=axis), xp.take(planes, after, axis=axis)
        planes = first + (second - first) * (weights[:, None] if axis == 1 else weights)
    out[...] = planes
    return out


def in_box_by(enlarge: Callable[..., Array], xp: Module, features: Sequence[Planes], box: Box) -> Array:
    """Return `in_box`, with this version of `enlarged`."""
    out = xp.empty((sum(len(planes.values) for planes in features), *lengths_of(box)), np.float32)
    first = 0
    for level, values, corner in features:
        part = out[first : (first := first + len(values))]
        enlarge(values, 1 << level, moved(box, [-start for start in corner]), part)
    return out.reshape(len(out), -1)


def in_box(xp: Module, features: Sequence[Planes], box: Box) -> Array:
    """Return the (features, pixels) of a box of the whole image, row by row."""
    return in_box_by(partial(enlarged, xp), xp, features, box)


def at_points(xp: Module, features: Sequence[Planes], points: np.ndarray) -> Array:
    """Return the (features, n) of the host's (n, 2) pixels: what `in_box` has there."""
    found = []
    for level, values, corner in features:
        places = (points - corner + 0.5) / (1 << level) - 0.5
        before = np.floor(places).astype(int)
        last = np.subtract(values.shape[1:], 1)
        (top, left), (bottom, right) = (xp.asarray((before + k).clip(0, last).T) for k in (0, 1))
        down, across = xp.asarray((places - before).astype(np.float32).T)
        upper, lower = (
            values[:, row, left] * (1 - across) + values[:, row, right] * across for row in (top, bottom)
        )
        found.append(upper + (lower - upper) * down)
    return xp.concatenate(found)
