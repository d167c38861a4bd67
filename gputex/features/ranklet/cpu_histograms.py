"""The ranklet transform of bytes, in a time that does not depend on the window; docs/methods.md derives it.

For two h×h blocks with the cumulative histograms a and b, Σ sgn over their pairs is
U = Σ_v (a(v + 1) − a(v − 1))·b(v) − h⁴. A count is four such U between the quarters of its crop. The histograms of
columns slide down, those of blocks slide across, and a vector lane owns a grey level.
"""

from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kept_by_thread, kernel
from gputex.backends.cpu.simd import (
    aligned_zeros,
    lane_count,
    lane_sum,
    load,
    paired_products,
    register_of,
    store,
)
from gputex.core.arrays import Array

_LEVELS = 256
_FIRST = 32
_PITCH = _LEVELS + 2 * _FIRST
"""A block's histogram has a(−1) = 0 before it, and a(256) = h² after it."""

_STEP = np.repeat(np.array([0, 1], np.uint8), _LEVELS)
"""From place 256 − x on, it is the cumulative histogram of one pixel x."""


@helper
def _slide_down(image: Array, entering: int, leaving: int, columns: Array) -> None:
    """Add one row to each column's histogram, and take one out unless its number is negative."""
    like = register_of(columns)
    for x in range(image.shape[1]):
        gained = _LEVELS - np.int64(image[entering, x])
        lost = _LEVELS - np.int64(image[leaving, x]) if leaving >= 0 else 0
        for v in range(0, _LEVELS, lane_count(like)):
            change = load(like, _STEP, gained + v) - load(like, _STEP, lost + v)
            store(columns, x * _LEVELS + v, load(like, columns, x * _LEVELS + v) + change)


@helper
def _slide_across(columns: Array, h: int, x: int, blocks: Array, before: int, at: int) -> None:
    """Put the block that ends at column x at ``at``, from the one before it. The last column is empty."""
    like = register_of(blocks)
    entering = x * _LEVELS
    leaving = (x - h if x >= h else len(columns) - 1) * _LEVELS
    for v in range(0, _LEVELS, lane_count(like)):
        change = load(like, columns, entering + v) - load(like, columns, leaving + v)
        store(blocks, at + v, load(like, blocks, before + v) + change)


@helper
def _compare(blocks: Array, left: int, right: int, below: int) -> Any:
    """Return sums of U between the quarters, each with its h⁴: all across, diagonals, rows, and the left column."""
    like = register_of(blocks)
    top = falling = rising = bottom = down = paired_products(like, like)
    for v in range(0, _LEVELS, lane_count(like)):
        upper = load(like, blocks, left + v + 1) - load(like, blocks, left + v - 1)
        lower = load(like, blocks, left + below + v + 1) - load(like, blocks, left + below + v - 1)
        top_right, bottom_right = load(like, blocks, right + v), load(like, blocks, right + below + v)
        top += paired_products(upper, top_right)
        falling += paired_products(upper, bottom_right)
        rising += paired_products(lower, top_right)
        bottom += paired_products(lower, bottom_right)
        down += paired_products(upper, load(like, blocks, left + below + v))
    return (
        lane_sum(top + falling + rising + bottom),
        lane_sum(falling - rising),
        lane_sum(top - bottom),
        lane_sum(down),
    )


@kernel
def _row_of_counts(columns: Array, h: int, blocks: Array, sums: Array, out: Array, y: int) -> None:
    """Fill row y of ``out``. ``blocks`` is a ring of the last ones in both bands of h rows, then an empty one.

    ``blocks`` is a ring of the last blocks in the upper and the lower band of h rows, with an empty one after it.
    """
    width, ring = columns.shape[1] - 1, blocks.shape[0] - 1
    before, newest, left = ring * 2 * _PITCH + _FIRST, 0, ring - h - 1
    # The comparison runs a step behind, so that it reads nothing that is still being stored.
    for x in range(width + h + 1):
        at = newest * 2 * _PITCH + _FIRST
        if x < width:
            _slide_across(columns[0], h, x, blocks, before, at)
            _slide_across(columns[1], h, x, blocks, before + _PITCH, at + _PITCH)
        if x >= 2 * h:
            found = _compare(blocks, left * 2 * _PITCH + _FIRST, before, _PITCH)
            sums[0, x - 2 * h], sums[1, x - 2 * h], sums[2, x - 2 * h], sums[3, x - 2 * h] = found
        before, newest, left = at, newest + 1 if newest + 1 < ring else 0, left + 1 if left + 1 < ring else 0
    across, diagonals, rows, downs, right_downs = sums[0], sums[1], sums[2], sums[3], sums[3, h:]
    vertical, horizontal, diagonal = out[0, y], out[1, y], out[2, y]
    for x in range(len(vertical)):
        vertical[x] = across[x] - 4 * h**4
        horizontal[x] = downs[x] + right_downs[x] + diagonals[x] - 2 * h**4
        diagonal[x] = rows[x] + downs[x] - right_downs[x]


@kernel
def _transform(images: Array, h: int, columns: Array, blocks: Array, sums: Array, out: Array) -> None:
    for i in range(len(images)):
        columns[:] = 0
        for y in range(1 - h, out.shape[2]):
            _slide_down(images[i], y + h - 1, y - 1, columns[0])
            _slide_down(images[i], y + 2 * h - 1, y + h - 1 if y > 0 else -1, columns[1])
            if y >= 0:
                _row_of_counts(columns, h, blocks, sums, out[i], y)


@kept_by_thread
def _scratch(width: int, h: int) -> tuple[np.ndarray, ...]:
    blocks = aligned_zeros((h + 3, 2, _PITCH), np.int16)
    blocks[:, :, _FIRST + _LEVELS] = h * h
    return aligned_zeros((2, width + 1, _LEVELS), np.uint8), blocks, np.empty((4, width), np.uint32)


def signed_counts(images: np.ndarray, window: int) -> np.ndarray:
    n, height, width = images.shape
    out = np.empty((n, 3, height - window + 1, width - window + 1), np.int32)
    columns, blocks, sums = _scratch(width, window // 2)
    _transform(np.ascontiguousarray(images), window // 2, columns, blocks, sums, out)
    return out
