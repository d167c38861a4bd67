"""Framed levels on the CPU, and each item's matrices, counted and summarised while they are in the cache."""

import math
import threading
from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import copy
from gputex.core.arrays import Array
from gputex.features.glcm.cpu import scratch_for

from .array_counts import BY_CONTACT, NEIGHBOURS, axis_steps, empty_frame, offsets_for
from .cpu_counts import NOTES, ROOM, count_item, edge_distances, find_segments, gather_zones
from .cpu_statistics import pair_statistics, size_statistics, tone_statistics
from .names import DEPENDENCE, DISTANCES, RUNS, STATISTICS, TONE, ZONES
from .settings import MOST_LEVELS

_BEYOND = 64
"""A vector may reach this many voxels past an item."""

_LARGEST_KEPT = 1 << 19
"""A thread keeps its tables for the next call if they have at most this many cells."""

_latest = threading.local()
_NO_REGIONS = np.empty(0, np.uint16)

_COPIES = 4
"""A small table that all directions share has this many copies, since increments of one address wait in turn."""


@kernel
def _merge_pairs(pairs: Array, matrices: int, triples: Array) -> None:
    """Empty the spare copies and the triples into the first matrix."""
    for i in range(pairs.shape[1]):
        merged = pairs[0, i]
        for k in range(matrices, len(pairs)):
            spare = pairs[k, i]
            for j in range(len(merged)):
                merged[j], spare[j] = merged[j] + spare[j], 0
        for j in range(len(triples)):
            line, total = triples[i, j], 0
            for k in range(len(merged)):
                total, merged[k], line[k] = total + line[k], merged[k] + line[k], 0
            merged[j] += total


@kernel
def _add_short_runs(
    runs: Array, pairs: Array, by_level: Array, top: int, longest: int, directions: int
) -> None:
    """Fill in the runs of one and two voxels, which follow from the pairs and the longer runs.

    A run of k voxels holds k − 1 pairs of equal levels, and every voxel is in one run for each direction.
    """
    for i in range(1, top + 1):
        row, links, voxels = runs[i], pairs[i, i], by_level[i] * directions
        for k in range(2, longest):
            links, voxels = links - k * row[k], voxels - (k + 1) * row[k]
        row[0], row[1] = voxels - 2 * links, links


@kernel
def _zone_counts(
    levels: Array, zones: Array, values: Array, columns: Array, sizes: Array, table: Array
) -> int:
    """Count zones by level and by value, with a column only for each value that occurs. Return how many do.

    ``columns`` remembers the column of each value below its length, and is left at zero. The few others are sought.
    """
    count = 0
    for zone in zones:
        value = values[zone]
        column = columns[value] - 1 if value < len(columns) else -1
        if column < 0:
            column, sizes[count] = 0, value
            while sizes[column] != value:
                column += 1
            count += column == count
            columns[value * (value < len(columns))] = column + 1
        table[levels[zone], np.uint64(column)] += 1
    for k in range(count):
        columns[min(int(sizes[k]), len(columns) - 1)] = 0
    return count


@kernel
def _summarise(
    levels: Array, top: int, counted: Any, parts: Any, tables: Any, scratch: Any, directions: int, out: Array
) -> None:
    found, longest = counted
    pairs, triples, runs, dependence, tones = tables
    _, zone_sizes, nearest, firsts = parts
    by_level, columns, from_one, sizes, for_pairs, sums = scratch
    for i in range(top + 1):
        by_level[i] = dependence[i].sum()
    voxels, each = by_level[: top + 1].sum(), directions // len(out)
    tone_statistics(tones, by_level, top, sums[0], out[0, TONE:])
    size_statistics(dependence, top, from_one[: 2 * directions + 1], voxels, sums, out[0, DEPENDENCE:TONE])

    _merge_pairs(pairs, len(out), triples)
    for k in range(len(out)):
        _add_short_runs(runs[k], pairs[k], by_level, top, longest, each)
        size_statistics(runs[k], top, from_one[:longest], voxels * each, sums, out[k, RUNS:ZONES])
        pair_statistics(pairs[k], top, for_pairs, out[k])

    zones, table = firsts[: gather_zones(parts, found)], runs[0]
    used = _zone_counts(levels, zones, zone_sizes, columns, sizes, table)
    size_statistics(table, top, sizes[:used], voxels, sums, out[0, ZONES:DISTANCES])
    used = _zone_counts(levels, zones, nearest, columns, sizes, table)
    size_statistics(table, top, sizes[:used], voxels, sums, out[0, DISTANCES:DEPENDENCE])


