"""The launcher for the ordinal kernel."""

import numpy as np

from ..array.ordinal import SCALES
from ..types import Array, Module
from .launch import WARP, Kernel, blocks_for

_JETS = {radius: Kernel("ordinal.cu", "ordinal_jets", (f"RADIUS={radius}",)) for radius in SCALES.values()}
KERNELS = list(_JETS.values())


def jets(cupy: Module, ranks: Array, taps: Array) -> Array:
    (n, height, width), radius = ranks.shape, taps.shape[1] // 2
    rows, columns = height - 2 * radius, width - 2 * radius
    out = cupy.empty((n, 7, rows, columns), np.int16)
    blocks = n * blocks_for(rows, 8) * blocks_for(columns, WARP)
    _JETS[radius](cupy, blocks, (WARP, 8), ranks, height, width, cupy.asarray(taps), out)
    return out
