"""Launchers for the ranklet kernels."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from pathlib import Path

import numpy as np

from gputex.backends.launch import WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div
from gputex.features.common.cuda import square_sides
from gputex.features.common.sliding.cuda import slide, sliding_kernel

from .array import LEVELS, NAMES, Shapes, as_one_row, margin_for, shape_of_counts, sliding_offsets
from .settings import LARGEST_IN_VOLUMES, VOLUME_WINDOWS, WINDOWS

LARGEST_TILED_WINDOW = 32
"""Up to this window the kernel is unrolled, with a row of keys in registers and a tile in shared memory."""

_MOST_HELD = 60
"""A thread of that kernel has registers for this many keys and sums."""

_HERE = Path(__file__).parent
_TILE = (WARP, 8)
_HISTOGRAMS_AT_ONCE = 1 << 19
"""This many histograms of columns, of 256 bytes each, are held at once."""


def _held(windows: Sequence[int]) -> int:
    """Count what a thread holds: a row of keys, two sums for each segment of it, and four for each half-done window."""
    ends = {end for r in windows for end in (r // 2, r - 1)}
    return max(ends) + 2 * len(ends) + 4 * max(sum(r // 2 <= a < r - 1 for r in windows) for a in ends)


def _sharing_groups(windows: Sequence[int]) -> list[list[int]]:
    """Group the increasing windows into as few kernels as have the registers for them."""
    groups: list[list[int]] = []
    for window in reversed(windows):
        if groups and _held([window, *groups[0]]) <= _MOST_HELD:
            groups[0].insert(0, window)
        else:
            groups.insert(0, [window])
    return groups


def steps_kernel(windows: Sequence[int], packed: bool) -> Kernel:
    bits = sum(1 << window // 2 for window in windows)
    return Kernel(_HERE / "steps.cu", "ranklet_steps", (f"WINDOWS={bits}u", f"PACKED={int(packed)}"))


def _volume_kernels(window: int) -> list[Kernel]:
    names = ("sum_eighths", "eighths_to_counts", "eighths_to_levels")
    return [Kernel(_HERE / "eighths.cu", name, (f"R={window}",)) for name in names]


_LARGE_STEPS = Kernel(_HERE / "large_steps.cu", "ranklet_large_steps")
_SCAN_DOWN = Kernel(_HERE / "scan.cu", "scan_down")
_TO_COUNTS = Kernel(_HERE / "scan.cu", "scan_to_counts")
_TO_LEVELS = Kernel(_HERE / "scan.cu", "scan_to_levels")
_COLUMNS = Kernel(_HERE / "histograms.cu", "column_histograms")
_HISTOGRAM_STEPS = Kernel(_HERE / "histograms.cu", "histogram_steps")
_MEAN = Kernel(_HERE / "mean.cu", "mean_of_orientations")
_DEFINES = {count: (f"DIRECTIONS={count}",) for count in (4, 13)}
_STATISTICS = {k: Kernel(_HERE / "statistics.cu", "ranklet_statistics", _DEFINES[k]) for k in _DEFINES}
_SLIDE = {k: sliding_kernel(_HERE, "u8", True, _DEFINES[k]) for k in _DEFINES}
# These sets of windows are compiled in the tests: the smallest, the default, and two that need many registers.
_SETS = [(2,), WINDOWS, _sharing_groups(range(2, 33, 2))[-1], (2, 6, 10, 14, 22, 32)]
KERNELS = [
    *(steps_kernel(windows, packed) for windows in _SETS for packed in (False, True)),
    *(_LARGE_STEPS, _SCAN_DOWN, _TO_COUNTS, _TO_LEVELS, _COLUMNS, _HISTOGRAM_STEPS, _MEAN),
    *_STATISTICS.values(),
    *_SLIDE.values(),
    *(kernel for window in (2, VOLUME_WINDOWS[-1], LARGEST_IN_VOLUMES) for kernel in _volume_kernels(window)),
]


def _steps_by_histograms(cupy: Module, keys: Array, window: int) -> Array:
    n, height, width = keys.shape
    h = window // 2
    steps = cupy.empty((n, 3, height - window + 1, width - window + 1), np.int32)
    images_at_once = max(1, _HISTOGRAMS_AT_ONCE // (height * width))
    rows_at_once = max(h, _HISTOGRAMS_AT_ONCE // width - h)
    for first, top in product(range(0, n, images_at_once), range(0, steps.shape[2], rows_at_once)):
        some = keys[first : first + images_at_once]
        rows = min(rows_at_once, steps.shape[2] - top)
        columns = cupy.empty((len(some), rows + h, width, 64), np.uint32)
        _COLUMNS(cupy, len(some) * width, (64,), some, height, width, h, top, rows + h, columns)
        warps = len(some) * rows * ceil_div(steps.shape[3], 128)
        place = (width, h, top, rows, steps.shape[2])
        _HISTOGRAM_STEPS(cupy, warps, (WARP,), columns.view(np.uint64), *place, steps[first:])
    return steps


def _steps(cupy: Module, keys: Array, windows: Sequence[int]) -> Iterator[Array]:
    """Yield the (n, 3, rows, columns) counts of each of the increasing windows, each count less the one to its left."""
    n, height, width = keys.shape
    tiles = n * ceil_div(height, _TILE[1]) * ceil_div(width, _TILE[0])
    packed = keys.dtype == np.uint8
    tiled = [window for window in windows if window <= LARGEST_TILED_WINDOW]
    floats = None if packed else keys.astype(np.float32)
    for group in _sharing_groups(tiled):
        shapes = [(n, 3, height - window + 1, width - window + 1) for window in group]
        starts = [0, *accumulate(map(math.prod, shapes))]
        steps = cupy.zeros(starts[-1], np.int32)
        mirrors = 2 if packed else 4
        kernel = steps_kernel(group, packed)
        kernel(cupy, mirrors * tiles, _TILE, keys if packed else floats, n, height, width, steps)
        for k, shape in enumerate(shapes):
            yield _summed_down(cupy, steps[starts[k] : starts[k + 1]].reshape(shape))
    for window in windows[len(tiled) :]:
        if packed:
            yield _steps_by_histograms(cupy, keys, window)
            continue
        steps = cupy.zeros((n, 3, height - window + 1, width - window + 1), np.int32)
        cost = 2048 * window * window
        _LARGE_STEPS.in_pieces(cupy, 4 * tiles, cost, _TILE, floats, height, width, window, steps)
        yield _summed_down(cupy, steps)


def _summed_down(cupy: Module, steps: Array) -> Array:
    n, _, rows, columns = steps.shape
    _SCAN_DOWN(cupy, ceil_div(3 * n * columns, 128), (128,), steps, 3 * n, rows, columns)
    return steps


def counts(cupy: Module, keys: Array, window: int) -> Array:
    sums = next(_steps(cupy, keys, [window]))
    n, _, rows, columns = sums.shape
    _TO_COUNTS(cupy, ceil_div(3 * n * rows, 4), (WARP, 4), sums, 3 * n * rows, columns)
    return sums


def _eighths(cupy: Module, keys: Array, windows: Sequence[int]) -> Iterator[tuple[Array, ...]]:
    """Sum each window's eighths, and yield the first arguments of the kernels that combine them."""
    _, _, height, width = keys.shape
    margin = margin_for(keys.shape, max(windows))
    row = as_one_row(cupy, keys, margin, np.float32)
    for window in windows:
        eighths = cupy.zeros((8, margin + keys.size), np.int32)
        blocks = ceil_div(keys.size, 128) * window
        arguments = (row, margin, keys.size, width, height * width, eighths)
        _volume_kernels(window)[0].in_pieces(cupy, blocks, 2048 * window**3, (128,), *arguments)
        yield eighths, margin, *keys.shape


