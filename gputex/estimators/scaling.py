"""Putting the columns of a feature table on one footing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gputex.core.arrays import Array, array_module, to_host

from .kernels import row_blocks
from .steps import spread

SCALINGS = ("standard", "minmax", "none")


class ForEachChannel(tuple[Any, ...]):
    """The ``blocks`` or ``weights`` of one channel's features, which repeat as often as the samples need."""


def is_constant(X: Array) -> Array:
    """Return a mask of the columns that vary by no more than rounding. Scaling them up would turn noise into signal."""
    low, high = to_host(X.min(axis=0)), to_host(X.max(axis=0))
    return high - low <= 1e-12 * np.maximum(np.abs(low), np.abs(high))


def _per_column(values: Any, name: str, columns: int) -> np.ndarray:
    array = np.asarray(values)
    if isinstance(values, ForEachChannel):
        array = np.tile(array, columns // len(array))
    if array.shape != (columns,):
        raise ValueError(
            f"{name} needs one entry for each of the {columns} features, not the shape {array.shape}"
        )
    return array


def moments(X: Array, sample_weight: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance on the host, without a copy of X, which may lie on a GPU."""
    xp = array_module(X)
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    factors = xp.asarray(weights, X.dtype)
    blocks = list(row_blocks(len(X), 4 * X.shape[1], xp))

    def total(terms: Callable[[Array], Array]) -> Array:
        parts = spread(lambda rows: (factors[rows] @ terms(X[rows])).astype(np.float64), blocks)
        return to_host(sum(parts)) / weights.sum()

    is_plain = sample_weight is None and X.dtype == np.float64
    mean = to_host(X.mean(axis=0)) if is_plain else total(lambda block: block)
    centre = xp.asarray(mean, X.dtype)
    return mean, total(lambda block: xp.square(block - centre))


def fit_scaling(
    X: Array, scaling: str, blocks: Any = None, weights: Any = None, sample_weight: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offset and the scale of each column, for (X − offset) / scale.

    Columns that share a number in ``blocks`` share a scale: their pooled deviation, or their largest range.
    Each scaled column is then multiplied by its entry in ``weights``.
    """
    columns = X.shape[1]
    block = np.arange(columns)
    if blocks is not None:
        block = np.unique(_per_column(blocks, "blocks", columns), return_inverse=True)[1]
        if isinstance(blocks, ForEachChannel):
            block += np.arange(columns) // len(blocks) * (block.max() + 1)
    if scaling == "standard":
        offset, variance = moments(X, sample_weight)
        pooled = np.sqrt(np.bincount(block, variance * ~is_constant(X)) / np.bincount(block))
    elif scaling == "minmax":
        offset = to_host(X.min(axis=0)).astype(np.float64)
        pooled = np.zeros(columns)
        np.maximum.at(pooled, block, (to_host(X.max(axis=0)) - offset) * ~is_constant(X))
    else:
        offset = np.zeros(columns)
        pooled = np.ones(columns)
    scale = np.where(pooled > 0, pooled, 1.0)[block]
    if weights is not None:
        weights = _per_column(weights, "weights", columns)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError("weights must be positive")
        scale = scale / weights
    return offset, scale
