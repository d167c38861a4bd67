"""Helpers for arrays on the host or on a GPU: moving them, naming their depth, and numbering their values."""

import math
import sys
from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""

Module: TypeAlias = Any
"""The module ``numpy`` or ``cupy``."""

EIGHT_BITS = "8-bit"
MEDICAL = "medical"
"""The depth of DICOM, NIfTI and NRRD files over 8 bits. Their values have a unit, so their stored type says nothing."""

_MOST_PINNED = 1 << 20
"""``cupy.asarray`` copies through pinned memory, which it rounds up and never gives back. More bytes go up directly."""


def array_module(array: object) -> Module:
    """Return the module that ``array`` belongs to. CuPy is never imported for the answer."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, getattr(cupy, "ndarray", ())) else np


def to_host(array: Array) -> Array:
    if array_module(array) is np:
        return array
    with array.device:  # its own card's stream is the one to wait for
        return array.get()


def to_module(xp: Module, array: Array) -> Array:
    """Return ``array`` as an array of ``xp``, copied only if it lives elsewhere."""
    if xp is np:
        return to_host(array)
    # A copy from card to card would not wait for the stream that writes the array.
    on_another_card = array_module(array) is xp and array.device.id != xp.cuda.Device().id
    array = to_host(array) if on_another_card else array
    if not isinstance(array, np.ndarray) or array.nbytes <= _MOST_PINNED:
        return xp.asarray(array)
    array = np.ascontiguousarray(in_native_order(array))
    uploaded = xp.empty(array.shape, array.dtype)
    uploaded.set(array)
    xp.cuda.get_current_stream().synchronize()  # CUDA does not promise to have read the source before then
    return uploaded


def in_native_order(array: Array) -> Array:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_float64(array: Array) -> Array:
    """Convert to float64 exactly. A GPU would turn float32 denormals into 0, so those are rebuilt from their bits."""
    xp = array_module(array)
    wide = array.astype(np.float64, copy=False)
    if xp is np or array.dtype != np.float32:
        return wide
    bits = xp.ascontiguousarray(array).view(np.int32)
    size = bits & np.int32(0x7FFFFFFF)
    return xp.where(size < 1 << 23, xp.where(bits < 0, -size, size) * 2.0**-149, wide)


def count_in_rows(flags: Array) -> Array:
    """Return the (n,) int64 numbers of true elements in (n, ...) booleans.

    CuPy ships a sum of int64. For ``any``, ``all`` or a sum of booleans it compiles CUB, which takes a second each.
    """
    rows = flags.reshape(len(flags), math.prod(flags.shape[1:]))
    return np.count_nonzero(rows, axis=1) if array_module(flags) is np else rows.astype(np.int64).sum(axis=1)


def on_device_of(array: Array) -> AbstractContextManager[object]:
    """Return a context in which the GPU that holds ``array``, if any does, is the current one."""
    return nullcontext() if array_module(array) is np else array.device


def bounding_box(inside: np.ndarray) -> tuple[slice, ...] | None:
    """Return the smallest box that holds all true elements, or None if there are none."""
    box: tuple[slice, ...] = ()
    for axis in range(inside.ndim):
        used = np.flatnonzero(inside[box].any(axis=tuple(k for k in range(inside.ndim) if k != axis)))
        if not len(used):
            return None
        box += (slice(int(used[0]), int(used[-1]) + 1),)
    return box


def middle_of_largest(values: np.ndarray) -> int:
    """Return the middle one of the indices at which a vector has its maximum."""
    places = np.flatnonzero(values == values.max())
    return int(places[len(places) // 2])


def depth_of(dtype: np.dtype[np.generic]) -> str:
    if dtype.kind == "f":
        return "floating-point"
    return f"{'signed ' if dtype.kind == 'i' else ''}{8 * dtype.itemsize}-bit"


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Return a number for each key. Equal keys share one, and they count from 0 in the order of first occurrence."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def linked(count: int, pairs: np.ndarray) -> np.ndarray:
    """Return group numbers from 0 for ``count`` things, which join the two of each of (n, 2) pairs."""
    each = np.arange(count)
    return connected(np.r_[each, pairs[:, 0]], np.r_[each, pairs[:, 1]])[:count]


def connected(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return group numbers from 0 that join whatever either numbering joins, in the order of ``first``."""
    from scipy.sparse import coo_array, csgraph

    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first), bool), (first, second + offset)), (size, size))
    return np.unique(csgraph.connected_components(links, directed=False)[1][first], return_inverse=True)[1]
