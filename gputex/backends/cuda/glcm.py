"""The launcher for the statistics of co-occurrence matrices."""

import numpy as np

from gputex.backends.array.glcm_statistics import NAMES
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div

from .launch import WARP, Kernel

_STATISTICS = {
    kind: Kernel("glcm_statistics.cu", "glcm_statistics", (f"STATISTICS={len(names)}",))
    for kind, names in NAMES.items()
}
KERNELS = list(_STATISTICS.values())


def statistics(cupy: Module, counts: Array, kind: str) -> Array:
    out = cupy.empty((len(counts), len(NAMES[kind])), np.float64)
    _STATISTICS[kind](cupy, ceil_div(len(counts), 4), (WARP, 4), counts, len(counts), counts.shape[1], out)
    return out