def volume_counts(cupy: Module, keys: Array, window: int) -> Array:
    out = cupy.empty(shape_of_counts(keys.shape, window), np.int32)
    arguments = next(_eighths(cupy, keys, [window]))
    _volume_kernels(window)[1](cupy, ceil_div(out.size // 7, 256), (256,), *arguments, out)
    return out


def level_volumes(cupy: Module, keys: Array, mask: Array | None, windows: Sequence[int]) -> list[Array]:
    sides = square_sides(cupy, None if mask is None else mask.reshape(-1, *mask.shape[2:]), max(windows))
    volumes = []
    for window, arguments in zip(windows, _eighths(cupy, keys, windows), strict=True):
        *others, rows, columns = shape_of_counts(keys.shape, window)
        volumes.append(out := cupy.empty((*others, rows + 1, columns + 1), np.uint8))
        to_levels = _volume_kernels(window)[2]
        to_levels(cupy, ceil_div(out.size // 7, 256), (256,), *arguments, int(mask is not None), sides, out)
    return volumes


def level_planes(
    cupy: Module, keys: Array, mask: Array | None, windows: Sequence[int], shapes: Shapes
) -> list[Array]:
    n, height, width = keys.shape
    sides = square_sides(cupy, mask, max(windows))
    planes = [cupy.empty((n, 3, *shape), np.uint8) for shape in shapes]
    for window, steps, out in zip(windows, _steps(cupy, keys, windows), planes, strict=True):
        lines = 3 * n * out.shape[2]
        arguments = (height, width, window, int(mask is not None), sides, lines, *out.shape[2:], out)
        _TO_LEVELS(cupy, ceil_div(lines, 4), (WARP, 4), steps, *arguments)
    return planes


def statistics(cupy: Module, pairs: Array) -> Array:
    out = cupy.empty((len(pairs), len(NAMES)), np.float64)
    _STATISTICS[pairs.shape[1]](cupy, ceil_div(len(pairs), 4), (WARP, 4), pairs, len(pairs), out)
    return out


def statistics_map(cupy: Module, planes: Array, side: int, stride: int) -> Array:
    offsets = sliding_offsets(planes.ndim - 1)
    no_table = cupy.empty(1, np.float64)
    kernel = _SLIDE[len(offsets) - 1]
    return slide(cupy, kernel, planes, offsets, LEVELS + 1, side, stride, len(NAMES), no_table)


def mean_of_orientations(cupy: Module, values: Array) -> Array:
    out = cupy.empty((*values.shape[:-2], len(NAMES)), np.float64)
    _MEAN(cupy, ceil_div(out.size, 256), (256,), values, np.int64(out.size), values.shape[-2], out)
    return out
