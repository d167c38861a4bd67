"""The CPU kernel that counts pairs of levels."""

from collections.abc import Sequence

import numpy as np

from gputex.backends.cpu.jit import helper, kept_by_thread, kernel, tally
from gputex.backends.cpu.simd import (
    REGISTER_BYTES,
    aligned_zeros,
    lane_count,
    load,
    opaque,
    register_of,
    store,
    zeros_of,
)
from gputex.core.arrays import Array
from gputex.core.blocks import round_up

from .array import Pairing, as_table, neighbours
from .cpu_neighbours import LEAST_CELLS, MOST_BINS, neighbour_counts

_CELLS_AT_ONCE = 2048
_COPIES = 4
"""Neighbouring pairs often share a cell, and increments of one address wait for each other. Small tables
are therefore kept four times over, and used in turn."""


@helper
def _write_cells(
    planes: Array, first: int, second: int, length: int, bins: int, turns: Array, cells: Array, at: int
) -> None:
    """Write the table's cell for each of ``length`` pairs. ``turns`` says where each lane's copy of it starts."""
    like = register_of(cells)
    lanes, copies = lane_count(like), load(like, turns, 0)
    if length < lanes:
        for i in range(length):
            cells[at + i] = planes.flat[first + i] * bins + planes.flat[second + i]
        return
    i, last = 0, length - lanes
    while opaque(i) < last:
        store(cells, at + i, load(like, planes, first + i) * bins + load(like, planes, second + i) + copies)
        i += lanes
    store(
        cells, at + last, load(like, planes, first + last) * bins + load(like, planes, second + last) + copies
    )


@helper
def _empty_into(tables: Array, copies: int, out: Array, at: int) -> None:
    """Move the sum of the copies to ``out``. Whole vectors are written, which leaves zeros just beyond the matrix."""
    zero, size = zeros_of(tables, register_of(out)), len(tables) // copies
    for cell in range(0, out.shape[2], lane_count(zero)):
        total = load(zero, tables, cell)
        store(tables, cell, zero)
        if copies == _COPIES:
            for copy in range(1, _COPIES):
                total += load(zero, tables, copy * size + cell)
                store(tables, copy * size + cell, zero)
        store(out, at + cell, total)


@kernel
def _count(
    planes: Array,
    pairings: Array,
    bins: int,
    copies: int,
    turns: Array,
    cells: Array,
    tables: Array,
    out: Array,
) -> None:
    n, height, width = planes.shape
    for i in range(n):
        for k in range(len(pairings)):
            y0, x0, y1, x1, rows, columns = pairings[k]
            filled = 0
            for x in range(0, columns, _CELLS_AT_ONCE):
                length = min(_CELLS_AT_ONCE, columns - x)
                first, second = (i * height + y0) * width + x0 + x, (i * height + y1) * width + x1 + x
                for y in range(rows):
                    _write_cells(
                        planes, first + y * width, second + y * width, length, bins, turns, cells, filled
                    )
                    filled += length
                    if filled >= _CELLS_AT_ONCE:
                        tally(cells, filled, tables)
                        filled = 0
            tally(cells, filled, tables)
            _empty_into(tables, copies, out, (i * len(pairings) + k) * bins * bins)


@kept_by_thread
def _scratch(bins: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    copies = _COPIES if bins <= 48 else 1
    cells = aligned_zeros((2 * _CELLS_AT_ONCE,), np.uint16 if bins <= 256 else np.uint32)
    size = round_up(bins * bins, 16) + 16  # copies that lay a whole page apart would pass for one address
    turns = (np.arange(REGISTER_BYTES) % copies * size).astype(cells.dtype)
    return copies, turns, cells, aligned_zeros((copies * size,), np.int32)


def pair_counts(planes: np.ndarray, pairings: Sequence[Pairing], bins: int) -> np.ndarray:
    n = len(planes)
    rows, columns = planes.shape[1] - 1, planes.shape[2] - 1
    if bins <= MOST_BINS and rows * columns >= LEAST_CELLS and pairings == neighbours(rows, columns):
        return neighbour_counts(planes, bins)
    out = np.empty(n * len(pairings) * bins * bins + REGISTER_BYTES, np.int64)[:-REGISTER_BYTES]
    copies, turns, cells, tables = _scratch(bins)
    matrices = out.reshape(n, len(pairings), -1)
    _count(planes, as_table(tuple(pairings)), bins, copies, turns, cells, tables, matrices)
    return out.reshape(n, len(pairings), bins, bins)
