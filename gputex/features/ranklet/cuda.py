"""Launchers for the ranklet kernels."""

from pathlib import Path

import numpy as np

from gputex.backends.cuda.launch import WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div
from gputex.features.common.pairs.array import within_tile
from gputex.features.common.sliding.cuda import slide, sliding_kernel

from .array import LEVELS, pair_total
from .array_statistics import NAMES

LARGEST_TILED_WINDOW = 32
"""Up to this window the kernel is unrolled, with a row of keys in registers and a tile in shared memory."""

_HERE = Path(__file__).parent
_STEPS = {
    window: Kernel(_HERE / "steps.cu", "ranklet_steps", (f"WINDOW={window}",))
    for window in range(0, LARGEST_TILED_WINDOW + 1, 2)
}
_SCAN_DOWN = Kernel(_HERE / "scan.cu", "scan_down")
_TO_COUNTS = Kernel(_HERE / "scan.cu", "scan_to_counts")
_TO_LEVELS = Kernel(_HERE / "scan.cu", "scan_to_levels")
_STATISTICS = Kernel(_HERE / "statistics.cu", "ranklet_statistics")
_SLIDE = sliding_kernel(_HERE, "u8", in_shared=True)
KERNELS = [*_STEPS.values(), _SCAN_DOWN, _TO_COUNTS, _TO_LEVELS, _STATISTICS, _SLIDE]


def _column_sums(cupy: Module, keys: Array, window: int) -> Array:
    n, height, width = keys.shape
    rows, columns = height - window + 1, width - window + 1
    steps = cupy.zeros((n, 3, rows, columns), np.int32)
    tiles = n * ceil_div(height, 8) * ceil_div(width, WARP)
    floats = cupy.ascontiguousarray(keys, dtype=np.float32)
    _STEPS.get(window, _STEPS[0])(cupy, tiles, (WARP, 8), floats, height, width, window, steps)
    _SCAN_DOWN(cupy, ceil_div(3 * n * columns, 128), (128,), steps, 3 * n, rows, columns)
    return steps


def counts(cupy: Module, keys: Array, window: int) -> Array:
    steps = _column_sums(cupy, keys, window)
    n, _, rows, columns = steps.shape
    _TO_COUNTS(cupy, ceil_div(3 * n * rows, 4), (WARP, 4), steps, 3 * n * rows, columns)
    return steps


def levels(cupy: Module, keys: Array, window: int, out: Array) -> None:
    steps = _column_sums(cupy, keys, window)
    n, _, rows, columns = steps.shape
    lines = 3 * n * rows
    _TO_LEVELS(
        cupy,
        ceil_div(lines, 4),
        (WARP, 4),
        steps,
        lines,
        rows,
        columns,
        pair_total(window),
        out,
        *out.shape[2:],
    )


def statistics(cupy: Module, pairs: Array) -> Array:
    out = cupy.empty((len(pairs), len(NAMES)), np.float64)
    _STATISTICS(cupy, ceil_div(len(pairs), 4), (WARP, 4), pairs, len(pairs), out)
    return out


def statistics_map(cupy: Module, planes: Array, side: int, stride: int) -> Array:
    return slide(cupy, _SLIDE, planes, within_tile(side), LEVELS + 1, side, stride, len(NAMES))
