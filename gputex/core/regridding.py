"""Resampling an image or a volume, or any box of it, as the IBSI standard does.

The new grid has ⌈extent / spacing⌉ voxels and shares the old one's centre. Beyond the edge the nearest value holds.
"""

import math
from collections.abc import Sequence

import numpy as np

from .arrays import Array, bounding_box
from .batch import Box, Geometry, ImageBatch, joined_channels
from .blocks import lengths_of, moved, starts_of, whole_box
from .checks import LONGEST
from .errors import InputError
from .messages import argument, dimensions
from .spacing import rounded_length, spacing_in_words

_SLAB_VOXELS = 1 << 22
_MOST_ENLARGEMENT = 1000

_SPLINE_REACH = 28
"""Voxels after which a cubic spline has forgotten a value, to float64's precision."""


def holds_whole_numbers(values: Array) -> bool:
    """But for NaN."""
    if values.dtype.kind != "f":
        return True
    slices = (values[index] for index in np.ndindex(values.shape[:-2]))
    return all(np.array_equal(plane, np.rint(plane), equal_nan=True) for plane in slices)


def _along(axis: int, ndim: int, weights: Array) -> Array:
    return weights.reshape([-1 if k == axis else 1 for k in range(ndim)])


def _linear(values: Array, axis: int, places: Array) -> Array:
    below = places.astype(np.intp)
    low, high = values.take(below, axis), values.take(np.ceil(places).astype(np.intp), axis)
    return low + (high - low) * _along(axis, values.ndim, places - below)


def _cubic(values: Array, axis: int, places: Array) -> Array:
    from scipy import ndimage

    padded = np.pad(values, [(_SPLINE_REACH * (k == axis),) * 2 for k in range(values.ndim)], "edge")
    knots, below = ndimage.spline_filter1d(padded, 3, axis, padded), places.astype(np.intp)
    t, u = places - below, 1 - (places - below)
    weights = [u**3 / 6, 2 / 3 - t * t + t**3 / 2, 2 / 3 - u * u + u**3 / 2, t**3 / 6]
    return sum(
        knots.take(below + _SPLINE_REACH + k, axis) * _along(axis, values.ndim, weight)
        for k, weight in enumerate(weights, -1)
    )


def _filled(values: Array, valid: Array, order: int) -> Array:
    """A spline would carry a hole's values beyond its neighbours, so it gets the nearest valid ones."""
    if order == 1 or not valid.any():
        return np.where(valid, values, 0.0)
    from scipy import ndimage

    return values[tuple(ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True))]


