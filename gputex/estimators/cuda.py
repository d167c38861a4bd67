"""The launchers of the CUDA kernels for the steps that fused.py defines."""

from pathlib import Path
from typing import Any

import numpy as np

from gputex.backends.launch import C_TYPES, WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div

DTYPES = ("float32", "float64")
_THREADS = 256
_KERNELS = {
    (name, dtype): Kernel(Path(__file__).with_name("fused.cu"), name, (f"REAL={C_TYPES[dtype]}",))
    for name in ("gaps_in_rows", "distances_from_products", "most_voted")
    for dtype in DTYPES
}
KERNELS = list(_KERNELS.values())


def _launch(cupy: Module, name: str, blocks: int, values: Array, *args: Any) -> None:
    if blocks:
        _KERNELS[name, values.dtype.name](cupy, blocks, (_THREADS,), values, *args)


def gaps_in_rows(cupy: Module, features: Array) -> Array:
    out = cupy.empty((len(features), 2), np.float64)
    blocks = ceil_div(len(features) * WARP, _THREADS)
    _launch(cupy, "gaps_in_rows", blocks, cupy.ascontiguousarray(features), *features.shape, out)
    return out


def distances_from_products(
    cupy: Module, products: Array, of_rows: Array, of_columns: Array, gamma: float
) -> Array:
    products = cupy.ascontiguousarray(products)
    norms = [cupy.ascontiguousarray(values, products.dtype) for values in (of_rows, of_columns)]
    rows, columns = products.shape
    blocks = rows * ceil_div(columns, _THREADS)
    _launch(cupy, "distances_from_products", blocks, products, columns, *norms, products.dtype.type(gamma))
    return products


def most_voted(cupy: Module, halves: Array, intercepts: Array) -> tuple[Array, Array]:
    n, k, _ = halves.shape
    winners = cupy.empty(n, np.int64)
    values = cupy.empty((n, k), np.float64)
    halves, intercepts = (cupy.ascontiguousarray(array, halves.dtype) for array in (halves, intercepts))
    _launch(cupy, "most_voted", ceil_div(n * WARP, _THREADS), halves, intercepts, n, k, winners, values)
    return winners, values
