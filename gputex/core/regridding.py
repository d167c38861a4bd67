"""Resampling an image or a volume, or any box of it, as the IBSI standard does.

The new grid has ⌈extent / spacing⌉ voxels and shares the old one's centre. Beyond the edge the nearest value holds.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .arrays import Array, bounding_box
from .batch import Box, Geometry, ImageBatch, joined_channels
from .blocks import lengths_of, moved, relative_to, starts_of, whole_box
from .checks import LONGEST
from .errors import InputError
from .messages import argument, dimensions
from .spacing import rounded_length, spacing_in_words

_SLAB_VOXELS = 1 << 22
_MOST_ENLARGEMENT = 1000

_SPLINE_REACH = 28
"""The distance in voxels at which a cubic spline has forgotten a value, to float64's precision."""


def holds_whole_numbers(values: np.ndarray) -> bool:
    """Return whether every value is a whole number or NaN."""
    if values.dtype.kind != "f":
        return True
    slices = (values[index] for index in np.ndindex(values.shape[:-2]))
    return all(np.array_equal(plane, np.rint(plane), equal_nan=True) for plane in slices)


def _along(axis: int, ndim: int, weights: np.ndarray) -> np.ndarray:
    return weights.reshape([-1 if k == axis else 1 for k in range(ndim)])


def _linear(values: np.ndarray, axis: int, places: np.ndarray) -> Array:
    below = places.astype(np.intp)
    low, high = values.take(below, axis), values.take(np.ceil(places).astype(np.intp), axis)
    return low + (high - low) * _along(axis, values.ndim, places - below)


def _cubic(values: np.ndarray, axis: int, places: np.ndarray) -> Array:
    from scipy import ndimage

    padded = np.pad(values, [(_SPLINE_REACH * (k == axis),) * 2 for k in range(values.ndim)], "edge")
    knots = ndimage.spline_filter1d(padded, 3, axis, padded)
    below = places.astype(np.intp)
    t = places - below
    u = 1 - t
    weights = [u**3 / 6, 2 / 3 - t * t + t**3 / 2, 2 / 3 - u * u + u**3 / 2, t**3 / 6]
    return sum(
        knots.take(below + _SPLINE_REACH + k, axis) * _along(axis, values.ndim, weight)
        for k, weight in enumerate(weights, -1)
    )


def _filled(values: np.ndarray, valid: np.ndarray, order: int) -> Array:
    """Fill the invalid voxels. A spline would carry their values far, so for it they get the nearest valid ones."""
    if order == 1 or not valid.any():
        return np.where(valid, values, 0.0)
    from scipy import ndimage

    return values[tuple(ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True))]


