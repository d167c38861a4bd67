"""The launcher for the AMT kernel."""

from pathlib import Path

import numpy as np

from gputex.backends.cuda.launch import C_TYPES, WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div

_HERE = Path(__file__).parent
_SUMS = {
    (pixel, masked): Kernel(
        _HERE / "angles.cu", "angle_sums", (f"PIXEL={pixel}", f"REAL={real}", f"MASKED={int(masked)}")
    )
    for pixel, real in [("u8", "float"), ("u16", "float"), ("double", "double")]
    for masked in (False, True)
}
KERNELS = list(_SUMS.values())


def angle_sums(
    cupy: Module, images: Array, mask: Array | None, gains: Array, table: Array, samples: int
) -> Array:
    n, height, width = images.shape
    out = cupy.empty((n, len(table), 3), np.float64)
    masks = cupy.empty(1, bool) if mask is None else mask
    _SUMS[C_TYPES[images.dtype.name], mask is not None](
        cupy,
        ceil_div(n * len(table), 4),
        (WARP, 4),
        *(images, masks, n, height * width, width, gains, cupy.asarray(table), len(table), samples, out),
    )
    return out
