"""The launchers for the IBSI kernels."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.backends.backend import resident
from gputex.backends.launch import SHARED_BYTES, WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div
from gputex.features.common.pairs.cuda import pair_counts
from gputex.features.glcm.array import N_LOG_N

from . import array
from .array_counts import NEIGHBOURS, axis_steps, empty_frame, offsets_for, power_of_two
from .names import RUNS, STATISTICS, TONE, ZONES
from .settings import MOST_LEVELS

_HERE = Path(__file__).parent
_SLAB = 2048
_SHORT_RUNS = 4
_PLACES = ("SUMMARY=HARALICK", f"STATISTICS={STATISTICS}", f"RUNS={RUNS}", f"ZONES={ZONES}", f"TONE={TONE}")
_EXTREMES, _LEVELS = (Kernel(_HERE / "levels.cu", name) for name in ("find_extremes", "frame_levels"))
_VISIT, _EDGES, _GATHER, _MARK, _ZONES = (
    Kernel(_HERE / "counts.cu", name)
    for name in ("visit_voxels", "edge_distances", "gather_zones", "mark_sizes", "count_zones")
)
_PAIRS, _SIZES, _TONES = (
    Kernel(_HERE / "statistics.cu", f"{name}_statistics", _PLACES, _HERE.with_name("glcm"))
    for name in ("pair", "size", "tone")
)
KERNELS = [_EXTREMES, _LEVELS, _VISIT, _EDGES, _GATHER, _MARK, _ZONES, _PAIRS, _SIZES, _TONES]


def framed_levels(
    cupy: Module, images: Array, kept: Array | None, ndim: int, count: int, low: float, width: float
) -> Array:
    n = len(images)
    pixels = images[0].size
    out = empty_frame(cupy, images.shape, ndim)
    masking = (0, cupy.empty(1, bool)) if kept is None else (1, kept)
    inputs = (images.astype(np.float64, copy=False), *masking)
    parts = min(ceil_div(pixels, _SLAB), 1024)
    extremes = cupy.empty((n, parts, 2), np.float64)
    if count:
        _EXTREMES(cupy, n * parts, (WARP,), *inputs, pixels, parts, extremes)
    levels = (extremes, parts, count, np.float64(low), np.float64(width), MOST_LEVELS)
    blocks = n * ceil_div(pixels, _SLAB)
    _LEVELS(cupy, blocks, (256,), *inputs, *images.shape[1:], int(ndim == 3), *levels, out)
    return out


class _Visited(NamedTuple):
    runs: Array
    dependence: Array
    tones: Array
    zones: Array
    distances: Array


def _visited(cupy: Module, levels: Array, region: Array, ndim: int, matrices: int, rows: int) -> _Visited:
    items = len(levels)
    each = levels[0].size
    offsets = offsets_for(levels.shape, ndim)
    longest = power_of_two(max(levels.shape[-ndim:]) - 2)
    row_bytes = 4 * (2 * NEIGHBOURS + matrices * _SHORT_RUNS)
    dependence, tones = cupy.zeros((2, items, rows, NEIGHBOURS), np.uint64)
    runs = cupy.zeros((items, matrices, rows, longest), np.uint64)
    held = min(rows, SHARED_BYTES // 2 // row_bytes)
    zones = cupy.zeros(levels.size, np.int32)
    found = _Visited(runs, dependence, tones, zones, cupy.empty(levels.size, np.int32))
    on_card = cupy.asarray(np.array(offsets, np.int32))
    inputs = (levels, region, each, on_card, len(offsets), matrices, rows, longest, held)
    blocks = items * ceil_div(each, _SLAB)
    cost = _SLAB * 100 * len(offsets)
    _VISIT.in_pieces(cupy, blocks, cost, (256,), *inputs, *found, shared=held * row_bytes)
    for step, length in zip(axis_steps(levels.shape, ndim), levels.shape[::-1], strict=False):
        lines = levels.size // length
        _EDGES(cupy, ceil_div(lines, 256), (256,), found.distances, lines, length, step)
    return found


def _zone_matrices(cupy: Module, levels: Array, visited: _Visited) -> tuple[Array, Array, Array]:
    """Return the zones' counts by size, the sizes that their columns stand for, and the counts by distance."""
    items, _, rows, longest = visited.runs.shape
    each = levels[0].size
    columns = math.isqrt(2 * each) + 1  # k different sizes take k(k + 1)/2 voxels
    grid = (ceil_div(levels.size, 256), (256,))
    sizes, occurs = cupy.zeros((2, levels.size), np.int32)
    _GATHER(cupy, *grid, levels, levels.size, visited.zones, visited.distances, sizes)
    _MARK(cupy, *grid, sizes, levels.size, each, occurs)
    by_size, by_distance = (cupy.zeros((items, rows, length), np.uint64) for length in (columns, longest))
    stood_for = cupy.zeros((items, columns), np.int32)
    size_numbers = cupy.cumsum(occurs, dtype=np.int32)
    inputs = (levels, sizes, visited.distances, size_numbers, levels.size, each, rows, columns, longest)
    _ZONES(cupy, *grid, *inputs, by_size, stood_for, by_distance)
    return by_size.view(np.int64), stood_for, by_distance.view(np.int64)


def _some_items(
    cupy: Module, levels: Array, region: Array, tops: Array, ndim: int, merged: bool, rows: int
) -> Array:
    items = len(levels)
    pairings = array.pairings_for(levels.shape, ndim)
    matrices = 1 if merged else len(pairings)
    shape = (items, matrices, STATISTICS)
    out = cupy.empty(shape, np.float64) if merged else cupy.full(shape, np.nan)
    scratch = cupy.empty((items, max(matrices, 2), rows), np.float64)
    pairs = pair_counts(cupy, levels.reshape(items, -1, levels.shape[3]), pairings, rows, merged)
    n_log_n = resident(cupy, N_LOG_N)
    _PAIRS(cupy, items * matrices, (WARP,), pairs, matrices, rows, tops, n_log_n, scratch, out)

    visited = _visited(cupy, levels, region, ndim, matrices, rows)
    runs, dependence, tones = (counts.view(np.int64) for counts in visited[:3])
    zones = _zone_matrices(cupy, levels, visited)
    lengths = (len(pairings), matrices, rows, zones[0].shape[2], runs.shape[3])
    _SIZES(cupy, items * (matrices + 3), (WARP,), runs, *zones, dependence, *lengths, out)
    _TONES(cupy, items, (WARP,), dependence, tones, matrices, rows, scratch, out)
    return out


def matrix_statistics(
    cupy: Module, levels: Array, region: Array, tops: np.ndarray, ndim: int, merged: bool
) -> Array:
    return array.matrix_statistics(cupy, levels, region, tops, ndim, merged, _some_items)
