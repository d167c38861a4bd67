"""Counting pairs of levels, for ranklet planes and for grey-level co-occurrence alike."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.features.common.array import tally


class Pairing(NamedTuple):
    """Two equal rectangles of a plane, by their first pixels and their size, paired pixel by pixel."""

    first_y: int
    first_x: int
    second_y: int
    second_x: int
    rows: int
    columns: int

    def strip(self, top: int, bottom: int) -> "Pairing":
        """Return the pairing of only the rows ``top`` to ``bottom`` of the two rectangles."""
        rows = min(bottom, self.rows) - top
        if rows <= 0:
            return NO_PAIRS
        return self._replace(first_y=self.first_y + top, second_y=self.second_y + top, rows=rows)


NO_PAIRS = Pairing(0, 0, 0, 0, 0, 0)


@lru_cache(maxsize=1024)
def at_offset(height: int, width: int, dy: int, dx: int) -> Pairing:
    """Return the pairing of every pixel p of a plane with p + (dy, dx), where that lies in the plane too."""
    if abs(dy) >= height or abs(dx) >= width:
        return NO_PAIRS
    return Pairing(max(0, -dy), max(0, -dx), max(0, dy), max(0, dx), height - abs(dy), width - abs(dx))


@lru_cache(maxsize=1024)
def neighbours(rows: int, columns: int) -> tuple[Pairing, ...]:
    """Return the pairings at 0°, 45°, 90° and 135° in each 2×2 cell of a (rows + 1, columns + 1) plane.

    Every pair of neighbours belongs to one cell, so the counts of adjoining blocks add up.
    """
    corners = [(0, 0, 0, 1), (1, 0, 0, 1), (1, 0, 0, 0), (1, 1, 0, 0)]
    return tuple(Pairing(*corner, rows, columns) for corner in corners)


def pair_counts(xp: Module, planes: Array, pairings: Sequence[Pairing], bins: int) -> Array:
    """Return (n, pairings, bins, bins) int64 counts for (n, H, W) planes whose values are below ``bins``."""
    n = len(planes)
    counts = xp.zeros((n, len(pairings), bins, bins), np.int64)
    plane_rows = xp.arange(n)[:, None, None] * bins
    for k, (y0, x0, y1, x1, rows, columns) in enumerate(pairings):
        if rows and columns:
            first = planes[:, y0 : y0 + rows, x0 : x0 + columns]
            second = planes[:, y1 : y1 + rows, x1 : x1 + columns]
            cells = (plane_rows + first) * bins + second
            counts[:, k] = tally(xp, cells, n * bins * bins).reshape(n, bins, bins)
    return counts


@lru_cache(maxsize=1024)
def as_table(pairings: tuple[tuple[int, ...], ...]) -> np.ndarray:
    """Return the pairings as the kernels take them: an int32 array with a row for each."""
    return np.array(pairings, np.int32)
