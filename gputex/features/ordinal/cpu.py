"""The sizes and codes of array.py, one row at a time: filters down, filters across, then the codes."""

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import aligned_zeros, copy, lane_count, load, register_of, splat, store
from gputex.core.arrays import Array
from gputex.core.blocks import round_up

from .array import SHIFT


@helper
def _filter(source: Array, centre: int, step: int, taps: Array) -> tuple[Array, Array, Array]:
    """The three filters on a vector of places. They are even, odd and even, so each pair of taps is folded."""
    like, radius = register_of(taps), taps.shape[1] // 2
    middle = load(like, source, centre)
    smooth, first, second = middle * splat(like, taps[0, radius]), like, middle * splat(like, taps[2, radius])
    for k in range(1, radius + 1):
        before, after = load(like, source, centre - k * step), load(like, source, centre + k * step)
        smooth += (after + before) * splat(like, taps[0, radius + k])
        first += (after - before) * splat(like, taps[1, radius + k])
        second += (after + before) * splat(like, taps[2, radius + k])
    return smooth, first, second


@helper
def _shifted(value: int) -> Array:
    return np.int32((value + (value >> 31 & (1 << SHIFT) - 1)) >> SHIFT)  # towards 0


@helper
def _root(square: Array) -> Array:
    return np.int32(np.sqrt(np.float32(np.int32(square))))


@kernel
def _classify(sums: Array, out: Array) -> None:
    i32 = np.int32  # keeps Numba from widening, so that a vector holds twice as many
    for i in range(sums.shape[1]):
        height, x, xx = _shifted(sums[0, i]), _shifted(sums[1, i]), _shifted(sums[2, i])
        y, xy, yy = _shifted(sums[3, i]), _shifted(sums[4, i]), _shifted(sums[5, i])
        laplacian, split, twist = i32(xx + yy), i32(xx - yy), i32(2 * xy)
        slope_squared, bend_squared = i32(x * x + y * y), i32(split * split + twist * twist)
        slope, bend = _root(slope_squared), _root(bend_squared)
        along, both = 2 * (split * i32(x * x - y * y) + twist * i32(2 * x * y)), bend * slope_squared
        ratio = (i32(40 * bend) > i32(13 * slope)) + (i32(11 * bend) > i32(8 * slope))
        ratio += (i32(8 * bend) > i32(11 * slope)) + (i32(13 * bend) > i32(40 * slope))
        out[0, i], out[1, i] = slope, bend
        out[2, i] = _root(slope_squared + (i32(bend_squared + laplacian * laplacian) >> 1))
        out[3, i] = (i32(26 * laplacian) > i32(-15 * bend)) + (i32(26 * laplacian) > i32(15 * bend))
        out[4, i] = (laplacian > i32(-bend)) + (laplacian > 0) + (laplacian > bend)
        out[5, i] = 3 * ratio + (along > -both) + (along > both)
        out[6, i] = 3 * ((height > -1638) + (height > 0) + (height > 1638)) + (slope > 369) + (slope > 819)


@kernel
def _jets(ranks: Array, taps: Array, down: Array, sums: Array, row: Array, out: Array) -> None:
    """``ranks`` is flat, and readable for a vector beyond its end."""
    n, _, rows, columns = out.shape
    radius, lanes = taps.shape[1] // 2, lane_count(register_of(taps))
    height, width, long, short = rows + 2 * radius, columns + 2 * radius, down.shape[1], sums.shape[1]
    for image in range(n):
        for y in range(rows):
            for x in range(0, width, lanes):
                smooth, first, second = _filter(ranks, (image * height + y + radius) * width + x, width, taps)
                store(down, x, smooth)
                store(down, long + x, first)
                store(down, 2 * long + x, second)
            for x in range(0, columns, lanes):
                smooth, first, second = _filter(down, x + radius, 1, taps)
                store(sums, x, smooth)
                store(sums, short + x, first)
                store(sums, 2 * short + x, second)
                smooth, first, _ = _filter(down, long + x + radius, 1, taps)
                store(sums, 3 * short + x, smooth)
                store(sums, 4 * short + x, first)
                store(sums, 5 * short + x, _filter(down, 2 * long + x + radius, 1, taps)[0])
            _classify(sums, row)
            for plane in range(7):
                copy(row, plane * short, out, ((image * 7 + plane) * rows + y) * columns, columns)


def jets(ranks: Array, taps: Array) -> Array:
    n, height, width = ranks.shape
    out = np.empty((n, 7, height - taps.shape[1] + 1, width - taps.shape[1] + 1), np.int16)
    short = round_up(out.shape[3], 32)
    scratch = (
        aligned_zeros((3, short + 64), np.int32),
        aligned_zeros((6, short), np.int32),
        aligned_zeros((7, short), np.int16),
    )
    _jets(np.concatenate([ranks.ravel(), np.zeros(16, np.int16)]), taps, *scratch, out)
    return out
