"""Multilinear partial least squares regression."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, MultiOutputMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted
from tensorly.regression import CP_PLSR

from gputex.core.arrays import Array, to_host

from .base import Regressor, checked_rows, where_the_samples_are
from .fitted import FittedNPLS
from .folds import assign_folds
from .scaling import fit_scaling, is_constant
from .settings import check_npls_settings
from .tucker import numpy_tensorly, signs_of_largest, training_samples

_MOST_AUTO_COMPONENTS = 10


class _Components(NamedTuple):
    """A fit to centred, scaled data. The first k components alone are the fit with k."""

    loadings: list[np.ndarray]
    rotation: np.ndarray
    """This (features, components) matrix takes flattened samples to their scores."""

    scores: np.ndarray


def _outer(vectors: list[np.ndarray]) -> np.ndarray:
    """Return the flattened outer product."""
    product: np.ndarray = np.ones(1)
    for vector in vectors:
        product = (product[:, None] * vector).ravel()
    return product


def _next_loadings(X: np.ndarray, Y: np.ndarray) -> list[np.ndarray]:
    """Return a unit vector for each axis of X, such that their outer product covaries most with Y."""
    # TensorLy starts from the first target and has an absolute tolerance. So it gets data of unit size, with
    # the targets turned so that the first is the best start.
    covariance = X.reshape(len(X), -1).T @ Y
    Y = Y @ np.linalg.svd(covariance, full_matrices=False)[2].T
    with numpy_tensorly():
        model = CP_PLSR(1).fit(X / np.linalg.norm(X), Y / np.linalg.norm(Y))
    vectors = [factor[:, 0] for factor in model.X_factors[1:]]
    vectors.append(covariance.T @ _outer(vectors))
    loadings = _converged(covariance.reshape(*X.shape[1:], -1), vectors)[:-1]
    return [vector * signs_of_largest(vector[:, None]) for vector in loadings]


def _converged(covariance: np.ndarray, vectors: list[np.ndarray]) -> list[np.ndarray]:
    """Finish TensorLy's power iteration. It watches the targets' scores alone, which never move for one target."""
    for _ in range(20_000):
        change = 0.0
        for axis, old in enumerate(vectors):
            others = _outer(vectors[:axis] + vectors[axis + 1 :])
            new = np.moveaxis(covariance, axis, 0).reshape(len(old), -1) @ others
            vectors[axis] = new / np.linalg.norm(new)
            change = max(change, np.abs(vectors[axis] - old).max())
        if change < 1e-13:
            return vectors
    message = "an N-PLS component did not converge: two directions fit equally well"
    warnings.warn(message, ConvergenceWarning, 5)
    return vectors


def _fit_components(X: np.ndarray, Y: np.ndarray, count: int) -> _Components:
    """Fit up to ``count`` components: fewer if nothing is left that X could explain."""
    flat = X.reshape(len(X), -1)
    weights = rotation = np.empty((flat.shape[1], 0))
    loadings: list[list[Array]] = []
    residual = Y
    negligible = 1e-12 * np.linalg.norm(flat) * np.linalg.norm(Y)
    while len(loadings) < count and np.linalg.norm(flat.T @ residual) > negligible:
        loadings.append(_next_loadings(X, residual))
        weight = _outer(loadings[-1])
        as_if_deflated = weight - rotation @ (weights.T @ weight)
        rotation = np.column_stack([rotation, as_if_deflated])
        weights = np.column_stack([weights, weight])
        basis = np.linalg.qr(flat @ rotation)[0]
        residual = Y - basis @ (basis.T @ Y)
    by_axis = [
        np.array([component[axis] for component in loadings]).reshape(-1, n).T
        for axis, n in enumerate(X.shape[1:])
    ]
    return _Components(by_axis, rotation, flat @ rotation)


class NPLS(ClassNamePrefixFeaturesOutMixin, MultiOutputMixin, Regressor, TransformerMixin, BaseEstimator):
    """Bro's N-PLS: regress one or several targets on (n, ...) arrays.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" picks 1 to 10 by an inner 5-fold cross-validation, which respects the ``groups`` given to `fit`.
    scale : bool
        Scale each feature and each target to unit variance. Both are always centred.
    blocks, feature_weights : (features,) arrays, optional
        As for `TextureSVC`, over the flattened features; ``blocks`` needs ``scale``.

    Attributes
    ----------
    n_components_ : int
        Fewer than asked for if they already explain all that the features can.
    scores_ : (n, components) array
    loadings_ : list of (length, components) arrays
        One for each axis after the first.
    explained_variance_ratio_, explained_target_variance_ratio_ : (components,) arrays
        What each component adds, as a share of the features' and of the targets' sum of squares.
    coef_, mean_, target_mean_ : arrays
        A prediction is ``Σ coef_·(x − mean_) + target_mean_``.
    cv_errors_ : array
        With "auto": the cross-validated RMSE with 1, 2, … components.

    References
    ----------
    .. [1] R. Bro (1996), "Multiway calibration. Multilinear PLS", Journal of Chemometrics 10(1), 47–61.
       :DOI:`10.1002/(SICI)1099-128X(199601)10:1<47::AID-CEM400>3.0.CO;2-C`

    Examples
    --------
    >>> X = np.random.default_rng(0).random((40, 3, 4))
    >>> NPLS().fit(X, X[:, 1, 2]).score(X, X[:, 1, 2]) > 0.99
    True
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        scale: bool = False,
        blocks: Any = None,
        feature_weights: Any = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.blocks = blocks
        self.feature_weights = feature_weights

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        check_npls_settings(self.get_params())
        X = training_samples(self, X)
        if y is None:
            raise ValueError("NPLS requires y to be passed, but the target y is None")
        y = check_array(to_host(y), dtype=np.float64, ensure_2d=False, input_name="y")
        groups = to_host(groups)
        check_consistent_length(X, y, groups)
        Y = y.reshape(len(y), -1)
        if is_constant(Y).all():
            raise ValueError("the target is constant, so there is nothing to predict")
        most = min(len(X) - 1, X[0].size)
        if self.n_components == "auto":
            groups = np.arange(len(X)) if groups is None else np.asarray(groups)
            folds = assign_folds(groups, 5, 0)
            self.cv_errors_ = self.errors_by_components(X, Y, folds, min(most, _MOST_AUTO_COMPONENTS))
            count = int(self.cv_errors_.argmin()) + 1
        else:
            count = int(self.n_components)
            if count > most:
                raise ValueError(
                    f"{len(X)} samples of {X[0].size} feature(s) allow {most} components, not {count}"
                )

        (mean, scale), (target_mean, target_scale) = self._scalings(X, Y)
        scaled = (X - mean) / scale
        targets = (Y - target_mean) / target_scale
        self.loadings_, rotation, self.scores_ = _fit_components(scaled, targets, count)
        self.n_components_ = self._n_features_out = rotation.shape[1]
        if self.n_components_ == 0:
            raise ValueError("the features are constant, or do not covary with the target at all")
        basis = np.linalg.qr(self.scores_)[0]
        self.explained_variance_ratio_, self.explained_target_variance_ratio_ = (
            ((basis.T @ data) ** 2).sum(axis=1) / (data**2).sum()
            for data in (scaled.reshape(len(X), -1), targets)
        )
        self.mean_ = mean
        self.rotation_ = rotation / scale.reshape(-1, 1)
        coefficients = self.rotation_ @ np.linalg.lstsq(self.scores_, Y - target_mean)[0]
        self.coef_ = coefficients.T.reshape(*y.shape[1:], *mean.shape)
        self.target_mean_ = target_mean.reshape(y.shape[1:])
        return self

    def fitted(self, targets: Sequence[str] = ()) -> FittedNPLS:
        """Return the fitted state, as a model file holds it."""
        check_is_fitted(self, "coef_")
        settings = {name: getattr(self, name) for name in ("scale", "blocks", "feature_weights")}
        arrays = (self.mean_, self.coef_, self.target_mean_, self.rotation_)
        return FittedNPLS({**settings, "n_components": self.n_components_}, *arrays, tuple(targets))

    @where_the_samples_are
    def predict(self, X: Any) -> Array:
        """Return the (n,) or (n, targets) predictions, in the shape that y had."""
        values = self.fitted().regress(checked_rows(self, X, self.mean_.shape))
        return values.reshape(len(values), *self.target_mean_.shape)

    def transform(self, X: Any) -> Array:
        """Return the samples' (n, components) scores."""
        check_is_fitted(self, "rotation_")
        centred = checked_rows(self, to_host(X), self.mean_.shape) - self.mean_
        return centred.reshape(len(centred), -1) @ self.rotation_

    def errors_by_components(self, X: np.ndarray, Y: np.ndarray, folds: np.ndarray, most: int) -> Array:
        """Return the RMSE over the folds with 1 to ``most`` components; with ``scale``, in the targets' deviations."""
        if folds.max() == 0:
            raise ValueError(
                "choosing the number of components needs at least two groups; give a number instead"
            )
        squares = np.zeros(most)
        unit = self._scalings(X, Y)[1][1]
        for test in (folds == fold for fold in np.unique(folds)):
            (mean, scale), (target_mean, target_scale) = self._scalings(X[~test], Y[~test])
            centred = Y[~test] - target_mean
            _, rotation, scores = _fit_components((X[~test] - mean) / scale, centred / target_scale, most)
            held_out = ((X[test] - mean) / scale).reshape(test.sum(), -1) @ rotation
            for k in range(1, most + 1):
                fitted = held_out[:, :k] @ np.linalg.lstsq(scores[:, :k], centred)[0]
                squares[k - 1] += (((fitted + target_mean - Y[test]) / unit) ** 2).sum()
        return np.sqrt(squares / Y.size)

    def _scalings(self, X: np.ndarray, Y: np.ndarray) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        scaling = "standard" if self.scale else "none"
        flat = X.reshape(len(X), -1)
        scale = fit_scaling(flat, scaling, self.blocks, self.feature_weights)[1].reshape(X.shape[1:])
        # A constant column is centred to exactly 0, so that its rounding errors cannot pass for a signal.
        mean, target_mean = (np.where(is_constant(A), A[0], A.mean(axis=0)) for A in (X, Y))
        return (mean, scale), (target_mean, fit_scaling(Y, scaling)[1])
