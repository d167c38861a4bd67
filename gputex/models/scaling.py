"""Putting the columns of a feature table on one footing."""

from typing import Any

import numpy as np

from gputex.core.arrays import Array

SCALINGS = ("standard", "minmax", "none")


def is_constant(X: Array) -> Array:
    """Which columns vary by no more than rounding does. Scaling those up would turn noise into signal."""
    return np.ptp(X, axis=0) <= 1e-12 * np.abs(X).max(axis=0)


def _per_column(values: Any, name: str, columns: int) -> Array:
    array = np.asarray(values)
    if array.shape != (columns,):
        raise ValueError(
            f"{name} needs one entry for each of the {columns} features, not the shape {array.shape}"
        )
    return array


def fit_scaling(X: Array, scaling: str, blocks: Any = None, weights: Any = None) -> tuple[Array, Array]:
    """The offset and scale of each column, for (X − offset) / scale.

    Columns that share a number in ``blocks`` share a scale: their pooled deviation, or their largest range.
    Each scaled column is then multiplied by its entry in ``weights``.
    """
    columns = X.shape[1]
    block = np.arange(columns)
    if blocks is not None:
        block = np.unique(_per_column(blocks, "blocks", columns), return_inverse=True)[1]
    if scaling == "standard":
        offset = X.mean(axis=0)
        pooled = np.sqrt(np.bincount(block, X.var(axis=0) * ~is_constant(X)) / np.bincount(block))
    elif scaling == "minmax":
        offset, pooled = X.min(axis=0), np.zeros(columns)
        np.maximum.at(pooled, block, np.ptp(X, axis=0) * ~is_constant(X))
    else:
        offset, pooled = np.zeros(columns), np.ones(columns)
    scale = np.where(pooled > 0, pooled, 1.0)[block]
    if weights is not None:
        weights = _per_column(weights, "weights", columns)
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError("weights must be positive")
        scale = scale / weights
    return offset, scale