class Regridding:
    def __init__(
        self, shape: Sequence[int], spacing: Sequence[float], target: Sequence[float], order: int
    ) -> None:
        """``order`` is 1 for linear interpolation, or 3 for a cubic spline."""
        self._old, self._order, self.spacing = tuple(shape), order, tuple(target)
        self._all_axes = range(len(shape))
        self._steps = [
            rounded_length(new) / rounded_length(old) for old, new in zip(spacing, target, strict=True)
        ]
        extents = [length / step * (1 - 1e-12) for length, step in zip(shape, self._steps, strict=True)]
        self.shape = tuple(math.ceil(min(extent, 2.0**62)) for extent in extents)
        self._firsts = [(shape[k] - 1 - self._steps[k] * (self.shape[k] - 1)) / 2 for k in self._all_axes]
        self._axes = [k for k in self._all_axes if self._steps[k] != 1]

    @property
    def changes(self) -> bool:
        return bool(self._axes)

    @property
    def whole(self) -> Box:
        return whole_box(self.shape)

    def affine(self, old: Array) -> Array:
        to_old = np.diag([*self._steps, 1.0])
        to_old[:-1, -1] = self._firsts
        return old @ to_old

    def nearest_to_old(self, axis: int) -> Array:
        """For each old voxel along an axis, the new one that is nearest."""
        places = (np.arange(self._old[axis]) - self._firsts[axis]) / self._steps[axis]
        return np.clip(np.rint(places), 0, self.shape[axis] - 1).astype(np.intp)

    def values(self, image: ImageBatch, box: Box, whole_numbers: bool) -> ImageBatch:
        """A box of the new grid, from the whole old volume. A voxel is masked if any that it lies between is."""
        if not self.changes:
            return image.cropped(box)
        self._check_limit(box)
        channels = [self._one_channel(channel, box, whole_numbers) for channel in image.each_channel()]
        return channels[0] if len(channels) == 1 else joined_channels(channels)

    def region(self, box: Box, inside: Array) -> tuple[Box, Array]:
        """The new box and mask of an object: where its old mask, interpolated linearly, is a half or more."""
        if not self.changes:
            return box, inside
        new = tuple(map(self._reached_by, self._all_axes, box))
        self._check_limit(new)
        found = np.empty(lengths_of(new), bool)
        framed = np.pad(inside, 1)
        for slices, slab in self._slabs(new):
            places = [
                np.clip(self._places(k, slab[k]) - box[k].start + 1, 0, framed.shape[k] - 1)
                for k in self._all_axes
            ]
            needed = slice(int(places[0][0]), math.ceil(places[0][-1]) + 1)
            places[0] -= needed.start
            found[slices] = self._interpolated(framed[needed], places, 1) >= 0.5 - 1e-9
        used = bounding_box(found) or (slice(0, 1),) * len(box)
        return moved(used, starts_of(new)), found[used]

    def _check_limit(self, box: Box) -> None:
        if (times := math.prod(self.shape) / math.prod(self._old)) > _MOST_ENLARGEMENT:
            raise InputError(
                f"resampling to {spacing_in_words(self.spacing)} would enlarge it {times:,.0f} times, "
                f"more than the limit of {_MOST_ENLARGEMENT:,}; check its own spacing, "
                f"or give a larger {argument('spacing')}"
            )
        if math.prod(lengths_of(box)) > LONGEST:
            raise InputError(
                f"resampled, it would have {dimensions(lengths_of(box))} voxels, more than the limit of {LONGEST:,}; "
                f"give a larger {argument('spacing')}"
            )

    def _reached_by(self, axis: int, old: slice) -> slice:
        """The new voxels that lie within one old voxel of these."""
        if axis not in self._axes:
            return old
        low, high = ((edge - self._firsts[axis]) / self._steps[axis] for edge in (old.start - 1, old.stop))
        start = min(max(math.floor(low), 0), self.shape[axis] - 1)
        return slice(start, min(max(math.ceil(high), start) + 1, self.shape[axis]))

    def _places(self, axis: int, part: slice) -> Array:
        exact = self._firsts[axis] + self._steps[axis] * np.arange(part.start, part.stop)
        return np.clip(exact.round(9), 0, self._old[axis] - 1)

    def _slabs(self, box: Box) -> list[tuple[slice, Box]]:
        """Some slices at a time: their numbers in the box, and their own box."""
        (depth, *others), first = lengths_of(box), box[0].start
        each = math.prod(others) * math.prod(max(step, 1) for step in self._steps)
        step = max(
            int(_SLAB_VOXELS / each), 1 if self._order == 1 else int(_SPLINE_REACH / self._steps[0]) + 1
        )
        parts = [slice(start, min(start + step, depth)) for start in range(0, depth, step)]
        return [(part, (slice(first + part.start, first + part.stop), *box[1:])) for part in parts]

    def _interpolated(self, values: Array, places: Sequence[Array], order: int) -> Array:
        values = values.astype(np.float64, copy=False)
        for axis, line in enumerate(places):
            if axis in self._axes:
                values = (_linear if order == 1 else _cubic)(values, axis, line)
            else:
                values = values[(slice(None),) * axis + (slice(int(line[0]), int(line[-1]) + 1),)]
        return values

    def _one_channel(self, image: ImageBatch, box: Box, whole_numbers: bool) -> ImageBatch:
        dtype = image.data.dtype
        if dtype.kind == "f":
            dtype = np.promote_types(dtype, np.float32)
        elif self._order == 3:  # a spline overshoots
            dtype = np.dtype(np.int32 if dtype.itemsize <= 2 else np.float64)
        out, mask = np.empty(lengths_of(box), dtype), None
        for slices, slab in self._slabs(box):
            places = [self._places(axis, part) for axis, part in enumerate(slab)]
            reach = [_SPLINE_REACH * (self._order == 3 and axis in self._axes) for axis in self._all_axes]
            needed = tuple(
                slice(max(int(line[0]) - more, 0), math.ceil(line[-1]) + 1 + more)
                for line, more in zip(places, reach, strict=True)
            )
            old, places = image.cropped(needed), [places[k] - needed[k].start for k in self._all_axes]
            values, valid = old.planes, np.asarray(old.within(np.isfinite(old.planes)).mask)
            if not valid.all():
                mask = np.ones(out.shape, bool) if mask is None else mask
                mask[slices] = self._interpolated(~valid, places, 1) == 0
                values = _filled(values, valid, self._order)
            found = self._interpolated(values, places, self._order)
            out[slices] = np.rint(found) if whole_numbers else found
        return ImageBatch.of_planes(out, mask, Geometry(self.spacing))