@kernel
def _all_items(
    levels: Array,
    regions: Array,
    tops: Array,
    out: Array,
    layout: Any,
    directions: Any,
    ends: Array,
    parts: Any,
    tables: Any,
    scratch: Any,
) -> None:
    """Fill ``out`` with the statistics of each item, whose places count from ``margin`` voxels before it.

    ``regions`` is empty if they are those of the levels.
    """
    size, margin, row, plane = layout
    for item in range(len(out)):
        item_levels = levels[item * size :]
        count = find_segments(regions[item * size :] if len(regions) else item_levels, margin, size, ends)
        edge_distances(ends[:count], row, plane, parts[2])
        if len(regions):
            count = find_segments(item_levels, margin, size, ends)
        if count:
            counted = count_item(item_levels, ends[:count], directions, parts, tables, scratch[0])
            _summarise(
                item_levels, tops[item], counted, parts, tables, scratch[1], len(directions[0]), out[item]
            )


def _directions(shape: tuple[int, ...], ndim: int, rows: int, tables: int) -> tuple[np.ndarray, ...]:
    """Return for `count_item` the offsets; by bit, the offsets and the bits of those apart; and the tables' bases."""
    offsets = np.array(offsets_for(shape, ndim))
    by_bit = np.array(BY_CONTACT[ndim][::-1])
    apart = (np.abs(by_bit[:, None] - by_bit).max(axis=2) > 1) @ (1 << np.arange(len(offsets)))
    bases = np.repeat(np.arange(len(offsets)) % tables * rows * rows, 32)
    backs, apart = (np.pad(table, (0, 16 - len(table))).astype(np.uint64) for table in (offsets[::-1], apart))
    return offsets, backs, apart, bases.astype(np.uint16 if tables * rows * rows <= 1 << 16 else np.uint32)


