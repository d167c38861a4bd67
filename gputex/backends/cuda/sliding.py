"""The launcher for maps of ranklet and co-occurrence statistics."""

from collections.abc import Sequence

import numpy as np

from gputex.backends.array.pairs import Pairing
from gputex.backends.array.windows import positions
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div

from .launch import C_TYPES, SHARED_BYTES, WARP, Kernel

_RUN = 16
"""Positions that a warp slides through. Longer runs recount less, and give fewer warps."""

_SPARE_BLOCKS = 1024
_SLIDE = {
    (statistics, level, shared): Kernel(
        "sliding.cu", "slide", (f"STATISTICS={statistics}", f"LEVEL={level}", f"IN_SHARED={int(shared)}")
    )
    for statistics in (6, 11, 13)
    for level, shared in [("u8", True), ("u8", False), ("u16", False)][: 1 if statistics == 11 else 3]
}
KERNELS = list(_SLIDE.values())


def fits_shared(cells: int) -> bool:
    return 4 * cells <= SHARED_BYTES - 2048  # the kernel has 256 doubles of its own


def slide(
    cupy: Module,
    planes: Array,
    pairings: Sequence[Pairing],
    bins: int,
    tile: int,
    stride: int,
    statistics: int,
) -> Array:
    """For 3-D ``planes`` each plane takes all the pairings; a 2-D plane gives one set of statistics for each."""
    groups, kinds = (len(planes), len(pairings)) if planes.ndim == 3 else (len(pairings), 1)
    rows, columns = positions(planes.shape, tile, stride)
    cells, blocks = kinds * bins * bins, groups * rows * ceil_div(columns, _RUN)
    shared = fits_shared(cells)
    blocks = blocks if shared else min(blocks, _SPARE_BLOCKS)
    spare = cupy.empty(1 if shared else blocks * cells, np.int32)
    table = cupy.asarray(np.array(pairings, np.int32))
    out = cupy.empty((rows, columns, groups, statistics), np.float64)
    _SLIDE[statistics, C_TYPES[planes.dtype.name], shared](
        cupy,
        blocks,
        (WARP,),
        *(planes, *planes.shape[-2:], table, groups, bins, stride, rows, columns, _RUN, spare, out),
        shared=4 * cells * shared,
    )
    return out
