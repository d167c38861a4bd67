"""The launcher for the contrast kernels."""

from pathlib import Path
from typing import Any

import numpy as np

from gputex.backends.launch import C_TYPES, WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div

from .array import LEAST, NAMES, ROUNDING, TINY

_SLAB = 1 << 12
"""One block adds up this many means."""

_SUMS_OF_A_SLAB = 9


def _kernel(name: str, pixel: str = "float64") -> Kernel:
    defines = {"SLAB": _SLAB, "PIXEL": C_TYPES[pixel], "LEAST": LEAST, "ROUNDING": ROUNDING, "TINY": TINY}
    defines["FOR_MEANS"] = int(pixel == "float64")
    return Kernel(
        Path(__file__).with_name("contrast.cu"), name, tuple(map("{}={}".format, defines, defines.values()))
    )


_HALVE = {pixel: _kernel("contrast_halve", pixel) for pixel in ("uint8", "uint16", "float64")}
_SUMS, _FEATURES = map(_kernel, ("contrast_sums", "contrast_features"))
KERNELS = [*_HALVE.values(), _SUMS, _FEATURES]


def pixel_type(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtype.name in _HALVE else "float64"


def _halved(cupy: Module, stacks: Array, mask: Array | None) -> tuple[Array, Array, Array]:
    """Return the stacks at half their size, and for each slab of those its totals and its sums."""
    n, slices, height, width = stacks.shape
    halved = cupy.empty((n, slices, height // 2, width // 2))
    slabs = ceil_div(halved[0].size, _SLAB)
    totals = cupy.empty((n, slabs, 2))
    sums = cupy.empty((n, slabs, _SUMS_OF_A_SLAB))
    masking = (0, cupy.empty(1, bool)) if mask is None else (1, mask)
    _HALVE[stacks.dtype.name](
        cupy, n * slabs, (256,), stacks, *masking, slices, height, width, halved, totals
    )
    _SUMS(cupy, n * slabs, (256,), halved, *halved.shape[1:], totals, sums)
    return halved, totals, sums


def features(cupy: Module, stacks: Array, mask: Array | None) -> Array:
    halved, totals, fine = _halved(cupy, stacks.astype(pixel_type(stacks.dtype), copy=False), mask)
    coarse = _halved(cupy, halved, None)[2]
    out = cupy.empty((len(stacks), len(NAMES)))
    _FEATURES(cupy, len(stacks), (WARP,), totals, fine, fine.shape[1], coarse, coarse.shape[1], out)
    return out
