"""The ranklet transform without sorting; docs/methods.md derives it.

Two pixels of a crop span a rectangle, a rows and b columns apart. With m = sgn(TL − BR) and
n = sgn(BL − TR), the rectangle adds LR = m + n and TB = m − n to the counts of a box of crops, whose
edges lie at fixed shifts from the rectangle's corners. So the signs are summed per corner pixel, apart
for near (≤ h) and far (> h) distances, and a prefix sum down and across turns them into counts.

The sweep takes one image row at a time as the rectangles' bottom row, and a vector lane owns a column.
A small window's sums over b are partial sums of a larger one's, so all windows share one set of comparisons.
"""

from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import (
    copy,
    lane_count,
    load,
    maximum,
    minimum,
    opaque,
    register_of,
    running_sum,
    saturating_add,
    saturating_sub,
    signed_maximum,
    splat_last,
    store,
    zeros_of,
)
from gputex.core.arrays import Array

from .array import OUTSIDE

FRACTION_BITS = 11

# What a window's row in the kernels' tables holds: r; the k of its near and of all its b; three constants for
# `_levels`; and where in the output its planes start, with their size.
SIDE, NEAR, ALL, FOURTH, SHIFT, SLOPE, START, ROWS, COLUMNS = range(9)

SPARE_PLACES = 6
"""A window has so many more places in the ring than twice its side."""


@kernel
def _compare(
    keys: Array, y: int, at: int, depth: int, stops: Array, missing: Array, multiples: Array, table: Array
) -> None:
    """Fill ``table[a, k]`` with LR and TB, each at the left and the right corner, summed over b up to the k-th end.

    ``stops[a]`` lists the k that are needed, each with its end, up to a 0. clamp(x, y − 1, y + 1) = y + sgn(x − y),
    which is three instructions with the addition; the y's are taken off afterwards, and the lanes may wrap meanwhile.
    ``missing`` counts the b that reach left of the image, where zeros were read.
    """
    zero, lower = register_of(keys), keys[y]
    lanes, across, margin = lane_count(zero), lane_count(register_of(table)), len(missing) // 2
    # At a = 0 both diagonals are one pair, so this one adds nothing.
    u = u_low = u_high = load(zero, lower, at)
    for k in range(stops.shape[1]):
        store(multiples, k * lanes, u * stops[0, k, 1])
    for a in range(depth):
        upper = keys[np.uint64(y - a)]
        t = load(zero, upper, at)
        t_low, t_high = saturating_sub(t, 1), saturating_add(t, 1)
        upright = t - minimum(maximum(u, t_low), t_high)  # b = 0: one pair, and LR is 0
        below_right = above_right = below_left = above_left = zero
        left = right = at
        for j in range(stops.shape[1]):
            k, end = stops[a, j, 0], stops[a, j, 1]
            if not end:
                break
            stop = opaque(at + end)
            while True:
                left, right = opaque(left - 1), opaque(right + 1)
                below_right += minimum(maximum(load(zero, lower, right), t_low), t_high)
                above_right += minimum(maximum(load(zero, upper, right), u_low), u_high)
                below_left += minimum(maximum(load(zero, lower, left), t_low), t_high)
                above_left += minimum(maximum(load(zero, upper, left), u_low), u_high)
                if right == stop:
                    break
            all_t, all_u = t * end, load(zero, multiples, k * lanes)
            m_left, n_left = all_t - below_right, all_u - above_right
            m_right, n_right = above_left - all_u, below_left - all_t
            if left < margin:
                lacking = load(zero, missing, left)
                m_right += lacking & (u_low - u)
                n_right += lacking & (t_low - t)
            quad = (
                m_left + n_left,
                m_right + n_right,
                m_left - n_left + upright,
                m_right - n_right + upright,
            )
            _store_quad(table, a * table.shape[1] + 4 * across * k + at % across, quad)
        u_low, u_high = saturating_sub(u, 1), saturating_add(u, 1)


@helper
def _plus(p: Any, q: Any) -> Any:
    return p[0] + q[0], p[1] + q[1], p[2] + q[2], p[3] + q[3]


@helper
def _load_quad(like: Any, array: Array, at: int, step: int) -> Any:
    return (
        load(like, array, at),
        load(like, array, at + step),
        load(like, array, at + 2 * step),
        load(like, array, at + 3 * step),
    )


