"""The ranklet transform without sorting; docs/methods.md derives it.

Two pixels of a crop span a rectangle, a rows and b columns apart. With m = sgn(TL − BR) and
n = sgn(BL − TR), the rectangle adds LR = m + n and TB = m − n to the counts of a box of crops, whose
edges lie at fixed shifts from the rectangle's corners. So the signs are summed per corner pixel, apart
for near (≤ h) and far (> h) distances, and a prefix sum down and across turns them into counts.

The sweep takes one image row at a time as the rectangles' bottom row, and a vector lane owns a column.
"""

from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import (
    REGISTER_BYTES,
    aligned_zeros,
    copy,
    lane_count,
    load,
    maximum,
    minimum,
    register_of,
    running_sum,
    saturating_add,
    saturating_sub,
    splat,
    splat_last,
    store,
    zeros_of,
)
from gputex.core.arrays import Array
from gputex.core.blocks import round_up

from .array import pair_total

# A "quad" is (LR at the left corner, LR at the right, TB at the left, TB at the right).
# A row of the ring holds a quad for near b and one for far b, in each of three parts:
_TOP_NEAR, _TOP_FAR, _BOTTOM_NEAR = 0, 8, 16
_RING_ROW = 24


@helper
def _sum_signs(keys: Array, top: int, bottom: int, first: int, stop: int, missing: Any) -> Any:
    """The quad of the rectangles between two rows, summed over b in [first, stop).

    clamp(x, y − 1, y + 1) = y + sgn(x − y), which is three instructions with the addition; the y's are
    taken off afterwards, and the lanes may wrap meanwhile. ``missing`` counts the b that reach left of
    the image, where zeros were read.
    """
    one = splat(missing, 1)
    t, u = load(one, keys, top), load(one, keys, bottom)
    t_low, t_high = saturating_sub(t, one), saturating_add(t, one)
    u_low, u_high = saturating_sub(u, one), saturating_add(u, one)
    below_right = above_right = below_left = above_left = splat(one, 0)
    for b in range(first, stop):
        below_right += minimum(maximum(load(one, keys, bottom + b), t_low), t_high)
        above_right += minimum(maximum(load(one, keys, top + b), u_low), u_high)
        below_left += minimum(maximum(load(one, keys, bottom - b), t_low), t_high)
        above_left += minimum(maximum(load(one, keys, top - b), u_low), u_high)
    all_t, all_u = t * splat(one, stop - first), u * splat(one, stop - first)
    m_left, m_right = all_t - below_right, above_left - all_u + (missing & (u_low - u))
    if top == bottom:  # both diagonals are one pair; TB cancels between the top and the bottom corner
        return m_left, m_right, m_left, m_right
    n_left, n_right = all_u - above_right, below_left - all_t + (missing & (t_low - t))
    m_up = splat(one, 0)
    if first == 1:  # b = 0: both diagonals are one pair, and LR is 0
        m_up = t - minimum(maximum(u, t_low), t_high)
    return m_left + n_left, m_right + n_right, m_left - n_left + m_up, m_right - n_right + m_up


@helper
def _plus(p: Any, q: Any) -> Any:
    return p[0] + q[0], p[1] + q[1], p[2] + q[2], p[3] + q[3]


@helper
def _load_quad(like: Any, ring: Array, at: int) -> Any:
    lanes = lane_count(like)
    return (
        load(like, ring, at),
        load(like, ring, at + lanes),
        load(like, ring, at + 2 * lanes),
        load(like, ring, at + 3 * lanes),
    )


@helper
def _store_quad(ring: Array, at: int, quad: Any) -> None:
    lanes = lane_count(quad[0])
    store(ring, at, quad[0])
    store(ring, at + lanes, quad[1])
    store(ring, at + 2 * lanes, quad[2])
    store(ring, at + 3 * lanes, quad[3])


