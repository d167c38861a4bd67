"""Counting pairs of levels."""

from collections.abc import Sequence

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import aligned_zeros, lane_count, load, register_of, splat, store
from gputex.core.arrays import Array

from .array import Pairing

_CELLS_AT_ONCE = 2048
_COPIES = 4
"""Neighbouring pairs often share a cell, and increments of one address wait for each other. Small tables
are therefore kept four times over, and used in turn."""


@helper
def _write_cells(
    planes: Array, first: int, second: int, length: int, bins: int, cells: Array, at: int
) -> None:
    zero = register_of(cells)
    lanes = lane_count(zero)
    if length < lanes:
        for i in range(length):
            cells[at + i] = planes.flat[first + i] * bins + planes.flat[second + i]
        return
    for i in range(0, length, lanes):
        i = min(i, length - lanes)
        store(
            cells, at + i, load(zero, planes, first + i) * splat(zero, bins) + load(zero, planes, second + i)
        )


@helper
def _tally(cells: Array, length: int, tables: Array) -> None:
    last = len(tables) - 1
    a, b, c, d = tables[0], tables[min(1, last)], tables[min(2, last)], tables[last]
    one = np.uint64(1)
    for quad in range(length // 4):
        i = np.uint64(4 * quad)
        a[cells[i]] += 1
        b[cells[i + one]] += 1
        c[cells[i + one + one]] += 1
        d[cells[i + one + one + one]] += 1
    for rest in range(length - length % 4, length):
        a[cells[rest]] += 1


@kernel
def _count(planes: Array, pairings: Array, bins: int, cells: Array, tables: Array, out: Array) -> None:
    n, height, width = planes.shape
    for i in range(n):
        for k in range(len(pairings)):
            y0, x0, y1, x1, rows, columns = pairings[k]
            filled = 0
            for y in range(rows):
                first, second = (i * height + y0 + y) * width + x0, (i * height + y1 + y) * width + x1
                for x in range(0, columns, _CELLS_AT_ONCE):
                    length = min(_CELLS_AT_ONCE, columns - x)
                    _write_cells(planes, first + x, second + x, length, bins, cells, filled)
                    filled += length
                    if filled >= _CELLS_AT_ONCE:
                        _tally(cells, filled, tables)
                        filled = 0
            _tally(cells, filled, tables)
            total = out[i, k]
            for copy in range(len(tables)):
                table = tables[copy]
                for cell in range(bins * bins):
                    total[cell] += table[cell]
                    table[cell] = 0


def pair_counts(planes: Array, pairings: Sequence[Pairing], bins: int) -> Array:
    out = np.zeros((len(planes), len(pairings), bins * bins), np.int64)
    cells = aligned_zeros((2 * _CELLS_AT_ONCE,), np.uint16 if bins <= 256 else np.uint32)
    tables = aligned_zeros((_COPIES if bins <= 48 else 1, bins * bins), np.uint32)
    _count(planes, np.array(pairings, np.int64), bins, cells, tables, out)
    return out.reshape(len(planes), len(pairings), bins, bins)