class _Workspace:
    """Holds all that the kernels need for items of one shape. They leave it as they found it, so it serves again."""

    def __init__(self, shape: tuple[int, ...], ndim: int, rows: int, merged: bool) -> None:
        size = math.prod(shape)
        steps = axis_steps(shape, ndim)
        count = len(BY_CONTACT[ndim])
        self.key = (shape, ndim, rows, merged)
        self.margin = sum(steps)
        self.matrices = 1 if merged else count
        # Summing a larger table of triples costs more than it saves.
        in_triples = merged and rows**3 <= min(1 << 16, size * ndim // 4)
        copies = count if not merged else 1 if in_triples or rows > 48 else _COPIES
        # k different sizes take k(k + 1)/2 voxels.
        most = max(*shape[-ndim:], math.isqrt(2 * size) + 2, NEIGHBOURS)
        counts = np.int32 if 2 * size * count < 1 << 31 else np.int64
        self._directions = _directions(shape, ndim, rows, copies)
        self._tables = (
            np.zeros((copies, rows, rows), counts),
            np.zeros((rows * in_triples,) * 3, counts),
            np.zeros((self.matrices, rows, most), counts),
            np.zeros((rows, NEIGHBOURS), counts),
            np.zeros((rows, NEIGHBOURS), np.int64),
        )
        notes = np.empty((NOTES, ROOM), np.uint16), np.empty((count + 1, ROOM), self._directions[-1].dtype)
        counting = (*notes, np.empty(ROOM, np.uint32), tuple(np.empty((3, ROOM), np.uint32)))
        columns = np.zeros(size // 32 + most, np.int32), np.arange(1.0, most + 1), np.empty(most)
        sums = np.empty((3, rows)), np.empty((2, most))
        self._scratch = counting, (np.empty(rows, np.int64), *columns, scratch_for(rows), sums)
        self._size = size
        self._layout = (size, self.margin, steps[1], steps[-1])
        self.is_small = (copies + self.matrices) * rows * max(rows, most) <= _LARGEST_KEPT

    def arguments(self) -> tuple[Any, ...]:
        """Return the arguments of `_all_items` from ``layout`` on.

        What grows with the voxels is not kept. As one block, the allocator hands it back without page faults.
        """
        room = self.margin + self._size + _BEYOND
        parents, sizes, firsts, ends, nearest = np.empty((5, room + room % 2), np.uint32)
        parts = parents, sizes, nearest.view(np.uint16)[:room], firsts
        return self._layout, self._directions, ends.reshape(-1, 2), parts, self._tables, self._scratch

    def padded(self, levels: np.ndarray) -> np.ndarray:
        row = np.empty(self.margin + levels.size + _BEYOND, np.uint16)
        row[: self.margin] = row[-_BEYOND:] = 0
        row[self.margin : -_BEYOND] = levels.ravel()
        return row


def matrix_statistics(
    levels: np.ndarray, region: np.ndarray, tops: np.ndarray, ndim: int, merged: bool
) -> np.ndarray:
    key = (levels.shape[1:], ndim, int(tops.max()) + 1, merged)
    space = vars(_latest).pop("space", None)
    space = space if space and space.key == key else _Workspace(*key)
    out = np.full((len(levels), space.matrices, STATISTICS), np.nan)
    regions = _NO_REGIONS if region is levels else space.padded(region)
    _all_items(space.padded(levels), regions, tops, out, *space.arguments())
    if space.is_small:
        _latest.space = space
    return out


@helper
def _flipped(value: Any, flip: Any, like: Array) -> Any:
    return like.dtype.type(value ^ flip) if value < 0 else value


@kernel
def _extremes(values: Array, kept: Array, flip: Any, out: Array) -> None:
    """Fill (images, 2) with the extremes of integers; or of the bits of floats, which ``flip`` brings into order.

    The first value that is kept stands in for those that are not, which lets this run in vectors.
    """
    for image in range(len(values)):
        image_values, inside, first = values[image], kept[image], 0
        while first < len(inside) - 1 and not inside[first]:
            first += 1
        low = high = usual = _flipped(image_values[first], flip, image_values)
        for i in range(len(image_values)):
            stored = _flipped(image_values[i], flip, image_values)
            value = stored if inside[i] else usual
            low, high = min(low, value), max(high, value)
        out[image, 0], out[image, 1] = _flipped(low, flip, image_values), _flipped(high, flip, image_values)


@kernel
def _quantise(
    values: Array, kept: Array, ends: Array, count: int, low: float, width: float, line: Array, out: Array
) -> None:
    """Fill ``out`` with framed levels. ``values`` and ``kept`` have a row for each image; ``line`` holds a slice."""
    (n, depth, height, pitch), pixels = out.shape, len(line)
    for image in range(n):
        factor, last, high, slices = 1.0, float(MOST_LEVELS), np.inf, values.shape[1] // pixels
        if count:
            low, high = np.float64(ends[image, 0]), np.float64(ends[image, 1])
            factor, last, width = float(count), count - 1.0, high - low
        for z in range(slices):
            slice_values, inside = values[image, z * pixels :], kept[image, z * pixels :]
            for i in range(pixels):
                value = np.float64(slice_values[i])
                level: float = factor * (value - low) / width
                level = level if (level < last) & (value < high) else last
                line[i] = np.int32(level if inside[i] else -1.0) + 1
            first = ((image * depth + z + (depth > slices)) * height + 1) * pitch + 1
            for y in range(height - 2):
                copy(line, y * (pitch - 2), out, first + y * pitch, pitch - 2)


def framed_levels(
    images: np.ndarray, kept: np.ndarray | None, ndim: int, count: int, low: float, width: float
) -> Array:
    values = images.reshape(len(images), -1)
    values = values.astype(np.float32) if values.dtype in (np.float16, bool) else values
    inside = np.ones(values.shape, bool) if kept is None else kept.reshape(values.shape)
    out = empty_frame(np, images.shape, ndim)
    ends = np.zeros((len(values), 2), values.dtype)
    is_float = values.dtype.kind == "f"
    if count:
        whole = np.dtype(f"i{values.dtype.itemsize}") if is_float else values.dtype
        flip = whole.type(is_float * ((1 << 8 * whole.itemsize - 1) - 1))
        _extremes(values.view(whole), inside, flip, ends.view(whole))
    _quantise(values, inside, ends, count, low, width, np.empty(images[0, 0].size, np.uint16), out)
    return out
