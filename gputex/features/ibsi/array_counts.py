"""Counting runs, zones and neighbours in framed levels, taken as one long row in which a direction is a distance.

The levels are (items, D, H, W). An item whose directions lie within its slices has no frame along D, and its slices'
matrices are merged by being counted together.
"""

import math
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.features.common.pairs.volumes import FORWARD, Offset
from gputex.features.common.sums import tally

NEIGHBOURS = 32
"""Room for the numbers 0 to 26."""


class Counts(NamedTuple):
    runs: Array
    """(items, directions or 1, levels + 1, lengths from 1)."""

    dependence: Array
    """(items, levels + 1, NEIGHBOURS): the voxels by their number of neighbours of the same level."""

    tones: Array
    """The same shape: by the number of neighbours, the sum of |level · number − their levels|. For 0, the voxels."""

    zone_sizes: Array
    """For each voxel: if it is the first of its zone, that zone's size, and otherwise 0."""

    zone_distances: Array
    """For those first voxels, the fewest steps along the axes that lead from the zone out of the region."""


def _neighbours_touched(direction: Offset) -> int:
    return sum(
        max(abs(a - b) for a, b in zip(direction, other, strict=True)) == 1
        for other in FORWARD[len(direction)]
    )


BY_CONTACT = {ndim: sorted(directions, key=_neighbours_touched) for ndim, directions in FORWARD.items()}
"""The directions, those last whose neighbours touch the most others. Then fewer links need following."""


def axis_steps(shape: tuple[int, ...], ndim: int) -> list[int]:
    """Along the row, for x, y and perhaps z."""
    return [math.prod(shape[len(shape) - axis :]) for axis in range(ndim)]


def offsets_for(shape: tuple[int, ...], ndim: int) -> list[int]:
    """Those of the directions, all positive."""
    steps = axis_steps(shape, ndim)[::-1]
    return [
        sum(along * step for along, step in zip(direction, steps, strict=True))
        for direction in BY_CONTACT[ndim]
    ]


def power_of_two(least: int) -> int:
    """As the length of an axis, further zeros then change no bit of an `ordered_sum` over it."""
    return 1 << (max(least, 1) - 1).bit_length()


def _run_lengths(xp: Module, flat: Array, offset: int, longest: int) -> Array:
    """At each run's first voxel, and 0 at the others. Each round doubles how far a voxel has looked ahead."""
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
    """For each voxel. Linked zones join the earlier one until no link is left between two."""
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
    """``region`` is non-zero inside the mask, dropped values included. The levels are below ``rows``."""
    items, flat, offsets = len(levels), levels.ravel().astype(np.int32), offsets_for(levels.shape, ndim)
    inside = xp.flatnonzero(flat)
    row, longest = inside // levels[0].size * rows + flat[inside], power_of_two(max(levels.shape[-ndim:]) - 2)

    runs = xp.zeros((items, 1 if merged else len(offsets), rows, longest), np.int64)
    for k, offset in enumerate(offsets):
        lengths = _run_lengths(xp, flat, offset, longest)[inside]
        found = tally(xp, (row * longest + lengths - 1)[lengths > 0], items * rows * longest)
        runs[:, k * (not merged)] += found.reshape(items, rows, longest)

    centres, (same, present, total) = flat[inside], xp.zeros((3, len(inside)), np.int32)
    for other in (flat[inside + sign * offset] for offset in offsets for sign in (1, -1)):
        same, present, total = same + (other == centres), present + (other > 0), total + other
    tones, shape = xp.zeros(items * rows * NEIGHBOURS, np.uint64), (items, rows, NEIGHBOURS)
    xp.add.at(
        tones,
        row * NEIGHBOURS + present,
        (xp.abs(centres * present - total) + (present == 0)).astype(np.uint64),
    )
    dependence = tally(xp, row * NEIGHBOURS + same, len(tones))

    zones, distances = _first_of_zone(xp, flat, offsets)[inside], _edge_distances(xp, region, ndim)
    xp.minimum.at(distances, zones, distances[inside])
    return Counts(
        runs,
        dependence.reshape(shape),
        tones.view(np.int64).reshape(shape),
        tally(xp, zones, len(flat)),
        distances,
    )
