"""Distances and the RBF kernel, as matrix products."""

from collections.abc import Iterator

import numpy as np

from gputex.core.arrays import Array, Module, array_module

from .fused.primitives import distances_from_products

_BLOCK_VALUES = 1 << 21


def row_blocks(rows: int, values_each: int, xp: Module = np) -> Iterator[slice]:
    """So many rows at a time that their values take some 16 MB; or on a GPU, where launches count, eight times that."""
    step = max(1, (_BLOCK_VALUES if xp is np else 8 * _BLOCK_VALUES) // max(values_each, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def squared_norms(A: Array) -> Array:
    return array_module(A).einsum("ij,ij->i", A, A)


def squared_distances(A: Array, B: Array, norms: Array | None = None) -> Array:
    """From each row of A to each of B, whose `squared_norms` may be given."""
    return _from_products(A, B, norms, 0.0)


def rbf_kernel(A: Array, B: Array, gamma: float, norms: Array | None = None) -> Array:
    return _from_products(A, B, norms, gamma)


def _from_products(A: Array, B: Array, norms: Array | None, gamma: float) -> Array:
    norms = squared_norms(B) if norms is None else norms
    return distances_from_products.where_first_lies(A @ B.T, squared_norms(A), norms, gamma)
