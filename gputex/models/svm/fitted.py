"""A fitted SVM as plain arrays, and prediction from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gputex.core.arrays import Array, Module, array_module
from gputex.models.fitted import UNFAMILIAR, ArrayLoader, Fitted, Output

from .settings import check_svm_settings

LEAST_KERNEL = 1e-3
"""Below this largest kernel value the intercepts alone would pick a sample's class."""


def rbf_kernel(xp: Module, A: Array, B: Array, gamma: float) -> Array:
    squared = (A * A).sum(axis=1)[:, None] + (B * B).sum(axis=1) - 2 * (A @ B.T)
    return xp.exp(-gamma * xp.maximum(squared, 0.0))


@dataclass
class FittedSVM(Fitted):
    kind = "svm"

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

    classes: tuple[str, ...] = ()

    @classmethod
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        settings, classes, count = dict(header["estimator"]), tuple(header["classes"]), math.prod(shape)
        check_svm_settings(settings)
        k = len(classes)
        members, scale = load("n_support", k, whole=True), load("scale", count)
        if (
            k < 2
            or scale.min() <= 0
            or members.min() < 0
            or not members.any()
            or not isinstance(settings["gamma"], float)
        ):
            raise ValueError("its classes, scales or gamma are impossible")
        vectors, dual = load("support_vectors", members.sum(), count), load("dual_coef", k, members.sum())
        intercept = load("intercept", k * (k - 1) // 2)
        return cls(settings, load("offset", count), scale, vectors, members, dual, intercept, classes)

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (Output("prediction", "class", self.classes),)

    def predict(self, X: Array) -> dict[str, Array]:
        scores, nearest = self.examine(X)
        return {"prediction": scores.argmax(axis=1), UNFAMILIAR: nearest < LEAST_KERNEL}

    def as_array(self, columns: Mapping[str, Array]) -> Array:
        return columns["prediction"]

    def in_words(self) -> str:
        return f"{len(self.classes)} classes"

    def examine(self, X: Array) -> tuple[Array, Array]:
        """Each finite row's (n, classes) scores, and its largest kernel value: see `LEAST_KERNEL`."""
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
