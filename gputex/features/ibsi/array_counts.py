"""Quantising images into framed levels, and counting their runs, zones and neighbours.

The levels are (items, D, H, W), taken as one long row in which a direction is a distance. An item whose directions lie
within its slices has no frame along D, and its slices' matrices are merged by being counted together.
"""

import math
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.features.common.array import tally
from gputex.features.common.intensities import own_ranges
from gputex.features.common.pairs.counting import FORWARD, Offset

from .settings import MOST_LEVELS

NEIGHBOURS = 32
"""An axis of this length has room for 0 to 26 neighbours."""


class Counts(NamedTuple):
    runs: Array
    """The runs are counted as (items, directions or 1, levels + 1, lengths from 1)."""

    dependence: Array
    """The voxels are counted as (items, levels + 1, NEIGHBOURS), by their number of neighbours of the same level."""

    tones: Array
    """In the same shape, |level · k − their levels| is summed over voxels with k neighbours; k = 0 counts voxels."""

    zone_sizes: Array
    """The first voxel of a zone holds that zone's size, and every other voxel 0."""

    zone_distances: Array
    """Those first voxels hold the fewest steps along the axes that lead from the zone out of the region."""


def _neighbours_touched(direction: Offset) -> int:
    others = FORWARD[len(direction)]
    return sum(max(abs(a - b) for a, b in zip(direction, other, strict=True)) == 1 for other in others)


BY_CONTACT = {ndim: sorted(directions, key=_neighbours_touched) for ndim, directions in FORWARD.items()}
"""The directions whose neighbours touch the most others come last, so that fewer links need following."""


def axis_steps(shape: tuple[int, ...], ndim: int) -> list[int]:
    """Return the distance along the row of one step in x, y and, for a volume, z."""
    return [math.prod(shape[len(shape) - axis :]) for axis in range(ndim)]


def offsets_for(shape: tuple[int, ...], ndim: int) -> list[int]:
    """Return each direction's distance along the row. All are positive."""
    steps = axis_steps(shape, ndim)[::-1]
    return [sum(a * b for a, b in zip(direction, steps, strict=True)) for direction in BY_CONTACT[ndim]]


def power_of_two(least: int) -> int:
    """Round up to a power of two. On an axis of that length, further zeros change no bit of an `ordered_sum`."""
    return 1 << (max(least, 1) - 1).bit_length()


def _run_lengths(xp: Module, flat: Array, offset: int, longest: int) -> Array:
    """Return each run's length at its first voxel, and 0 elsewhere. Each round doubles how far a voxel looks ahead."""
    continues = (flat == xp.roll(flat, -offset)) & (flat > 0)
    ahead = continues.astype(np.int32)
    for span in (1 << k for k in range(longest.bit_length())):
        ahead += xp.roll(ahead, -span * offset) * (ahead == span)
    return (ahead + 1) * ((flat > 0) & ~xp.roll(continues, offset))


def _edge_distances(xp: Module, region: Array, ndim: int) -> Array:
    distances = (region.ravel() > 0) * np.int32(max(region.shape[1:]))
    for step, length in zip(axis_steps(region.shape, ndim), region.shape[::-1], strict=False):
        for span in (1 << k for k in range(length.bit_length())):
            nearer = xp.minimum(xp.roll(distances, span * step), xp.roll(distances, -span * step))
            distances = xp.minimum(distances, nearer + np.int32(span))
    return distances


def _first_of_zone(xp: Module, flat: Array, offsets: list[int]) -> Array:
    """Return the first voxel of each voxel's zone. Linked zones join the earlier one until no link is left."""
    first = xp.arange(len(flat), dtype=np.int32)
    for offset in offsets:
        links = xp.flatnonzero((flat[:-offset] == flat[offset:]) & (flat[offset:] > 0))
        while len(links := links[first[links] != first[links + offset]]):
            a, b = first[links], first[links + offset]
            xp.minimum.at(first, xp.maximum(a, b), xp.minimum(a, b))
            while not bool(((further := first[first]) == first).all()):
                first = further
    return first


def count(xp: Module, levels: Array, region: Array, ndim: int, merged: bool, rows: int) -> Counts:
    """Count the runs, neighbours and zones of levels that are below ``rows``.

    ``region`` is non-zero inside the mask, dropped values included.
    """
    items = len(levels)
    flat = levels.ravel().astype(np.int32)
    offsets = offsets_for(levels.shape, ndim)
    inside = xp.flatnonzero(flat)
    row = inside // levels[0].size * rows + flat[inside]
    longest = power_of_two(max(levels.shape[-ndim:]) - 2)

    runs = xp.zeros((items, 1 if merged else len(offsets), rows, longest), np.int64)
    for k, offset in enumerate(offsets):
        lengths = _run_lengths(xp, flat, offset, longest)[inside]
        found = tally(xp, (row * longest + lengths - 1)[lengths > 0], items * rows * longest)
        runs[:, k * (not merged)] += found.reshape(items, rows, longest)

    centres = flat[inside]
    same, present, total = xp.zeros((3, len(inside)), np.int32)
    for other in (flat[inside + sign * offset] for offset in offsets for sign in (1, -1)):
        same += other == centres
        present += other > 0
        total += other
    shape = (items, rows, NEIGHBOURS)
    tones = xp.zeros(math.prod(shape), np.uint64)
    differences = xp.abs(centres * present - total) + (present == 0)
    xp.add.at(tones, row * NEIGHBOURS + present, differences.astype(np.uint64))
    dependence = tally(xp, row * NEIGHBOURS + same, len(tones))

    zones = _first_of_zone(xp, flat, offsets)[inside]
    distances = _edge_distances(xp, region, ndim)
    xp.minimum.at(distances, zones, distances[inside])
    sizes = tally(xp, zones, len(flat))
    return Counts(runs, dependence.reshape(shape), tones.view(np.int64).reshape(shape), sizes, distances)


def empty_frame(xp: Module, shape: tuple[int, ...], ndim: int) -> Array:
    return xp.zeros((*shape[:-ndim], *(length + 2 for length in shape[-ndim:])), np.uint16)


def in_frame(xp: Module, values: Array, ndim: int) -> Array:
    """Return (n, D, H, W) values as uint16, with a 0 at both ends of each of the last ``ndim`` axes."""
    out = empty_frame(xp, values.shape, ndim)
    out[(..., *(slice(1, -1),) * ndim)] = values
    return out


def framed_levels(
    xp: Module, images: Array, kept: Array | None, ndim: int, count: int, low: float, width: float
) -> Array:
    """Return, `in_frame`, ``count`` levels between each image's extremes; or for 0, levels of a width from ``low``.

    What is not kept has the level 0, and whatever passes the limit has the first level beyond it.
    """
    values = images.astype(np.float64) if kept is None else xp.where(kept, images.astype(np.float64), 0.0)
    with np.errstate(all="ignore"):
        if count:
            lows, highs = (ends[:, None, None, None] for ends in own_ranges(xp, images, kept).T)
            levels = xp.minimum(count * (values - lows) / (highs - lows), count - 1)
            levels = xp.where(values < highs, levels, count - 1)
        else:
            levels = xp.minimum((values - low) / width, MOST_LEVELS)
        levels = xp.floor(levels) + 1
        return in_frame(xp, levels if kept is None else xp.where(kept, levels, 0.0), ndim)
