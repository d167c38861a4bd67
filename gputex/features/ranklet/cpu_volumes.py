"""The ranklet transform of volumes without sorting; docs/methods.md derives it. A vector lane owns a voxel.

The balance of a voxel p in a crop is Σ sgn(p − q) over that crop's voxels q. The pairs within T cancel, so S is the sum
of the balances in T, which is four of the crop's eighths.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import (
    REGISTER_BYTES,
    aligned_zeros,
    lane_count,
    load,
    maximum,
    minimum,
    opaque,
    register_of,
    saturating_add,
    saturating_sub,
    store,
    zeros_of,
)
from gputex.core.arrays import Array

from .array import as_one_row, finished_levels, margin_for, pair_total, parts_in_t, shape_of_counts

_LARGEST_16_BIT_WINDOW = 8
"""Up to this window, an eighth's sum fits 16 bits."""

_IN_T = np.array([parts_in_t(k, 3) for k in range(1, 8)])


@helper
def _compare(keys: Array, at: int, places: Array, r: int, low: Any, high: Any, sums: Array) -> None:
    """Sum the r voxels that end at each of ``places`` from ``at``, clamped.

    clamp(q, p − 1, p + 1) = p + sgn(q − p). The lanes may wrap, since the p's are taken off in the end.
    """
    for k in range(len(places)):
        place, total = at + places[k], low - low
        stop = place - r
        while opaque(place) != stop:
            total += minimum(maximum(load(low, keys, place), low), high)
            total += minimum(maximum(load(low, keys, place - 1), low), high)
            place -= 2
        store(sums, k * lane_count(low), total)


@helper
def _slide_across(keys: Array, at: int, places: Array, r: int, low: Any, high: Any, sums: Array) -> None:
    """Move the sums of `_compare` on by one voxel, to end at ``at``."""
    for k in range(len(places)):
        place, target = at + places[k], k * lane_count(low)
        entering = minimum(maximum(load(low, keys, place), low), high)
        leaving = minimum(maximum(load(low, keys, place - r), low), high)
        store(sums, target, load(low, sums, target) + entering - leaving)


@helper
def _slide_down(zero: Any, sums: Array, r: int, out: Array) -> None:
    """Fill ``out`` with (2r − 1, r) sums over r neighbouring rows of the (2r − 1, 2r − 1) ``sums``."""
    lanes, side = lane_count(zero), 2 * r - 1
    for z in range(side):
        at, target, total = z * side * lanes, z * r * lanes, zero
        middle = at + (r - 1) * lanes
        while opaque(at) != middle:
            total += load(zero, sums, at)
            at += lanes
        stop = at + r * lanes
        while opaque(at) != stop:
            total += load(zero, sums, at)
            store(out, target, total)
            total = total - load(zero, sums, at - (r - 1) * lanes)
            at, target = at + lanes, target + lanes


@helper
def _add_balances(centres: Any, sums: Array, r: int, steps: Any, eighths: Array, at: int) -> None:
    """Slide over the slices, and add each balance to its crop's eighth. ``at`` is the crop that the voxel ends."""
    (row, plane), size = steps, eighths.shape[1]
    lanes, wide = lane_count(centres), zeros_of(eighths, centres)
    for y in range(r):
        source, balance = y * lanes, centres
        middle = source + (r - 1) * r * lanes
        while opaque(source) != middle:
            balance = balance - load(centres, sums, source)
            source += r * lanes
        target = at + y * row + (6 if 2 * y < r else 4) * size
        for _ in range(2):
            stop = source + (r >> 1) * r * lanes
            while opaque(source) != stop:
                balance = balance - load(centres, sums, source)
                store(eighths, target, load(wide, eighths, target) + balance)
                balance += load(centres, sums, source - (r - 1) * r * lanes)
                source, target = source + r * lanes, target + plane
            target -= 4 * size


@kernel
def _sum_eighths(
    keys: Array, margin: int, r: int, steps: Any, places: Array, scratch: Any, eighths: Array
) -> None:
    """Three sliding sums, over x, y and z, give a voxel's balance in all its r³ crops from (2r − 1)³ comparisons."""
    across, down = scratch
    zero = register_of(keys)
    for at in range(margin, len(keys) - margin, lane_count(zero)):
        centres = load(zero, keys, at)
        low, high = saturating_sub(centres, 1), saturating_add(centres, 1)
        _compare(keys, at, places, r, low, high, across)
        for x in range(r):
            if x:
                _slide_across(keys, at + x, places, r, low, high, across)
            _slide_down(zero, across, r, down)
            first = at - margin + x + (eighths.shape[1] if 2 * x < r else 0)
            _add_balances(centres * (r * r * r), down, r, steps, eighths, first)


@kernel
def _combine(eighths: Array, margin: int, size: Any, in_t: Array, out: Array) -> None:
    depth, height, width = size
    for i in range(out.shape[0]):
        for z in range(out.shape[2]):
            for y in range(out.shape[3]):
                at = margin + ((i * depth + z) * height + y) * width
                for k in range(7):
                    row = out[i, k, z, y]
                    a, b, c, d = in_t[k]
                    first = eighths[a, at:]
                    second = eighths[b, at:]
                    third = eighths[c, at:]
                    fourth = eighths[d, at:]
                    for x in range(len(row)):
                        row[x] = first[x] + second[x] + third[x] + fourth[x]


def signed_counts(keys: np.ndarray, window: int) -> np.ndarray:
    _, _, height, width = keys.shape
    key_type = np.uint32 if keys.dtype.itemsize > 2 else np.uint16
    sum_type = np.int16 if key_type is np.uint16 and window <= _LARGEST_16_BIT_WINDOW else np.int32
    margin = margin_for(keys.shape, window) + REGISTER_BYTES
    side = 2 * window - 1
    lanes = REGISTER_BYTES // np.dtype(key_type).itemsize
    z, y = np.mgrid[1 - window : window, 1 - window : window]
    scratch = tuple(aligned_zeros((side * rows * lanes,), key_type) for rows in (side, window))
    eighths = np.zeros((8, (keys.size + 2 * margin) | 32), sum_type)
    row = as_one_row(np, keys, margin, key_type)
    steps = (width, height * width)
    _sum_eighths(row, margin, window, steps, ((z * height + y) * width).ravel(), scratch, eighths)
    out = np.empty(shape_of_counts(keys.shape, window), np.int32)
    _combine(eighths, margin - REGISTER_BYTES, keys.shape[1:], _IN_T, out)
    return out


@kernel
def _quantise(counts: Array, total: float, out: Array) -> None:
    """Fill ``out`` with levels. All terms are exact in float64, and their rounded quotient crosses no whole number."""
    for i in range(len(counts)):
        away = np.int32((20.0 * abs(np.float64(counts[i])) + total) / (2 * total))
        out[i] = 10 - away if counts[i] < 0 else 10 + away


def quantise(counts: np.ndarray, window: int) -> np.ndarray:
    out = np.empty(counts.shape, np.uint8)
    _quantise(counts.ravel(), float(pair_total(window, counts.ndim - 2)), out.ravel())
    return out


def level_volumes(keys: np.ndarray, mask: np.ndarray | None, windows: Sequence[int]) -> list[np.ndarray]:
    return [finished_levels(np, quantise(signed_counts(keys, r), r), mask, r) for r in windows]
