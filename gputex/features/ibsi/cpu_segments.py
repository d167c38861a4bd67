"""An item as its segments: the stretches of its row of levels that are inside. Each lies within one line along x."""

import numpy as np

from gputex.backends.cpu.jit import kernel
from gputex.backends.cpu.simd import (
    lane_bits,
    lane_count,
    load,
    lowest_bit,
    minimum,
    register_of,
    saturating_sub,
    store,
)
from gputex.core.arrays import Array

LANE_NUMBERS = np.arange(64, dtype=np.uint16)

_FAR = 1 << 15
"""No voxel is further from the edge, since an item has fewer than 2³¹."""


@kernel
def find_segments(levels: Array, first: int, size: int, ends: Array) -> int:
    """Fill ``ends`` with the start and the stop of each, and give their number."""
    zero, one, count, before = register_of(levels), np.uint64(1), 0, np.uint64(0)
    for at in range(first, first + size, 64):
        inside = np.uint64(0)
        for part in range(0, 64, lane_count(zero)):
            inside |= lane_bits(load(zero, levels, at + part)) << np.uint64(part)
        inside &= ~np.uint64(0) >> np.uint64(max(at + 64 - first - size, 0))
        changes, before = inside ^ (inside << one | before), inside >> np.uint64(63)
        while changes:
            ends.flat[count] = np.uint64(at) + lowest_bit(changes)
            changes, count = changes & (changes - one), count + 1
    return count // 2


@kernel
def edge_distances(segments: Array, row: int, plane: int, out: Array) -> None:
    """The fewest steps along the axes out of the segments. ``plane`` may be ``row``.

    The way along x is known from a segment's ends; then come those from the rows and slices before it, and after it.
    Lanes beyond a segment write zeros the first time, where no distance is known yet, and true bounds the second time.
    """
    zero = register_of(out)
    lanes, numbers = lane_count(zero), load(zero, LANE_NUMBERS, 0)
    out[:] = 0
    for k in range(len(segments)):
        start, stop = int(segments[k, 0]), int(segments[k, 1])
        for at in range(start, stop, lanes):
            along = minimum(
                numbers + min(at - start + 1, _FAR), saturating_sub(min(stop - at, _FAR), numbers)
            )
            store(
                out, at, minimum(along, minimum(load(zero, out, at - row), load(zero, out, at - plane)) + 1)
            )
    for k in range(len(segments) - 1, -1, -1):
        for at in range(int(segments[k, 0]), int(segments[k, 1]), lanes):
            through = minimum(load(zero, out, at + row), load(zero, out, at + plane)) + 1
            store(out, at, minimum(load(zero, out, at), through))
