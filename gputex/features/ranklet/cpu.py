"""Setting up the CPU sweep: the types of its lanes, and its scratch."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gputex.backends.cpu.simd import REGISTER_BYTES, aligned_zeros
from gputex.core.arrays import Array
from gputex.core.blocks import round_up

from .array import OUTSIDE, Shapes, hide_masked, pair_total
from .cpu_sweep import FRACTION_BITS, SIDE, SPARE_PLACES, sweep

_LARGEST_SMALL_WINDOW = 14
"""Up to this one, a corner's sums fit 8 bits and the counts 16."""

_LARGEST_NARROW_WINDOW = 62


def _lane_types(keys: np.dtype[Any], window: int) -> tuple[np.dtype[Any], np.dtype[Any], type]:
    """The narrowest types for the keys; for sums over b, and a small window's at a corner; and for the other sums.

    With h = window / 2, a sum over b reaches 4h − 1, a corner's sum 2h(h + 1), and a step sixteen times that.
    """
    if window > _LARGEST_NARROW_WINDOW:
        return np.promote_types(keys, np.uint16), np.dtype(np.int16), np.int32
    return keys, np.dtype(np.int8), np.int16


@lru_cache(maxsize=64)
def _comparisons(windows: tuple[int, ...]) -> tuple[list[int], Array]:
    """The b at which some window's sums end; and for each a, the numbers and the ends of those that are needed."""
    ends = sorted({end for r in windows for end in (r // 2, r - 1)})
    stops = np.zeros((max(windows), len(ends), 2), np.int64)
    for a, row in enumerate(stops):
        needed = sorted({(ends.index(end), end) for r in windows if r > a for end in (r // 2, r - 1)})
        row[: len(needed)] = needed
    return ends, stops


def _level_constants(window: int) -> tuple[int, int, int]:
    total = pair_total(window)
    shift = max(total.bit_length() - 8, 0)
    return total // 4, shift, (10 << shift + FRACTION_BITS) // total


def _transform(images: Array, windows: tuple[int, ...], shapes: Shapes, out: Array) -> list[Array]:
    """Fill the flat ``out`` with counts if it is int32, or with levels if it is uint8; and give each window's part."""
    key_type, small_type, sum_type = _lane_types(images.dtype, max(windows))
    (n, height, width), lanes = images.shape, REGISTER_BYTES // small_type.itemsize
    margin, padded = round_up(max(windows), lanes), round_up(width, lanes)
    ends, stops = _comparisons(windows)
    comparing = (
        aligned_zeros((height + 1, margin + padded), key_type),
        stops,
        np.maximum(margin - np.arange(2 * margin), 0).astype(key_type),
        aligned_zeros((len(ends), lanes), key_type),
        aligned_zeros((max(windows), len(ends) * 4 * lanes), small_type),
    )
    starts = np.cumsum([0, *(3 * n * math.prod(shape) for shape in shapes)])
    constants = [(r, ends.index(r // 2), ends.index(r - 1), *_level_constants(r)) for r in windows]
    described = np.column_stack([constants, starts[:-1], shapes])

    def with_scratch(some: Array, ring_type: Any, count_type: type) -> tuple[Array, ...]:
        return (
            some,
            np.arange(height)[:, None] % (some[:, SIDE] // 2 + 1),
            aligned_zeros((padded, 8 * (2 * some[:, SIDE] + SPARE_PLACES).sum()), ring_type),
            aligned_zeros((9 * len(some), margin + padded), sum_type),
            aligned_zeros((2, 3 * len(some) + 1, padded), count_type),
        )

    is_small = described[:, SIDE] <= _LARGEST_SMALL_WINDOW
    small = with_scratch(described[is_small], small_type, np.int16)
    large = with_scratch(described[~is_small], sum_type, np.int32)
    row = aligned_zeros((REGISTER_BYTES,), out.dtype)
    sweep(np.ascontiguousarray(images, key_type), margin, comparing, small, large, row, out)
    return [out[starts[k] : starts[k + 1]].reshape(n, 3, *shape) for k, shape in enumerate(shapes)]


def signed_counts(keys: Array, window: int) -> Array:
    n, height, width = keys.shape
    shape = (height - window + 1, width - window + 1)
    return _transform(keys, (window,), [shape], np.empty(3 * n * math.prod(shape), np.int32))[0]


def level_planes(keys: Array, mask: Array | None, windows: Sequence[int], shapes: Shapes) -> list[Array]:
    planes: list[Array] = []
    # A window that needs wide lanes would slow the others down, so those come in a sweep of their own.
    narrow = sum(r <= _LARGEST_NARROW_WINDOW for r in windows)
    for group in (slice(narrow), slice(narrow, None)):
        if windows[group]:
            out = np.empty(3 * len(keys) * sum(map(math.prod, shapes[group])), np.uint8)
            planes += _transform(keys, tuple(windows[group]), shapes[group], out)
    for levels, window in zip(planes, windows, strict=True):
        levels[:, :, keys.shape[1] - window + 1 :] = OUTSIDE
    return hide_masked(np, planes, mask, windows)
