"""The counts of array_counts.py for one item, a few hundred voxels at a time.

A vector lane owns a voxel, and notes all that its neighbours tell. The loops that then tally those notes have hardly a
branch that depends on the levels, which are too irregular to predict.
"""

from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kernel, tally
from gputex.backends.cpu.simd import (
    equal,
    lane_bits,
    lane_count,
    load,
    lowest_bit,
    maximum,
    minimum,
    opaque,
    register_of,
    saturating_sub,
    store,
    zeros_of,
)
from gputex.core.arrays import Array

from .array_counts import NEIGHBOURS

_LANE_NUMBERS = np.arange(64, dtype=np.uint16)

_FAR = 1 << 15
"""No voxel is further from the edge, since an item has fewer than 2³¹."""

_AT_ONCE = 512
ROOM = _AT_ONCE + 32
"""Each row of notes has this length."""

# The rows of notes: three for the neighbourhood's tables, and two with a bit for each direction, the last one lowest.
_DEPENDENCE_CELL, _TONE_CELL, _TONE_DIFFERENCE, _LINKED, _ENDS_LONG_RUN = range(5)
NOTES = 5

_u = np.uint64


@kernel
def find_segments(levels: Array, first: int, size: int, ends: Array) -> int:
    """Fill ``ends`` with the start and the stop of each segment of non-zero levels, and return their number."""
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
    """Fill ``out`` with the fewest steps along the axes that lead out of the segments. ``plane`` may be ``row``.

    The way along x is known from a segment's ends; then come those from the rows and slices before it, and after it.
    Lanes beyond a segment write zeros the first time, where no distance is known yet, and true bounds the second time.
    """
    zero = register_of(out)
    lanes, numbers = lane_count(zero), load(zero, _LANE_NUMBERS, 0)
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


@helper
def _note(
    levels: Array, at: int, offsets: Array, bases: Array, pitch: int, notes: Array, cells: Array, held: int
) -> None:
    """Write a vector of voxels' notes; and in ``cells``, each direction's pair from its base on, then their row."""
    zero = register_of(levels)
    centres, wide = load(zero, levels, at), zeros_of(cells, zero)
    row = load(wide, levels, at) * pitch
    total = absent = same = linked = ends = zero
    for k in range(len(offsets)):
        offset = offsets[k]
        before, after = load(zero, levels, at - offset), load(zero, levels, at + offset)
        store(cells, k * ROOM + held, row + before + load(wide, bases, 32 * k))
        back, ahead = equal(before, centres), equal(after, centres)
        total = total + before + after
        absent = absent + equal(before, 0) + equal(after, 0)
        same = same - back - ahead
        linked = linked + linked - back
        ends = ends + ends - (back & equal(load(zero, levels, at - 2 * offset), centres) & equal(ahead, 0))
    store(cells, len(offsets) * ROOM + held, row)
    present = absent + 2 * len(offsets)
    expected = centres * present
    store(notes, _DEPENDENCE_CELL * ROOM + held, centres * NEIGHBOURS + same)
    store(notes, _TONE_CELL * ROOM + held, centres * NEIGHBOURS + present)
    store(
        notes,
        _TONE_DIFFERENCE * ROOM + held,
        maximum(expected, total) - minimum(expected, total) - equal(present, 0),
    )
    store(notes, _LINKED * ROOM + held, linked)
    store(notes, _ENDS_LONG_RUN * ROOM + held, ends)


@kernel
def _tally_pairs(cells: Array, held: int, pairs: Array, triples: Array) -> None:
    """Count the pairs. With a table of (own level, one neighbour's, another's), one increment serves two directions."""
    single, own_rows = 0, cells[-1]
    if triples.size:
        for single in range(2, len(cells), 2):
            both, other, rows = cells[single - 2], cells[single - 1], np.uint16(len(triples))
            for i in range(held):
                both[i] = np.uint16(both[i] * rows) + np.uint16(other[i] - own_rows[i])
            tally(both, held, triples.flat)
    for direction in range(single, len(cells) - 1):
        tally(cells[direction], held, pairs.flat)


@kernel
def _count_long_runs(
    levels: Array, places: Array, ends: Array, backs: Array, waiting: Array, runs: Array, longest: int
) -> int:
    """Add the runs of three voxels or more to (matrices, levels, lengths from 1). The others follow from the pairs."""
    count = _u(0)
    for i in range(len(places)):
        waiting[count] = i
        count += _u(ends[i] != 0)
    while count:
        left = _u(0)
        for i in waiting[:count]:
            bits, at = _u(ends[i]), _u(places[i])
            bit, level = lowest_bit(bits), levels[at]
            further, at = _u(2), at - _u(3) * backs[bit]
            while levels[at] == level:
                further, at = further + _u(1), at - backs[bit]
            runs[_u(len(runs) - 1) - min(bit, _u(len(runs) - 1)), level, further] += 1
            longest, ends[i], waiting[left] = max(longest, int(further) + 1), bits & (bits - _u(1)), i
            left += _u(ends[i] != 0)
        count = left
    return longest


