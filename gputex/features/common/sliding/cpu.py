"""Maps of statistics, from histograms that slide over a plane of levels.

Each pairing turns the plane into a plane of cells, of which a tile's matrix is the histogram over a box. One
step moves that box by a stride, so only a strip leaves it and a strip enters it.
"""

import numpy as np

from gputex.backends.cpu.jit import helper
from gputex.core.arrays import Array


@helper
def add_box(cells: Array, top: int, rows: int, left: int, columns: int, histogram: Array, sign: int) -> None:
    for y in range(top, top + rows):
        for x in range(left, left + columns):
            histogram[cells[np.uint64(y), np.uint64(x)]] += sign


@helper
def move_box(
    cells: Array, top: int, rows: int, left: int, columns: int, stride: int, histogram: Array, sign: int
) -> None:
    """Move a box to ``left`` from one stride before it."""
    moved = min(stride, columns)
    leaving, entering = left - stride, left + columns - moved
    for y in range(top, top + rows):
        for x in range(moved):
            histogram[cells[np.uint64(y), np.uint64(leaving + x)]] -= sign
            histogram[cells[np.uint64(y), np.uint64(entering + x)]] += sign