@helper
def _store_quad(array: Array, at: int, quad: Any) -> None:
    """Store four vectors. Each gets a register's room, even where narrowing leaves it less."""
    step = lane_count(register_of(array))
    store(array, at, quad[0])
    store(array, at + step, quad[1])
    store(array, at + 2 * step, quad[2])
    store(array, at + 3 * step, quad[3])


@helper
def _add_rows(table: Array, at: int, to_all: int, ring: Array, slot: int, stop: int, done: int) -> None:
    """Add rows of the table, going up from ``at``, to the sums at their top corners from ``slot`` to ``stop``.

    Each sum moves back a place, and the first, which is complete, to ``done``. After that goes the sum of the rows:
    that at the bottom corners.
    """
    like, across = register_of(ring), lane_count(register_of(table))
    lanes, target = lane_count(like), done
    near_total = far_total = (like, like, like, like)
    while opaque(slot) != stop:
        near, whole = _load_quad(like, table, at, across), _load_quad(like, table, at + to_all, across)
        far = whole[0] - near[0], whole[1] - near[1], whole[2] - near[2], whole[3] - near[3]
        near_total, far_total = _plus(near_total, near), _plus(far_total, far)
        _store_quad(ring, target, _plus(_load_quad(like, ring, slot, lanes), near))
        _store_quad(ring, target + 4 * lanes, _plus(_load_quad(like, ring, slot + 4 * lanes, lanes), far))
        at, target, slot = at - table.shape[1], slot, slot + 8 * lanes
    _store_quad(ring, done + 8 * lanes, near_total)
    _store_quad(ring, done + 12 * lanes, far_total)


@helper
def _changes(wide: Any, ring: Array, places: Any, at: int) -> Any:
    """Return what the crops gain from the row before by the rectangles that are inside, on the same side, and split."""
    bottom = 8 * lane_count(wide)
    above, near = load(wide, ring, places[0] + at), load(wide, ring, places[0] + bottom + at)
    leaving, below = load(wide, ring, places[1] + at), load(wide, ring, places[1] + bottom + at)
    far = load(wide, ring, places[2] + bottom + at) - load(wide, ring, places[3] + at)
    return far + near - leaving, above + below - near - leaving, far + above - below


@helper
def _write_steps(ring: Array, places: Any, steps: Array, at: int) -> None:
    """Write each orientation's steps: what counts where a column leaves a crop, crosses its middle and enters it."""
    wide = vertical = diagonal = zeros_of(steps, register_of(ring))
    lanes, line = lane_count(wide), steps.shape[1]
    for right in range(2):
        inside, same, _ = _changes(wide, ring, places, right * lanes)
        far_inside, far_same, _ = _changes(wide, ring, places, (4 + right) * lanes)
        split = _changes(wide, ring, places, (2 + right) * lanes)[2]
        store(steps, at + 2 * right * line, far_inside)
        store(
            steps, at + (3 + 2 * right) * line, split + _changes(wide, ring, places, (6 + right) * lanes)[2]
        )
        store(steps, at + (6 + 2 * right) * line, far_same - split if right else far_same + split)
        vertical = vertical - inside if right else inside
        diagonal = diagonal + split - same if right else split + same
    store(steps, at + line, vertical)
    store(steps, at + 7 * line, diagonal)


@helper
def _levels(counts: Any, fourth: int, shift: int, slope: int) -> Any:
    """Return 10 + sgn(S)·⌊(5|S| + h⁴) / 2h⁴⌋. An estimate from the top bits may be one short; its remainder tells."""
    size = signed_maximum(counts, 0 - counts)
    away = ((size >> shift) * slope + (1 << FRACTION_BITS - 1)) >> FRACTION_BITS
    away += 5 * size - 2 * fourth * away > fourth - 1
    return away + 10 - ((away + away) & (0 - (size > counts)))


@helper
def _step_across(steps: Array, at: int, r: int, columns: Array, counts: Array, row: int) -> None:
    """Add one orientation's steps to ``columns``, and leave their prefix sums in ``counts``."""
    carry = zero = register_of(columns)
    line, x = steps.shape[1], 0
    while opaque(x) != columns.shape[1]:
        column = load(zero, columns, row + x) - load(zero, steps, at + x - r)
        column += load(zero, steps, at + line + x - (r >> 1)) + load(zero, steps, at + 2 * line + x)
        store(columns, row + x, column)
        running = running_sum(column)
        store(counts, row + x, running + carry)
        carry += splat_last(running)
        x += lane_count(zero)