class Regridding:
    def __init__(
        self,
        shape: Sequence[int],
        spacing: Sequence[float],
        target: Sequence[float],
        order: int,
        content: Box | None = None,
    ) -> None:
        """Lay out the new grid. ``order`` is 1 for linear interpolation, or 3 for a cubic spline.

        The ``content`` is resampled as if the rest were cut off, and its grid goes on over the rest.
        """
        self._old_content = content or whole_box(shape)
        self._old_shape = tuple(shape)
        self._order = order
        self.spacing = tuple(target)
        self._all_axes = range(len(shape))
        self._steps = [
            rounded_length(new) / rounded_length(old) for old, new in zip(spacing, target, strict=True)
        ]
        content_axes, lengths, self._firsts = [], [], []
        for length, old, step in zip(shape, self._old_content, self._steps, strict=True):
            extents = (old.start, old.stop - old.start, length - old.stop)
            before, inside, after = (
                math.ceil(min(extent / step * (1 - 1e-12), 2.0**62)) for extent in extents
            )
            content_axes.append(slice(before, before + inside))
            lengths.append(before + inside + after)
            self._firsts.append((old.start + old.stop - 1 - step * (inside - 1)) / 2 - step * before)
        self.content = tuple(content_axes)
        self.shape = tuple(lengths)
        self._changed_axes = [k for k in self._all_axes if self._steps[k] != 1]

    @property
    def changes(self) -> bool:
        return bool(self._changed_axes)

    @property
    def whole(self) -> Box:
        return whole_box(self.shape)

    def from_old(self, corners: np.ndarray) -> np.ndarray:
        """Return (n, axes) points on the new grid. On both grids they count from the first voxel's outer corner."""
        return np.asarray((corners - 0.5 - self._firsts) / self._steps + 0.5)

    def affine(self, old: Array) -> Array:
        to_old = np.diag([*self._steps, 1.0])
        to_old[:-1, -1] = self._firsts
        return old @ to_old

    def nearest_to_old(self, axis: int) -> Array:
        """Return, for each old voxel along an axis, the index of the nearest new one."""
        places = (np.arange(self._old_shape[axis]) - self._firsts[axis]) / self._steps[axis]
        return np.clip(np.rint(places), 0, self.shape[axis] - 1).astype(np.intp)

    def needed_by(self, box: Box) -> Box:
        """Return the old voxels from which a box of the new grid is interpolated."""
        needed = []
        for axis, (part, old) in enumerate(zip(box, self._old_content, strict=True)):
            first, last = (self._places(axis, slice(at, at + 1))[0] for at in (part.start, part.stop - 1))
            reach = _SPLINE_REACH * (self._order == 3 and axis in self._changed_axes)
            needed.append(
                slice(max(int(first) - reach, old.start), min(math.ceil(last) + 1 + reach, old.stop))
            )
        return tuple(needed)

    def values(self, read: Callable[[Box], ImageBatch], box: Box, whole_numbers: bool) -> ImageBatch:
        """Resample a box of the new grid from the old voxels. A voxel is masked if any that it lies between is."""
        if not self.changes:
            return read(box)
        self._check_limit(box)
        old = read(self.needed_by(box))
        channels = [self._one_channel(channel, box, whole_numbers) for channel in old.each_channel()]
        return channels[0] if len(channels) == 1 else joined_channels(channels)

    def region(self, box: Box, inside: np.ndarray) -> tuple[Box, np.ndarray]:
        """Return an object's new box and mask: where its old mask, interpolated linearly, is a half or more."""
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
        if (times := math.prod(self.shape) / math.prod(self._old_shape)) > _MOST_ENLARGEMENT:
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
        """Return the new voxels along an axis that lie within one old voxel of the ``old`` ones."""
        if axis not in self._changed_axes:
            return old
        low, high = ((edge - self._firsts[axis]) / self._steps[axis] for edge in (old.start - 1, old.stop))
        start = min(max(math.floor(low), 0), self.shape[axis] - 1)
        return slice(start, min(max(math.ceil(high), start) + 1, self.shape[axis]))

    def _places(self, axis: int, part: slice) -> Array:
        exact = self._firsts[axis] + self._steps[axis] * np.arange(part.start, part.stop)
        old = self._old_content[axis]
        return np.clip(exact.round(9), old.start, old.stop - 1)

    def _slabs(self, box: Box) -> list[tuple[slice, Box]]:
        """Split a box into slabs of a few slices. Return each slab's slices within the box, and its own box."""
        depth, *others = lengths_of(box)
        first = box[0].start
        voxels_per_slice = math.prod(others) * math.prod(max(step, 1) for step in self._steps)
        fewest = 1 if self._order == 1 else int(_SPLINE_REACH / self._steps[0]) + 1
        step = max(int(_SLAB_VOXELS / voxels_per_slice), fewest)
        parts = [slice(start, min(start + step, depth)) for start in range(0, depth, step)]
        return [(part, (slice(first + part.start, first + part.stop), *box[1:])) for part in parts]

    def _interpolated(self, values: np.ndarray, places: Sequence[np.ndarray], order: int) -> np.ndarray:
        values = values.astype(np.float64, copy=False)
        for axis, line in enumerate(places):
            if axis in self._changed_axes:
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
        out = np.empty(lengths_of(box), dtype)
        mask = None
        held = self.needed_by(box)
        for slices, slab in self._slabs(box):
            places = [self._places(axis, part) for axis, part in enumerate(slab)]
            needed = self.needed_by(slab)
            old = image.cropped(relative_to(needed, held))
            places = [places[k] - needed[k].start for k in self._all_axes]
            values = old.planes
            valid = np.asarray(old.within(np.isfinite(old.planes)).mask)
            if not valid.all():
                mask = np.ones(out.shape, bool) if mask is None else mask
                mask[slices] = self._interpolated(~valid, places, 1) == 0
                values = _filled(values, valid, self._order)
            found = self._interpolated(values, places, self._order)
            out[slices] = np.rint(found) if whole_numbers else found
        return ImageBatch.of_planes(out, mask, Geometry(self.spacing))
