"""The launcher for maps of statistics of pair counts."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gputex.backends.launch import INSTRUCTIONS_AT_ONCE, SHARED_BYTES, WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div
from gputex.features.common.pairs.array import as_table
from gputex.features.common.pairs.counting import Offset

from .array import positions, within_tile

_RUN = 16
"""Positions that a warp slides through. Longer runs recount less, and give fewer warps."""

_SPARE_BLOCKS = 1024


def sliding_kernel(method: Path, level: str, in_shared: bool, defines: tuple[str, ...] = ()) -> Kernel:
    """Return the kernel for the method whose folder holds ``summary.cuh``, on planes of the C type ``level``."""
    variant = (f"LEVEL={level}", f"IN_SHARED={int(in_shared)}")
    return Kernel(Path(__file__).with_name("sliding.cu"), "slide", (*defines, *variant), headers=method)


def fits_shared(cells: int) -> bool:
    return 4 * cells <= SHARED_BYTES - 2048  # a summary may have 256 doubles of its own


def slide(
    cupy: Module,
    kernel: Kernel,
    planes: Array,
    offsets: Sequence[Offset],
    bins: int,
    tile: int,
    stride: int,
    statistics: int,
    table: Array,
) -> Array:
    """Return a (*positions, groups, statistics) map. ``table`` is passed on to the method's summary.

    Each of several ``planes`` is a group that takes all the offsets. Of a single plane, each offset is a group.
    """
    ndim = len(offsets[0])
    groups, kinds = (len(planes), len(offsets)) if planes.ndim > ndim else (len(offsets), 1)
    size = planes.shape[-ndim:]
    shape = positions(size, tile, stride)
    cells = kinds * bins * bins
    runs = groups * math.prod(shape[:-1]) * ceil_div(shape[-1], _RUN)
    shared = fits_shared(cells)
    cost = 30 * kinds * tile ** (ndim - 1) * (tile + 2 * _RUN * stride) + 100 * _RUN * cells
    at_once = max(1, INSTRUCTIONS_AT_ONCE // cost)
    blocks = min(runs, at_once) if shared else min(runs, at_once, _SPARE_BLOCKS)
    spare = cupy.empty(1 if shared else blocks * cells, np.int32)
    pairings = cupy.asarray(as_table(within_tile(tile, offsets)))
    out = cupy.empty((*shape, groups, statistics), np.float64)
    volume_size = (1, *size)[-3:]
    arguments = (planes, *volume_size, pairings, groups, bins, stride, *shape[-2:], _RUN, table, spare, out)
    for first in range(0, runs, at_once):
        stop = min(first + at_once, runs)
        kernel(cupy, blocks, (WARP,), first, stop, *arguments, shared=4 * cells * shared)
    return out
