"""Setting up the CPU sweep: the types of its lanes, and its scratch."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.cpu.jit import kept_by_thread
from gputex.backends.cpu.simd import REGISTER_BYTES, aligned_zeros
from gputex.core.arrays import Array
from gputex.core.blocks import round_up
from gputex.features.common.pairs.counting import framed

from . import cpu_histograms
from .array import OUTSIDE, Shapes, hide_masked, pair_total
from .cpu_sweep import FRACTION_BITS, SIDE, SPARE_PLACES, sweep
from .cpu_volumes import quantise

_LARGEST_SMALL_WINDOW = 14
"""Up to this window, a corner's sums fit 8 bits and the counts 16."""

_LARGEST_NARROW_WINDOW = 62
_LARGEST_SWEPT_WINDOW = 28
"""For bytes, histograms are faster than the sweep beyond this window."""


def _lane_types(keys: np.dtype[Any], window: int) -> tuple[np.dtype[Any], np.dtype[Any], type]:
    """Return the narrowest types for the keys; for sums over b, and a small window's at a corner; and for other sums.

    With h = window / 2, a sum over b reaches 4h − 1, a corner's sum 2h(h + 1), and a step sixteen times that.
    """
    if window > _LARGEST_NARROW_WINDOW:
        return np.promote_types(keys, np.uint16), np.dtype(np.int16), np.int32
    return keys, np.dtype(np.int8), np.int16


@lru_cache(maxsize=64)
def _comparisons(windows: tuple[int, ...]) -> tuple[list[int], np.ndarray]:
    """Return the b at which some window's sums end; and for each a, the numbers and the ends of those it needs."""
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


class _Workspace(NamedTuple):
    key_type: np.dtype[Any]
    starts: list[int]
    """Each window's planes start here in the output. The last number is the end of them all."""

    arguments: tuple[Any, ...]


@kept_by_thread
def _workspace(
    dtype: np.dtype[Any], size: tuple[int, ...], windows: tuple[int, ...], shapes: Shapes
) -> _Workspace:
    key_type, small_type, sum_type = _lane_types(dtype, max(windows))
    n, height, width = size
    lanes = REGISTER_BYTES // small_type.itemsize
    margin = round_up(max(windows), lanes)
    padded = round_up(width, lanes)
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

    def with_scratch(some: np.ndarray, ring_type: Any, count_type: type) -> tuple[np.ndarray, ...]:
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
    return _Workspace(key_type, starts.tolist(), (margin, comparing, small, large))


def _swept(images: np.ndarray, windows: Sequence[int], shapes: Shapes, dtype: type) -> list[np.ndarray]:
    """Return each window's counts if ``dtype`` is int32, or its levels if it is uint8."""
    key_type, starts, arguments = _workspace(images.dtype, images.shape, tuple(windows), tuple(shapes))
    margin, comparing, small, large = arguments
    out: np.ndarray = np.empty(starts[-1], dtype)
    keys = np.ascontiguousarray(images, key_type)
    sweep(keys, margin, comparing, small, large, np.empty(REGISTER_BYTES, dtype), out)
    return [out[starts[k] : starts[k + 1]].reshape(len(images), 3, *shape) for k, shape in enumerate(shapes)]


def _takes_histograms(keys: np.ndarray, window: int) -> bool:
    return bool(keys.dtype == np.uint8 and window > _LARGEST_SWEPT_WINDOW)


def signed_counts(keys: np.ndarray, window: int) -> np.ndarray:
    if _takes_histograms(keys, window):
        return cpu_histograms.signed_counts(keys, window)
    return _swept(keys, [window], [(keys.shape[1] - window + 1, keys.shape[2] - window + 1)], np.int32)[0]


def _levels_by_histograms(keys: np.ndarray, window: int, rows: int, columns: int) -> Array:
    levels = quantise(signed_counts(keys[:, : rows + window - 1, : columns + window - 1], window), window)
    return framed(np, levels, (rows - levels.shape[2], columns - levels.shape[3]), OUTSIDE)


def level_planes(
    keys: np.ndarray, mask: np.ndarray | None, windows: Sequence[int], shapes: Shapes
) -> list[np.ndarray]:
    planes: list[np.ndarray] = []
    swept = sum(not _takes_histograms(keys, r) for r in windows)
    # A window that needs wide lanes would slow the others down, so those come in a sweep of their own.
    narrow = sum(r <= _LARGEST_NARROW_WINDOW for r in windows[:swept])
    for group in (slice(narrow), slice(narrow, swept)):
        if windows[group]:
            planes += _swept(keys, windows[group], shapes[group], np.uint8)
    for levels, window in zip(planes, windows, strict=False):
        levels[:, :, keys.shape[1] - window + 1 :] = OUTSIDE
    for window, shape in zip(windows[swept:], shapes[swept:], strict=True):
        planes.append(_levels_by_histograms(keys, window, *shape))
    return hide_masked(np, planes, mask, windows)