@kernel
def _step_down(
    keys: Array, y: int, x: int, r: int, missing: Array, ring: Array, steps: Array, margin: int
) -> None:
    """Add the rectangles whose bottom row is y, for one vector of columns from x on.

    ``ring`` keeps r + 1 rows of corner sums. What comes out in ``steps`` is the change from the crops
    that end on row y − 1 to those that end on row y: for each orientation, the parts that take effect
    where a column leaves a crop, crosses its middle and enters it.
    """
    key = register_of(keys)
    narrow, wide = zeros_of(ring, key), zeros_of(steps, key)
    lanes, h, pitch = lane_count(key), r // 2, keys.shape[1]
    row_size, base = _RING_ROW * lanes, x * _RING_ROW * (r + 1)
    now = y % (r + 1)
    newest = base + now * row_size
    middle = base + (now - h if now >= h else now - h + r + 1) * row_size
    oldest = base + (now + 1 if now < r else 0) * row_size
    bottom = y * pitch + margin + x
    nothing = (narrow, narrow, narrow, narrow)

    for far_b in range(2):
        first, stop = (h + 1, r) if far_b else (1, h + 1)
        quad = 4 * far_b * lanes
        lacking = load(key, missing, far_b * missing.shape[1] + x)
        _store_quad(ring, newest + quad + _TOP_NEAR * lanes, nothing)
        _store_quad(ring, newest + quad + _TOP_FAR * lanes, nothing)
        near = total = nothing
        slot = now
        for a in range(min(r, y + 1)):
            signs = _sum_signs(keys, bottom - a * pitch, bottom, first, stop, lacking)
            at = base + slot * row_size + quad + (_TOP_FAR if a > h else _TOP_NEAR) * lanes
            _store_quad(ring, at, _plus(_load_quad(narrow, ring, at), signs))
            total = _plus(total, signs)
            if a <= h:
                near = total
            slot = slot - 1 if slot else r
        _store_quad(ring, newest + quad + _BOTTOM_NEAR * lanes, near)

        leaving_near = _load_quad(wide, ring, oldest + quad + _TOP_NEAR * lanes)
        leaving_far = _load_quad(wide, ring, oldest + quad + _TOP_FAR * lanes)
        above = _load_quad(wide, ring, middle + quad + _TOP_NEAR * lanes)
        below = _load_quad(wide, ring, middle + quad + _BOTTOM_NEAR * lanes)
        # ``total`` may have wrapped; its near and its far part each fit.
        far = total[0] - near[0], total[1] - near[1], total[2] - near[2], total[3] - near[3]
        inside_left = wide + near[0] + far[0] - leaving_near[0] - leaving_far[0]
        inside_right = wide + near[1] + far[1] - leaving_near[1] - leaving_far[1]
        same_left = above[0] + below[0] - near[0] - leaving_near[0]
        same_right = above[1] + below[1] - near[1] - leaving_near[1]
        split_left = above[2] - below[2] + far[2] - leaving_far[2]
        split_right = above[3] - below[3] + far[3] - leaving_far[3]

        at, line = margin + x, steps.shape[2]
        if not far_b:
            store(steps, at + line, inside_left - inside_right)
            store(steps, at + 7 * line, same_left - same_right + split_left + split_right)
            near_left, near_right = split_left, split_right
        else:
            store(steps, at, inside_left)
            store(steps, at + 2 * line, inside_right)
            store(steps, at + 3 * line, near_left + split_left)
            store(steps, at + 5 * line, near_right + split_right)
            store(steps, at + 6 * line, same_left + near_left)
            store(steps, at + 8 * line, same_right - near_right)


