"""The launchers for the steps that the array code would need many launches for."""

from pathlib import Path

import numpy as np

from gputex.backends.cuda.launch import WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div
from gputex.features.common.pairs.cuda import pair_counts
from gputex.features.glcm import array as glcm_array
from gputex.features.glcm import cuda as glcm_cuda

from . import array
from .array_counts import NEIGHBOURS, Counts, axis_steps, offsets_for, power_of_two
from .names import SIZE_STATISTICS

_HERE = Path(__file__).parent
_VISIT, _EDGES, _GATHER = (
    Kernel(_HERE / "counts.cu", name) for name in ("visit_voxels", "edge_distances", "gather_zones")
)
_SIZES = Kernel(_HERE / "sizes.cu", "size_statistics")
KERNELS = [_VISIT, _EDGES, _GATHER, _SIZES]

_MOST_HARALICK_LEVELS = 256
"""That its kernel has room for."""


def _counts(cupy: Module, levels: Array, region: Array, ndim: int, merged: bool, rows: int) -> Counts:
    items, offsets, blocks = len(levels), offsets_for(levels.shape, ndim), ceil_div(levels.size, 256)
    longest = power_of_two(max(levels.shape[-ndim:]) - 2)
    runs = cupy.zeros((items, 1 if merged else len(offsets), rows, longest), np.uint64)
    dependence, tones = cupy.zeros((2, items, rows, NEIGHBOURS), np.uint64)
    zones, table = cupy.arange(levels.size, dtype=np.int32), cupy.asarray(np.array(offsets, np.int32))
    arguments = (
        levels,
        levels.size,
        levels[0].size,
        table,
        len(offsets),
        *runs.shape[1:],
        runs,
        dependence,
        tones,
        zones,
    )
    _VISIT.in_pieces(cupy, blocks, 256 * 100 * len(offsets), (256,), *arguments)

    distances = (region.ravel() > 0) * np.int32(longest)
    for step, length in zip(axis_steps(levels.shape, ndim), levels.shape[::-1], strict=False):
        _EDGES(
            cupy, ceil_div(levels.size // length, 256), (256,), distances, levels.size // length, length, step
        )
    sizes, nearest = cupy.zeros(levels.size, np.int32), distances.copy()
    _GATHER(cupy, blocks, (256,), levels, levels.size, zones, distances, sizes, nearest)
    return Counts(runs.view(np.int64), dependence.view(np.int64), tones.view(np.int64), sizes, nearest)


def _haralick(cupy: Module, counts: Array, kind: str) -> Array:
    return (glcm_cuda if counts.shape[1] <= _MOST_HARALICK_LEVELS else glcm_array).statistics(
        cupy, counts, kind
    )


def _size_statistics(cupy: Module, counts: Array, sizes: Array, voxels: Array) -> Array:
    out = cupy.empty((len(counts), SIZE_STATISTICS), np.float64)
    _SIZES(cupy, ceil_div(len(counts), 4), (WARP, 4), counts, sizes, voxels, *counts.shape, out)
    return out


def matrix_statistics(
    cupy: Module, levels: Array, region: Array, tops: Array, ndim: int, merged: bool
) -> Array:
    steps = array.Steps(pair_counts, _haralick, _counts, _size_statistics)
    return array.matrix_statistics(cupy, levels, region, tops, ndim, merged, steps)
