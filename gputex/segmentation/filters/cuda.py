"""The launchers for the filters."""

from pathlib import Path

import numpy as np

from gputex.backends.cuda.launch import WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div, starts_of

_FILTER, _ENLARGE = KERNELS = [
    Kernel(Path(__file__).with_name("filters.cu"), name) for name in ("filter_planes", "enlarge_planes")
]


def filtered(cupy: Module, planes: Array, down: Array, across: Array, step: int) -> Array:
    n, height, width = planes.shape
    rows, columns = ceil_div(height, step), ceil_div(width, step)
    out, taps = cupy.empty((n, rows, columns), np.float32), cupy.asarray(np.stack([down, across]))
    blocks = ceil_div(n * rows, 8) * ceil_div(columns, WARP)
    _FILTER(
        cupy, blocks, (WARP, 8), planes, height, width, taps, len(down), step, n * rows, rows, columns, out
    )
    return out


def enlarged(cupy: Module, planes: Array, factor: int, box: Box, out: Array) -> Array:
    _ENLARGE(
        cupy,
        ceil_div(out[0].size, 256),
        (256,),
        planes,
        *planes.shape,
        factor,
        *starts_of(box),
        *out.shape[1:],
        out,
    )
    return out
