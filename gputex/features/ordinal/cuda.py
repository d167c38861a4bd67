"""The launcher for the ordinal kernel."""

from pathlib import Path

import numpy as np

from gputex.backends.cuda.launch import WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div

from .array import SCALES

_HERE = Path(__file__).parent
_JETS = {
    radius: Kernel(_HERE / "jets.cu", "ordinal_jets", (f"RADIUS={radius}",)) for radius in SCALES.values()
}
KERNELS = list(_JETS.values())


def jets(cupy: Module, ranks: Array, taps: Array) -> Array:
    (n, height, width), radius = ranks.shape, taps.shape[1] // 2
    rows, columns = height - 2 * radius, width - 2 * radius
    out = cupy.empty((n, 7, rows, columns), np.int16)
    blocks = n * ceil_div(rows, 8) * ceil_div(columns, WARP)
    _JETS[radius](cupy, blocks, (WARP, 8), ranks, height, width, cupy.asarray(taps), out)
    return out
