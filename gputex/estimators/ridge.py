"""Kernel regression that chooses its own settings, and says how far off it may be."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from gputex.core.arrays import Array, numbered, to_host

from .base import Regressor, checked_rows, checked_samples, checked_weights, where_the_samples_are
from .fitted import FittedRidge
from .folds import assign_folds, balanced_sample
from .kernels import rbf_kernel, row_blocks
from .scaling import moments
from .settings import check_ridge_settings
from .space import Subspace, fit_space
from .steps import steps

MOST_EXACT = 1000
"""The settings are chosen on at most this many samples."""

MOST_CENTRES = 2000
_MOST_RESIDUALS = 5000
_INTERVAL_LEVEL = 0.9
_ENOUGH_GROUPS = 10
_FLATTERY = 3.5
_ALPHAS = 10.0 ** np.arange(-4, 1.5, 0.5)
_GAMMAS = 4.0 ** np.arange(-3, 3)
"""These are divided by the features' total variance."""


class Ridge(NamedTuple):
    coefficients: np.ndarray
    """There is a row for each centre, and a column for each target."""

    residuals: np.ndarray
    """These (samples, targets) errors each come from a fit without the sample's group. Of very many, some are NaN."""


def exact_ridges(
    Z: np.ndarray,
    T: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    gamma: float,
    alphas: Sequence[float],
) -> Iterator[Ridge]:
    """Yield a fit for each alpha, with every sample as a centre.

    With G = (K + α·I)⁻¹ and c = G·T, a group's residuals without it are (its block of G)⁻¹ · its part of c.
    The weights' roots multiply both sides of K, and T.
    """
    roots = np.sqrt(weights)[:, None]
    values, vectors = np.linalg.eigh((rbf_kernel(Z, Z, gamma) + 1) * roots * roots.T)
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    alike = [order[sizes[codes[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
    for alpha in alphas:
        weighted = vectors / (np.maximum(values, 0) + alpha)
        ridge = Ridge(weighted @ (vectors.T @ (T * roots)), np.empty_like(T))
        for members in alike:
            blocks = weighted[members] @ vectors[members].swapaxes(1, 2)
            ridge.residuals[members] = np.linalg.solve(blocks, ridge.coefficients[members])
        yield Ridge(ridge.coefficients * roots, ridge.residuals / roots)


def ridge_on_centres(
    Z: np.ndarray,
    T: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    centres: np.ndarray,
    gamma: float,
    alphas: np.ndarray,
) -> Ridge:
    """Fit by Nyström's approximation, in time that is linear in the samples. Each target has its own alpha.

    The normal equations are summed for each fold, so that the fit without a fold costs only a solve.
    """
    factor = cholesky(rbf_kernel(centres, centres, gamma) + 1 + 1e-9 * np.eye(len(centres)), lower=True)

    def embedded(rows: Array) -> Array:
        kernel = rbf_kernel(centres, Z[rows], gamma) + 1
        return solve_triangular(factor, kernel, lower=True, check_finite=False)

    def sums_of(rows: Array) -> Array:
        F = embedded(rows) * (roots := np.sqrt(weights[rows]))
        return np.hstack([F @ F.T, F @ (T[rows] * roots[:, None])])

    def solved(sums: Array) -> Array:
        gram, right = np.hsplit(sums, [len(centres)])
        pairs = zip(alphas, right.T, strict=True)
        columns = [solve(gram + alpha * np.eye(len(gram)), side, assume_a="pos") for alpha, side in pairs]
        return np.stack(columns, axis=1)

    members = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    blocks = [of_fold[rows] for of_fold in members for rows in row_blocks(len(of_fold), len(centres))]
    by_fold = np.zeros((len(members), len(centres), len(centres) + T.shape[1]))
    for rows, sums in zip(blocks, steps(sums_of, blocks, most_at_once=8), strict=True):
        by_fold[folds[rows[0]]] += sums
    total = by_fold.sum(axis=0)
    residuals = np.full(T.shape, np.nan)
    for rows, sums in zip(members, by_fold, strict=True):
        tested = rows[:: len(Z) // _MOST_RESIDUALS + 1]
        residuals[tested] = T[tested] - embedded(tested).T @ solved(total - sums)
    return Ridge(solve_triangular(factor.T, solved(total)), residuals)


class _Choice(NamedTuple):
    """The best settings for one gamma, with an entry for each target."""

    gamma: float
    losses: np.ndarray
    alphas: np.ndarray
    logs: np.ndarray
    ridge: Ridge


def _transformed(Y: np.ndarray, logs: np.ndarray) -> np.ndarray:
    return np.where(logs, np.log(np.where(logs, Y, 1)), Y)


def _groups_to_leave_out(given: Any, Z: np.ndarray) -> Array:
    """Return the given groups if there are two or more. Otherwise each sample is a group, with its exact repeats."""
    if given is not None and len(np.unique(given)) > 1:
        return np.asarray(given)
    repeats = numbered(row.tobytes() for row in Z)
    return repeats if repeats.any() else np.arange(len(Z))


def _half_width(residuals: np.ndarray, groups: int) -> Array:
    """Return a quantile of the errors' sizes. Few groups cannot show the worst tenth, so Student's t may raise it.

    The settings were chosen to make these very errors small, which flatters them the more, the fewer groups there are.
    """
    residuals = residuals[np.isfinite(residuals[:, 0])]
    sizes = np.sort(np.abs(residuals), axis=0)
    quantile = sizes[min(math.ceil(_INTERVAL_LEVEL * (len(sizes) + 1)), len(sizes)) - 1]
    if groups < _ENOUGH_GROUPS:
        deviation = np.sqrt((residuals**2).mean(axis=0))
        quantile = np.maximum(quantile, stdtrit(groups - 1, (1 + _INTERVAL_LEVEL) / 2) * deviation)
    return quantile * (1 + _FLATTERY / groups)


class TextureRegressor(MultiOutputMixin, Regressor, BaseEstimator):
    """Kernel ridge regression (RBF) of one or several targets, with 90 % intervals.

    What is "auto" is chosen by the error on samples that are left out, together with their group.

    Parameters
    ----------
    gamma : float, "auto" or "scale"
        Of the RBF kernel. "scale" is 1 / (features · the variance of the scaled values).
    alpha : float or "auto"
        The penalty.
    log : bool or "auto"
        Whether to fit the logarithm of a positive target. A prediction is then a median rather than a mean.
    scaling : {"standard", "minmax", "none"}
        As for `TextureSVC`.
    blocks, feature_weights : (features,) arrays, optional
        As for `TextureSVC`.

    Attributes
    ----------
    gamma_ : float
    alpha_, log_ : (targets,) arrays
    errors_ : (n, targets) array
        Each sample's error when its group is left out. Beyond 5,000 samples, the others are NaN.

    Notes
    -----
    The settings are chosen on 1,000 samples at most. Beyond 2,000, that many serve as centres for all, so that time
    grows linearly. An interval spans the errors of nine in ten samples that were left out.

    References
    ----------
    .. [1] J. Lei, M. G'Sell, A. Rinaldo, R. J. Tibshirani and L. Wasserman (2018), "Distribution-free predictive
       inference for regression", Journal of the American Statistical Association 113(523), 1094–1111.
       :DOI:`10.1080/01621459.2017.1307116`

    Examples
    --------
    >>> X = np.linspace(0, 3, 40)[:, None]
    >>> TextureRegressor().fit(X, np.exp(X[:, 0])).predict([[1.0]]).round(1).tolist()
    [2.7]
    """

    def __init__(
        self,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        log: bool | str = "auto",
        scaling: str = "standard",
        blocks: Any = None,
        feature_weights: Any = None,
    ) -> None:
        self.gamma = gamma
        self.alpha = alpha
        self.log = log
        self.scaling = scaling
        self.blocks = blocks
        self.feature_weights = feature_weights

    @where_the_samples_are
    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the settings, and train on all samples.

        Parameters
        ----------
        X : (n, features) array
        y : (n,) or (n, targets) numbers
        sample_weight : (n,) floats, optional
            A weight of 2 counts a sample's error twice, in the scaling too. The intervals ignore the weights.
        groups : (n,) array, optional
            Samples that are left out together, such as the tiles of one image.
        """
        check_ridge_settings(self.get_params())
        X, y = checked_samples(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        groups = to_host(groups)
        check_consistent_length(y, groups)
        given = None if sample_weight is None else checked_weights(sample_weight, y)
        if given is not None and not given.all():
            X, y, groups, given = (
                None if values is None else np.asarray(values)[given > 0]
                for values in (to_host(X), y, groups, given)
            )
        weights = np.ones(len(y)) if given is None else given
        Y = y.reshape(len(y), -1).astype(np.float64)
        space, Z = fit_space(X, None, self.get_params(), given)
        Z = to_host(Z).astype(np.float64, copy=False)
        some = balanced_sample(np.zeros(len(Y)), MOST_EXACT)
        groups = _groups_to_leave_out(groups, Z)
        self.gamma_, _, self.alpha_, self.log_, ridge = self._choose(
            Z[some], Y[some], groups[some], weights[some], (Y > 0).all(axis=0)
        )
        T = _transformed(Y, self.log_)
        centres = Z
        mean = np.average(T, axis=0, weights=given)
        if len(some) < len(Y):
            centres = Z[balanced_sample(np.zeros(len(Y)), MOST_CENTRES)]
            folds = assign_folds(groups, 5, 0)
            ridge = ridge_on_centres(Z, T - mean, weights, folds, centres, self.gamma_, self.alpha_)
        self.errors_ = np.where(self.log_, -Y * np.expm1(-ridge.residuals * self.log_), ridge.residuals)
        half_width = _half_width(ridge.residuals, len(np.unique(groups)))
        settings = self.get_params() | {"gamma": self.gamma_, "alpha": self.alpha_, "log": self.log_.tolist()}
        if isinstance(space, Subspace):
            settings["dimensions"] = space.dimensions
        intercept = mean + ridge.coefficients.sum(axis=0)
        self._fitted = FittedRidge(settings, space, centres, ridge.coefficients, intercept, half_width)
        self._target_shape = y.shape[1:]
        return self

    def _choose(
        self, Z: np.ndarray, Y: np.ndarray, groups: np.ndarray, weights: np.ndarray, positive: np.ndarray
    ) -> _Choice:
        if self.log not in ("auto", False) and not positive.all():
            raise ValueError("log=True needs positive targets")
        tried = (False, True) if self.log == "auto" else (bool(self.log),)
        forms = np.array([positive & log for log in tried])
        T = np.hstack([_transformed(Y, logs) for logs in forms])
        # Times the geometric mean, an error of the logarithm compares with a plain one, as in Box and Cox's likelihood.
        mean = np.average(T, axis=0, weights=weights)
        targets = np.arange(Y.shape[1])
        units = np.where(forms.ravel(), mean, 0)
        alphas = _ALPHAS if self.alpha == "auto" else np.array([self.alpha], float)

        def best_for(gamma: float) -> _Choice:
            ridges = np.array(list(exact_ridges(Z, T - mean, weights, groups, gamma, alphas.tolist())))
            squares = np.average(ridges[:, 1] ** 2, axis=1, weights=weights)
            losses = (np.log(squares + 1e-300) + 2 * units).reshape(-1, len(targets))
            alpha, form = np.divmod(losses.argmin(axis=0), len(forms))
            ridge = Ridge(*(ridges[alpha, part, :, form * len(targets) + targets].T for part in range(2)))
            return _Choice(gamma, losses.min(axis=0), alphas[alpha], forms[form, targets], ridge)

        means, variances = moments(Z, weights)
        if self.gamma == "auto":
            gammas = (_GAMMAS / (variances.sum() or 1)).tolist()
        elif self.gamma == "scale":
            gammas = [float(1 / (variances.sum() + len(means) * means.var() or 1))]
        else:
            gammas = [float(self.gamma)]
        return min(steps(best_for, gammas), key=lambda choice: choice.losses.sum())

    def fitted(self, targets: Sequence[str] = ()) -> FittedRidge:
        """Return the fitted state, as a model file holds it."""
        check_is_fitted(self, "gamma_")
        return replace(self._fitted, targets=tuple(targets))

    @where_the_samples_are
    def _regress(self, X: Any) -> list[Array]:
        check_is_fitted(self, "gamma_")
        found = self._fitted.regress(checked_rows(self, X, (self.n_features_in_,)))
        return [values.reshape(len(values), *self._target_shape) for values in found]

    def predict(self, X: Any) -> Array:
        """Return the (n,) or (n, targets) predictions, in the shape that y had."""
        return self._regress(X)[0]

    def predict_interval(self, X: Any) -> tuple[Array, Array]:
        """Return the low and the high ends of 90 % intervals, each in the shape of `predict`."""
        _, low, high = self._regress(X)
        return low, high
