"""Incrementing the cells of a table, which no vector instruction does."""

import numpy as np

from gputex.core.arrays import Array

from .jit import helper


@helper
def tally(cells: Array, length: int, table: Array) -> None:
    """Add 1 to the flat ``table`` at each of the first ``length`` unsigned cells."""
    one = np.uint64(1)  # an unsigned index needs no test for its sign
    for quad in range(length // 4):
        i = np.uint64(4 * quad)
        a, b, c, d = cells[i], cells[i + one], cells[i + one + one], cells[i + one + one + one]
        table[a] += 1
        table[b] += 1
        table[c] += 1
        table[d] += 1
    for rest in range(length - length % 4, length):
        table[cells[np.uint64(rest)]] += 1
