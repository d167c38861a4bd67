"""The Tucker decomposition, for exploring features that have several axes."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
import tensorly
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from tensorly.decomposition import tucker

from gputex.core.arrays import Array, to_host
from gputex.core.checks import whole_number

from .base import checked_rows
from .scaling import is_constant


def training_samples(estimator: Any, X: Any) -> Array:
    """Return X as finite float64, which TensorLy needs: it gives other results for integers."""
    return validate_data(estimator, to_host(X), dtype=np.float64, allow_nd=True, ensure_min_samples=2)


def numpy_tensorly() -> AbstractContextManager[None]:
    """Return a context in which TensorLy uses NumPy in this thread, whatever the program has chosen for itself."""
    context: AbstractContextManager[None] = tensorly.backend_context("numpy", local_threadsafe=True)
    return context


def signs_of_largest(vectors: np.ndarray) -> np.ndarray:
    """Return for each column the sign that makes its largest entry positive."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return np.where(largest < 0, -1.0, 1.0)


class Tucker(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Decompose (n, ...) arrays, centred across samples, into scores, loadings and a core.

    Parameters
    ----------
    rank : int or sequence of int
        The number of scores, with min(rank, length) for every other axis; or one rank for each axis,
        samples first.

    Attributes
    ----------
    scores_ : (n, rank) array
        Orthonormal. New samples get theirs by least squares against the core and the loadings.
    loadings_ : list of (length, rank) arrays
        One for each axis after the first, orthonormal, with each column's largest entry positive.
    core_ : array
    explained_variance_ratio_ : (rank,) array
        Each score's share of the centred data's sum of squares.
    explained_variance_ : float
        Their sum.

    References
    ----------
    .. [1] L. R. Tucker (1966), "Some mathematical notes on three-mode factor analysis", Psychometrika 31(3),
       279–311. :DOI:`10.1007/BF02289464`

    Examples
    --------
    >>> X = np.random.default_rng(0).random((10, 4, 5))
    >>> Tucker(2).fit_transform(X).shape
    (10, 2)
    """

    def __init__(self, rank: int | Sequence[int] = 2) -> None:
        self.rank = rank

    def fit(self, X: Any, y: Any = None) -> Self:
        X = training_samples(self, X)
        ranks = self._ranks(X.shape)
        if is_constant(X).all():
            raise ValueError("all samples are the same, so there is nothing to decompose")
        self.mean_ = X.mean(axis=0)
        centred = X - self.mean_
        size = np.linalg.norm(centred)
        with numpy_tensorly():
            _, factors = tucker(centred / size, list(ranks), n_iter_max=500, tol=1e-10, random_state=0)
        self.loadings_ = [factor * signs_of_largest(factor) for factor in factors[1:]]

        # Solving for the scores last makes them exactly those that `transform` gives.
        left, values, right = np.linalg.svd(self._project(centred), full_matrices=False)
        if (supported := int((values > 1e-10 * values[0]).sum())) < ranks[0]:
            raise ValueError(
                f"the data have only {supported} independent directions, fewer than the rank {ranks[0]}"
            )
        left, values, right = left[:, : ranks[0]], values[: ranks[0]], right[: ranks[0]]
        signs = signs_of_largest(right.T)
        self.scores_ = left * signs
        self.core_ = ((signs * values)[:, None] * right).reshape(ranks)
        self.explained_variance_ratio_ = (values / size) ** 2
        self.explained_variance_ = float(self.explained_variance_ratio_.sum())
        self._n_features_out = ranks[0]
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self, "core_")
        core = self.core_.reshape(len(self.core_), -1)  # its rows are orthogonal
        centred = checked_rows(self, to_host(X), self.mean_.shape) - self.mean_
        return self._project(centred) @ core.T / (core * core).sum(axis=1)

    def inverse_transform(self, X: Any) -> Array:
        """Return the samples that these scores stand for."""
        check_is_fitted(self, "core_")
        samples = np.tensordot(to_host(X), self.core_, 1)
        for loading in self.loadings_:
            samples = np.tensordot(samples, loading, (1, 1))
        return samples + self.mean_

    def _project(self, centred: np.ndarray) -> np.ndarray:
        for loading in self.loadings_:
            centred = np.tensordot(centred, loading, (1, 0))
        return centred.reshape(len(centred), -1)

    def _ranks(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if isinstance(self.rank, Sequence | np.ndarray):
            ranks = tuple(whole_number(rank, "a rank", 1) for rank in self.rank)
            if len(ranks) != len(shape):
                raise ValueError(f"rank needs one number for each of the {len(shape)} axes, samples first")
        else:
            scores = whole_number(self.rank, "rank", 1)
            ranks = (scores, *(min(scores, length) for length in shape[1:]))
        for axis, (rank, length) in enumerate(zip(ranks, (shape[0] - 1, *shape[1:]), strict=True)):
            if rank > (most := min(length, math.prod(ranks) // rank)):
                raise ValueError(
                    f"the rank {rank} of axis {axis} is too high: {shape[0]} samples of {math.prod(shape[1:])} "
                    f"feature(s) in the shape {shape[1:]}, with the other axes' ranks, allow at most {most}"
                )
        return ranks
