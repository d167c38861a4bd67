"""The launcher for whole crops of all sizes at once. The probes of the kernels that use it check it."""

from pathlib import Path

import numpy as np

from gputex.backends.launch import Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div

_RUNS, _SIDES = KERNELS = [
    Kernel(Path(__file__).with_name("crops.cu"), name) for name in ("runs_across", "square_sides")
]


def square_sides(cupy: Module, mask: Array | None, most: int) -> Array:
    """Return the uint16 side of the largest whole crop from each pixel, up to ``most``; a dummy without a mask."""
    if mask is None:
        return cupy.empty(1, np.uint16)
    runs = cupy.empty(mask.shape, np.uint16)
    sides = cupy.empty(mask.shape, np.uint16)
    blocks = ceil_div(mask.size, 256)
    pixels = np.int64(mask.size)
    _RUNS(cupy, blocks, (256,), mask, pixels, mask.shape[2], most, runs)
    _SIDES(cupy, blocks, (256,), runs, pixels, *mask.shape[1:], sides)
    return sides
