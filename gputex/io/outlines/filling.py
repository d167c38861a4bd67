"""Which pixels lie inside polygons. A pixel does if its centre does."""

from collections.abc import Sequence

import numpy as np

_CROSSINGS_AT_ONCE = 1 << 21


def windings(starts: np.ndarray, ends: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return how often closed paths wind round each pixel, modulo 256, given their edges' (row, column) ends.

    Pixel centres lie at whole numbers. One that lies on an edge counts if the inside is below it or to its right.
    """
    height, width = shape
    first, last = (
        np.ceil(np.minimum(np.maximum(points[:, 0], 0), height)).astype(np.intp) for points in (starts, ends)
    )
    counts = np.abs(last - first)
    changes = np.zeros((height, width + 1), np.uint8)
    step = max(1, _CROSSINGS_AT_ONCE // max(height, 1))
    for begin in range(0, len(counts), step):
        edges = np.repeat(np.arange(begin, min(begin + step, len(counts))), counts[begin : begin + step])
        rows = np.minimum(first, last)[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
        y, x = starts[edges].T
        down, right = (ends[edges] - starts[edges]).T
        columns = np.ceil(np.minimum(np.maximum(x + (rows - y) * right / down, 0), width)).astype(np.intp)
        np.add.at(changes.ravel(), rows * (width + 1) + columns, np.sign(down).astype(np.int8).view(np.uint8))
    return np.cumsum(changes, axis=1, out=changes)[:, :-1]
