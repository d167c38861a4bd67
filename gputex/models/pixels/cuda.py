"""The launchers of the CUDA kernels for the filters of array.py."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from gputex.backends.backend import resident
from gputex.backends.launch import WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div, lengths_of, starts_of

from .array import POOLED, SHAPES, TERMS, Planes

_FILTER, _SHAPES, _POOLED, _GATHER = KERNELS = [
    Kernel(Path(__file__).with_name("filters.cu"), name)
    for name in ("filter_planes", "local_shapes", "pooled_shapes", "gather_planes")
]
_ROWS_OF_WARPS = (WARP, 8)
_THREADS = 256


@lru_cache(maxsize=64)
def _lasting(taps: bytes) -> np.ndarray:
    """Return the same array for the same taps, so that a card keeps its copy."""
    return np.frombuffer(taps, np.float32)


def _warp_rows(lines: int, columns: int) -> int:
    return ceil_div(lines, _ROWS_OF_WARPS[1]) * ceil_div(columns, WARP)


def filtered(cupy: Module, planes: Array, down: np.ndarray, across: np.ndarray, step: int) -> Array:
    n, height, width = planes.shape
    rows, columns = ceil_div(height, step), ceil_div(width, step)
    out = cupy.empty((n, rows, columns), np.float32)
    taps = resident(cupy, _lasting(down.tobytes() + across.tobytes()))
    blocks = _warp_rows(n * rows, columns)
    sizes = (len(down), step, n * rows, rows, columns)
    _FILTER(cupy, blocks, _ROWS_OF_WARPS, planes, height, width, taps, *sizes, out)
    return out


def local_shapes(
    cupy: Module, planes: Array, cells: Box, taps: np.ndarray, with_terms: bool
) -> tuple[Array, Array]:
    n = len(planes)
    rows, columns = lengths_of(cells)
    shapes = cupy.empty((SHAPES * n, rows, columns), np.float32)
    terms = cupy.empty((TERMS * n * with_terms, rows, columns), np.float32)
    blocks = _warp_rows(n * rows, columns)
    source = (planes, *planes.shape, *starts_of(cells), rows, columns)
    filters = (resident(cupy, _lasting(taps.tobytes())), taps.shape[1])
    _SHAPES(cupy, blocks, _ROWS_OF_WARPS, *source, *filters, int(with_terms), shapes, terms)
    return shapes, terms


def pooled_shapes(cupy: Module, terms: Array) -> Array:
    out = cupy.empty((len(terms) // TERMS * POOLED, *terms.shape[1:]), np.float32)
    each = terms.size // TERMS
    _POOLED(cupy, ceil_div(each, _THREADS), (_THREADS,), terms, each, out)
    return out


def _gathered(cupy: Module, features: Sequence[Planes], count: int, box: Box, points: Array) -> Array:
    """Return the features of a box or of points. The planes are views of many arrays, so the kernel gets a table."""
    table = [
        (values.data.ptr, *values.shape, *(stride // 4 for stride in values.strides), level, *corner)
        for level, values, corner in features
    ]
    out = cupy.empty((sum(len(planes.values) for planes in features), count), np.float32)
    if count:
        sources = cupy.asarray(np.array(table, np.int64))
        where = (*starts_of(box), lengths_of(box)[1], points)
        _GATHER(cupy, ceil_div(count, _THREADS), (_THREADS,), sources, len(table), count, *where, out)
    return out


def in_box(cupy: Module, features: Sequence[Planes], box: Box) -> Array:
    return _gathered(cupy, features, math.prod(lengths_of(box)), box, cupy.empty(0, np.int32))


def at_points(cupy: Module, features: Sequence[Planes], points: np.ndarray) -> Array:
    listed = cupy.asarray(np.ascontiguousarray(points, np.int32))
    return _gathered(cupy, features, len(points), np.s_[0:0, 0:0], listed)