@kernel
def _steps_down(
    table: Array, windows: Array, y: int, turns: Array, ring: Array, x: int, steps: Array, margin: int
) -> None:
    """Write the change from the crops that end on row y − 1 to those that end on row y, for one vector of columns.

    A place in ``ring`` is two quads, for near and for far b. A window has r places for the top corners of the last
    rows, by near and far a; then the complete sums at the top and at the bottom corners, over far a for the last two
    rows and over near a for the last h + 1. ``turns`` has y modulo h + 1 for each window.
    """
    across, lanes = lane_count(register_of(table)), lane_count(register_of(ring))
    base, place = x * ring.shape[1], 8 * lanes
    for w in range(len(windows)):
        r, near, whole = windows[w, SIDE], 4 * across * windows[w, NEAR], 4 * across * windows[w, ALL]
        h, turn, before = r >> 1, turns[w], 0 if turns[w] == r >> 1 else turns[w] + 1
        for part in range(0, across, lanes):
            middle, end = base + (h - 1) * place, base + r * place
            far_now, far_before = end + 2 * (y & 1) * place, end + 2 * (~y & 1) * place
            now, earlier = end + 2 * (2 + turn) * place, end + 2 * (2 + before) * place
            _add_rows(
                table, near + part + (r - 1) * table.shape[1], whole - near, ring, base, middle, far_now
            )
            _add_rows(table, near + part + h * table.shape[1], whole - near, ring, middle, end, now)
            places = (opaque(now), earlier, opaque(far_now), far_before)
            _write_steps(ring, places, steps, 9 * w * steps.shape[1] + margin + x + part)
            base += (2 * r + SPARE_PLACES) * place


@kernel
def _steps_across(
    steps: Array,
    margin: int,
    windows: Array,
    sums: Array,
    spare: Array,
    width: int,
    image: int,
    y: int,
    out: Array,
) -> None:
    """Finish a row of crops: their counts, or their levels if ``out`` is uint8."""
    columns, counts, zero = sums[0], sums[1], register_of(sums)
    for plane in range(3 * len(windows)):
        _step_across(
            steps,
            3 * plane * steps.shape[1] + margin,
            windows[plane // 3, SIDE],
            columns,
            counts,
            plane * counts.shape[1],
        )
    for w in range(len(windows)):
        r, start, rows, pitch = windows[w, SIDE], windows[w, START], windows[w, ROWS], windows[w, COLUMNS]
        fourth = windows[w, FOURTH]
        shift = windows[w, SHIFT]
        slope = windows[w, SLOPE]
        crops = min(pitch, width - r + 1)
        last = max(crops - lane_count(zero), 0)  # the last vector overlaps the one before
        for orientation in range(3 if 0 <= y - r + 1 < rows else 0):
            first, x = (3 * w + orientation) * counts.shape[1] + r - 1, 0
            at = start + ((3 * image + orientation) * rows + y - r + 1) * pitch
            while opaque(x) < crops:
                some, left = load(zero, counts, first + min(x, last)), min(x, last)
                some = _levels(some, fourth, shift, slope) if out.itemsize == 1 else some
                if crops < lane_count(zero):
                    store(spare, 0, some)
                    copy(spare, 0, out, at, crops)
                else:
                    store(out, at + left, some)
                x += lane_count(zero)
            x = crops
            while opaque(x) < pitch:
                out[at + x] = OUTSIDE
                x += 1


@kernel
def sweep(images: Array, margin: int, comparing: Any, small: Any, large: Any, row: Array, out: Array) -> None:
    """Transform images into ``out``. ``small`` and ``large`` each hold windows, turns, a ring, steps and columns."""
    keys, stops, missing, multiples, table = comparing
    (n, height, width), across = images.shape, lane_count(register_of(table))
    for i in range(n):
        table[:], small[2][:], small[4][:], large[2][:], large[4][:] = 0, 0, 0, 0, 0
        for y in range(height):
            copy(images, (i * height + y) * width, keys, y * keys.shape[1] + margin, width)
            for x in range(0, width, across):
                for at in range(margin + x, margin + min(x + across, width), lane_count(register_of(keys))):
                    _compare(keys, y, at, min(y + 1, len(table)), stops, missing, multiples, table)
                _steps_down(table, small[0], y, small[1][y], small[2], x, small[3], margin)
                _steps_down(table, large[0], y, large[1][y], large[2], x, large[3], margin)
            _steps_across(small[3], margin, small[0], small[4], row, width, i, y, out)
            _steps_across(large[3], margin, large[0], large[4], row, width, i, y, out)