@helper
def _smaller(a: Any, b: Any) -> Any:
    """Return the smaller number without the branch that the compiler would make of ``min``."""
    gap = np.int64(b) - np.int64(a)
    return _u(np.int64(a) + (gap & opaque(gap >> 63)))


@helper
def _first_part(parents: Array, part: Array) -> Array:
    """Return the first part of a part's zone. That is nearly always within two steps, which take no branch."""
    first = parents[parents[part]]
    while parents[first] != first:
        parents[first] = parents[parents[first]]
        first = parents[first]
    return first


@kernel
def _grow_zones(
    places: Array, linked: Array, backs: Array, apart: Array, parts: Any, waiting: Any, found: int
) -> int:
    """A voxel joins the part of its first linked neighbour, or begins one. Its other links then join parts.

    Two linked neighbours that touch are joined already, so ``apart`` has for each bit those that do not.
    ``parts`` has, at each one's first voxel, its parent, size and distance; and lists ``found`` of those voxels.
    """
    (parents, sizes, nearest, firsts), (more, ours, theirs), listed, count = parts, waiting, _u(found), _u(0)
    for i in range(len(places)):
        bits, at = _u(linked[i]), _u(places[i])
        bit = lowest_bit(bits | _u(1 << 15))
        root = parents[at] = parents[at - backs[bit]]
        sizes[root] += 1
        nearest[root] = _smaller(nearest[root], nearest[at])
        firsts[listed], listed = at, listed + _u(bits == 0)
        bits &= apart[bit]
        linked[i], more[count], count = bits, i, count + _u(bits != 0)
    while count:
        left = differing = _u(0)
        for i in more[:count]:
            bits, at = _u(linked[i]), _u(places[i])
            a, b = parents[at], parents[at - backs[lowest_bit(bits)]]
            ours[differing], theirs[differing], differing = a, b, differing + _u(a != b)
            bits &= apart[lowest_bit(bits)]
            linked[i], more[left], left = bits, i, left + _u(bits != 0)
        for k in range(differing):
            a, b = _first_part(parents, ours[k]), _first_part(parents, theirs[k])
            first = _smaller(a, b)
            parents[_u(a) + _u(b) - first] = parents[ours[k]] = parents[theirs[k]] = first
        count = left
    return int(listed)


@kernel
def count_item(
    levels: Array, segments: Array, directions: Any, parts: Any, tables: Any, scratch: Any
) -> tuple[int, int]:
    """Fill the tables and the zones' parts; return the number of parts, and a length that no run passes.

    Places are those in ``levels``.
    """
    offsets, backs, apart, bases = directions
    pairs, triples, runs, dependence, tones = tables
    notes, cells, places, waiting = scratch
    lanes = lane_count(register_of(levels))
    numbers = load(zeros_of(places, register_of(levels)), _LANE_NUMBERS, 0)
    held = found = 0
    longest = 2
    for k in range(len(segments)):
        stop = int(segments[k, 1])
        for at in range(int(segments[k, 0]), stop, lanes):
            _note(levels, at, offsets, bases, pairs.shape[2], notes, cells, held)
            store(places, held, numbers + at)
            store(parts[0], at, numbers + at)
            store(parts[1], at, numbers - numbers)
            held += min(lanes, stop - at)
            if held < _AT_ONCE and (k + 1 < len(segments) or at + lanes < stop):
                continue
            _tally_pairs(cells, held, pairs, triples)
            tally(notes[_DEPENDENCE_CELL], held, dependence.flat)
            for i in range(held):
                tones.flat[notes[_TONE_CELL, _u(i)]] += notes[_TONE_DIFFERENCE, _u(i)]
            longest = _count_long_runs(
                levels, places[:held], notes[_ENDS_LONG_RUN], backs, waiting[0], runs, longest
            )
            found = _grow_zones(places[:held], notes[_LINKED], backs, apart, parts, waiting, found)
            held = 0
    return found, longest


@kernel
def gather_zones(parts: Any, found: int) -> int:
    """Add each part to its zone's first part, list only the first parts, and return their number."""
    (parents, sizes, nearest, firsts), count = parts, _u(0)
    for part in firsts[:found]:
        first = parents[part] = parents[parents[part]]
        sizes[first] += sizes[part] & opaque(np.int64(first) - part >> 63)
        nearest[first] = _smaller(nearest[first], nearest[part])
        firsts[count], count = part, count + _u(first == part)
    return int(count)
