"""The CPU kernel that counts the four pairs of `neighbours` in two increments.

Of a cell's corners A B / C D, the triple (B, C, A) has a table of its own, whose margins are three of the matrices.
"""

import numpy as np

from gputex.backends.cpu.jit import helper, kept_by_thread, kernel, tally
from gputex.backends.cpu.simd import (
    aligned_zeros,
    eight_of,
    lane_count,
    lane_sum,
    load,
    opaque,
    register_of,
    store,
)
from gputex.core.arrays import Array

MOST_BINS = 24
LEAST_CELLS = 1 << 12
"""In a plane of fewer 2×2 cells, summing the table would cost more than it saves."""

_SQUARE = MOST_BINS * MOST_BINS
_TRIPLES = MOST_BINS * _SQUARE
_COPIES = 4
_AT_ONCE = 2048


@helper
def _write_cells(planes: Array, top: int, width: int, turns: Array, cells: Array, at: int) -> None:
    like = register_of(cells)
    a, b = load(like, planes, top), load(like, planes, top + 1)
    c, d = load(like, planes, top + width), load(like, planes, top + width + 1)
    store(cells, at, b * _SQUARE + c * MOST_BINS + a)
    store(cells, at + lane_count(like), d * MOST_BINS + a + load(like, turns, 0))


@helper
def _empty_into(table: Array, margins: Array, out: Array) -> None:
    zero, bins = eight_of(table), out.shape[1]
    margins[:] = 0
    for b in range(bins):
        for c in range(bins):
            at = b * _SQUARE + c * MOST_BINS
            out[1, c, b] = total = lane_sum(
                load(zero, table, at) + load(zero, table, at + 8) + load(zero, table, at + 16)
            )
            if total:
                for a in range(0, MOST_BINS, 8):
                    some = load(zero, table, at + a)
                    by_b = b * MOST_BINS + a
                    by_c = _SQUARE + c * MOST_BINS + a
                    store(table, at + a, zero)
                    store(margins, by_b, load(zero, margins, by_b) + some)
                    store(margins, by_c, load(zero, margins, by_c) + some)
    for at in range(0, _SQUARE, 8):
        some = zero
        for copy in range(_COPIES):
            some += load(zero, table, _TRIPLES + copy * _SQUARE + at)
            store(table, _TRIPLES + copy * _SQUARE + at, zero)
        store(margins, 2 * _SQUARE + at, some)
    for i in range(bins):
        for a in range(bins):
            out[0, a, i], out[2, i, a], out[3, i, a] = margins[0, i, a], margins[1, i, a], margins[2, i, a]


@kernel
def _count(planes: Array, turns: Array, cells: Array, table: Array, margins: Array, out: Array) -> None:
    """Count each plane as one long row, and then take off the cells that this wraps round its edge."""
    (n, height, width), lanes = planes.shape, lane_count(register_of(cells))
    flat, length = planes.flat, (height - 1) * width - 1
    for i in range(n):
        first = i * height * width
        whole = first + length - length % lanes
        for start in range(first, whole, _AT_ONCE):
            at, stop = start, min(start + _AT_ONCE, whole)
            while opaque(at) != stop:
                _write_cells(planes, at, width, turns, cells, 2 * (at - start))
                at += lanes
            tally(cells, 2 * (stop - start), table)
        for change, places in (
            (1, range(whole, first + length)),
            (-1, range(first + width - 1, first + length, width)),
        ):
            for at in places:
                table[flat[at + 1] * _SQUARE + flat[at + width] * MOST_BINS + flat[at]] += change
                table[_TRIPLES + flat[at + width + 1] * MOST_BINS + flat[at]] += change
        _empty_into(table, margins, out[i])


@kept_by_thread
def _scratch() -> tuple[np.ndarray, ...]:
    return (
        (_TRIPLES + np.arange(32) % _COPIES * _SQUARE).astype(np.uint16),
        aligned_zeros((2 * _AT_ONCE,), np.uint16),
        aligned_zeros((_TRIPLES + _COPIES * _SQUARE,), np.int32),
        np.empty((3, MOST_BINS, MOST_BINS), np.int32),
    )


def neighbour_counts(planes: np.ndarray, bins: int) -> np.ndarray:
    turns, cells, table, margins = _scratch()
    _count(planes, turns, cells, table, margins, out := np.empty((len(planes), 4, bins, bins), np.int64))
    return out