@kernel
def _step_across(steps: Array, margin: int, r: int, width: int, columns: Array, sums: Array) -> None:
    """Add one row's steps to ``columns``, and leave their prefix sums, the counts, in ``sums``."""
    zero = register_of(columns)
    line = steps.shape[2]
    for orientation in range(3):
        carry = zero
        at, row = 3 * orientation * line + margin, orientation * columns.shape[1]
        for x in range(0, width, lane_count(zero)):
            column = load(zero, columns, row + x) - load(zero, steps, at + x - r)
            column += load(zero, steps, at + line + x - r // 2) + load(zero, steps, at + 2 * line + x)
            store(columns, row + x, column)
            running = running_sum(column)
            store(sums, row + x, running + carry)
            carry += splat_last(running)


@kernel
def _quantise(sums: Array, total: int, levels: Array) -> None:
    """⌊(20|S| + M) / 2M⌋ by a multiplication.

    The added half keeps the quotient 2⁻³² or more from a whole number, far beyond float64's error, so the
    result is the integer division's.
    """
    slope, start = 10 / total, (total + 0.5) / (2 * total)
    for i in range(len(sums)):
        value = np.float64(sums[i])
        levels[i] = 10 + np.int32(value * slope + (start if value > 0 else -start))


@kernel
def _sweep(
    images: Array, r: int, total: int, counts: Array, levels: Array, margin: int, scratch: tuple[Array, ...]
) -> None:
    keys, missing, ring, steps, columns, sums, quantised = scratch
    n, height, width = images.shape
    crops = width - r + 1
    for i in range(n):
        ring[:] = 0
        columns[:] = 0
        for y in range(height):
            copy(images, (i * height + y) * width, keys, y * keys.shape[1] + margin, width)
        for y in range(height):
            for x in range(0, width, lane_count(register_of(keys))):
                _step_down(keys, y, x, r, missing, ring, steps, margin)
            _step_across(steps, margin, r, width, columns, sums)
            if y < r - 1:
                continue
            if levels.size:
                _quantise(sums, total, quantised)
            for orientation in range(3):
                start, plane = orientation * columns.shape[1] + r - 1, 3 * i + orientation
                if levels.size:
                    at = (plane * levels.shape[2] + y - r + 1) * levels.shape[3]
                    copy(quantised, start, levels, at, crops)
                else:
                    copy(sums, start, counts, (plane * counts.shape[2] + y - r + 1) * crops, crops)


def _lane_types(keys: np.dtype[Any], window: int) -> tuple[np.dtype[Any], type, type]:
    """The narrowest types for the keys, a corner's sums and a row's steps.

    With h = window / 2, a sum over b reaches 2h + 1 in the keys' width, a corner's sum 2h(h + 1), and a
    step sixteen times that.
    """
    if window > 126 and keys.itemsize == 1:
        keys = np.dtype(np.uint16)
    if window > 62 or keys.itemsize == 4:
        return keys, np.int32, np.int32
    return keys, np.int8 if window <= 14 and keys.itemsize == 1 else np.int16, np.int16


def transform(images: Array, window: int, out: Array) -> None:
    """Fill ``out`` from (n, H, W) keys: with counts if it is int32, or with levels if it is uint8."""
    key_type, sum_type, step_type = _lane_types(images.dtype, window)
    height, width = images.shape[1:]
    lanes, h = REGISTER_BYTES // key_type.itemsize, window // 2
    margin, padded = round_up(window, lanes), round_up(width, lanes)
    x = np.arange(padded)
    missing = np.minimum(np.maximum(np.array([[h], [window - 1]]) - x, 0), [[h], [h - 1]])
    scratch = (
        aligned_zeros((height + 1, margin + padded), key_type),
        missing.astype(key_type),
        aligned_zeros((padded * _RING_ROW * (window + 1),), sum_type),
        aligned_zeros((3, 3, margin + padded), step_type),
        aligned_zeros((3, padded), np.int32),
        aligned_zeros((3 * padded,), np.int32),
        aligned_zeros((3 * padded,), np.uint8),
    )
    counts, levels = (out if out.dtype == kind else np.empty((0,) * 4, kind) for kind in (np.int32, np.uint8))
    _sweep(
        np.ascontiguousarray(images, key_type), window, pair_total(window), counts, levels, margin, scratch
    )


def signed_counts(keys: Array, window: int) -> Array:
    n, height, width = keys.shape
    out = np.empty((n, 3, height - window + 1, width - window + 1), np.int32)
    transform(keys, window, out)
    return out
