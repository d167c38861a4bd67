"""Distances, the RBF kernel and the votes of an SVM, on the host or on the GPU that holds the samples."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from gputex.backends.primitive import Primitive, noise
from gputex.core.arrays import Array, Module, array_module

from . import cuda, fused

_BLOCK_VALUES = 1 << 21


def _probe_gaps(run: Callable[..., Array], xp: Module, dtype: str) -> list[Array]:
    features = noise((11, 70), 9, dtype)
    features[1, 40:] = features[2, 0] = features[3, 69] = np.nan
    features[3, 2] = features[10, 33] = -np.inf
    return [run(xp.asarray(features))]


def _probe_distances(run: Callable[..., Array], xp: Module, dtype: str) -> list[Array]:
    arrays = noise((3, 300), 9, dtype), noise((3,), 9, dtype), noise((300,), 20, dtype)
    return [run(*(xp.asarray(values.copy()) for values in arrays), gamma) for gamma in (0.0, 0.25)]


def _probe_votes(run: Callable[..., Array], xp: Module, dtype: str) -> list[Array]:
    found: list[Array] = []
    for k in (2, 35):
        intercepts = noise((k, k), 2, dtype)
        found += run(xp.asarray(noise((9, k, k), 4, dtype) - 2), xp.asarray(intercepts + intercepts.T))
    return found


_by_dtype = partial(
    Primitive, case_of=lambda values, *_: (values.dtype.name,), cases=[(dtype,) for dtype in cuda.DTYPES]
)
gaps_in_rows = _by_dtype(fused.gaps_in_rows, cuda=cuda.gaps_in_rows, probe=_probe_gaps)
distances_from_products = _by_dtype(
    fused.distances_from_products, cuda=cuda.distances_from_products, probe=_probe_distances, tolerance=1e-6
)
most_voted = _by_dtype(fused.most_voted, cuda=cuda.most_voted, probe=_probe_votes)


def row_blocks(rows: int, values_each: int, xp: Module = np) -> Iterator[slice]:
    """Return slices of rows whose values take some 16 MB each; or on a GPU, where launches count, eight times that."""
    step = max(1, (_BLOCK_VALUES if xp is np else 8 * _BLOCK_VALUES) // max(values_each, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def squared_norms(A: Array) -> Array:
    return array_module(A).einsum("ij,ij->i", A, A)


def squared_distances(A: Array, B: Array, norms: Array | None = None) -> Array:
    """Return the squared distance from each row of A to each row of B, whose `squared_norms` may be given."""
    return _from_products(A, B, norms, 0.0)


def rbf_kernel(A: Array, B: Array, gamma: float, norms: Array | None = None) -> Array:
    return _from_products(A, B, norms, gamma)


def _from_products(A: Array, B: Array, norms: Array | None, gamma: float) -> Array:
    norms = squared_norms(B) if norms is None else norms
    return distances_from_products.where_first_lies(A @ B.T, squared_norms(A), norms, gamma)
