"""Fitted models as plain arrays, and prediction from them. This needs neither scikit-learn nor TensorLy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gputex.core.arrays import Array, Module, array_module

UNFAMILIAR = 1e-3
"""Below this largest kernel value the intercepts alone would pick a sample's class."""


def rbf_kernel(xp: Module, A: Array, B: Array, gamma: float) -> Array:
    squared = (A * A).sum(axis=1)[:, None] + (B * B).sum(axis=1) - 2 * (A @ B.T)
    return xp.exp(-gamma * xp.maximum(squared, 0.0))


@dataclass
class FittedSVM:
    settings: dict[str, Any]
    """How it was trained. Prediction needs "gamma"."""

    offset: Array
    scale: Array
    support_vectors: Array
    """Scaled, and ordered by class."""

    n_support: Array
    dual_coef: Array
    """(classes, support vectors): a vector's weight in the pair of its own class with the row's."""

    intercept: Array
    """The pair (i, j), i < j, votes for i where Σ coefficient·kernel + intercept ≥ 0."""

    def examine(self, X: Array) -> tuple[Array, Array]:
        """Each finite row's (n, classes) scores, and its largest kernel value: see `UNFAMILIAR`."""
        xp, k = array_module(X), len(self.n_support)
        intercepts = np.zeros((k, k))
        intercepts[np.triu_indices(k, 1)] = self.intercept
        arrays = (self.offset, self.scale, self.support_vectors, self.dual_coef, intercepts)
        offset, scale, vectors, coefficients, intercepts = map(xp.asarray, arrays)
        ends = np.cumsum(self.n_support).tolist()
        members = [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]

        scores, nearest = xp.empty((len(X), k)), xp.empty(len(X))
        step = max(1, (1 << 21) // (len(vectors) + k * k))
        for rows in (slice(start, start + step) for start in range(0, len(X), step)):
            kernel = rbf_kernel(xp, (X[rows] - offset) / scale, vectors, self.settings["gamma"])
            halves = (
                xp.stack([kernel[:, own] @ coefficients[:, own].T for own in members], axis=1) + intercepts
            )
            scores[rows], nearest[rows] = _scores(xp, halves + halves.swapaxes(1, 2)), kernel.max(axis=1)
        return scores, nearest


def _scores(xp: Module, decisions: Array) -> Array:
    """Scores from symmetric (n, k, k) decision values, which are positive for the earlier class of a pair."""
    index = xp.arange(decisions.shape[1])
    side = xp.sign(index - index[:, None])
    votes = xp.where(decisions >= 0, side > 0, side < 0).sum(axis=2)
    margin = (decisions * side).sum(axis=2)
    scores = votes + margin / (3 * (xp.abs(margin) + 1))
    winner = index == votes.argmax(axis=1)[:, None]
    # Among classes with equal votes the first wins, whatever the margins.
    return xp.where(winner, scores, xp.minimum(scores, (scores * winner).sum(axis=1, keepdims=True) - 1e-9))


@dataclass
class FittedNPLS:
    settings: dict[str, Any]
    mean: Array
    coef: Array
    target_mean: Array
    rotation: Array
    """(features, components): from centred samples to their scores."""

    def predict(self, X: Array) -> Array:
        """Σ coef·(x − mean) + target_mean. A sample's result does not depend on the others."""
        centred = np.ascontiguousarray(X.reshape(len(X), -1) - self.mean.ravel())
        sums = np.stack(
            [(centred * row).sum(axis=1) for row in self.coef.reshape(-1, self.mean.size)], axis=1
        )
        return sums.reshape(len(X), *self.target_mean.shape) + self.target_mean
