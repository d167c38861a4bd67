"""Launchers for the statistics of co-occurrence matrices, and for maps of them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gputex.backends.backend import resident
from gputex.backends.launch import C_TYPES, WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div
from gputex.features.common.pairs.counting import Offset
from gputex.features.common.sliding.cuda import fits_shared, slide, sliding_kernel

from .array import N_LOG_N, NAMES

_HERE = Path(__file__).parent
_DEFINES = {kind: (f"SUMMARY={kind.upper()}", f"STATISTICS={len(names)}") for kind, names in NAMES.items()}
_STATISTICS = {kind: Kernel(_HERE / "statistics.cu", "glcm_statistics", _DEFINES[kind]) for kind in NAMES}
_SLIDE = {
    (kind, level, in_shared): sliding_kernel(_HERE, level, in_shared, _DEFINES[kind])
    for kind in NAMES
    for level, in_shared in [("u8", True), ("u8", False), ("u16", False)]
}
KERNELS = [*_STATISTICS.values(), *_SLIDE.values()]


def statistics(cupy: Module, counts: Array, kind: str) -> Array:
    m, levels, _ = counts.shape
    out = cupy.empty((m, len(NAMES[kind])), np.float64)
    _STATISTICS[kind](cupy, ceil_div(m, 4), (WARP, 4), counts, m, levels, resident(cupy, N_LOG_N), out)
    return out


def statistics_map(
    cupy: Module, plane: Array, offsets: Sequence[Offset], levels: int, tile: int, stride: int, kind: str
) -> Array:
    kernel = _SLIDE[kind, C_TYPES[plane.dtype.name], fits_shared((levels + 1) ** 2)]
    n_log_n = resident(cupy, N_LOG_N)
    return slide(cupy, kernel, plane, offsets, levels + 1, tile, stride, len(NAMES[kind]), n_log_n)
