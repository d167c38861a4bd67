"""Kernel regression that chooses its own settings, and says how far off it may be."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from gputex.core.arrays import Array, to_host
from gputex.models.estimators import Regressor, checked_rows, where_the_samples_are
from gputex.models.folds import assign_folds, some_of_each
from gputex.models.space import fit_space
from gputex.models.steps import steps

from .fitted import FittedRidge
from .settings import check_ridge_settings
from .solving import Ridge, exact_ridges, ridge_on_centres

COVERAGE = 0.9
MOST_EXACT = 1000
"""Samples on which the settings are chosen."""

MOST_CENTRES = 2000
_ENOUGH_GROUPS = 10
_GAMMAS = 4.0 ** np.arange(-3, 3)
"""Over the features' total variance."""

_ALPHAS = 10.0 ** np.arange(-4, 1.5, 0.5)


class _Choice(NamedTuple):
    """The best for one gamma, with an entry for each target."""

    gamma: float
    losses: Array
    alphas: Array
    logs: Array
    ridge: Ridge


def _transformed(Y: Array, logs: Array) -> Array:
    return np.where(logs, np.log(np.where(logs, Y, 1)), Y)


def _half_width(residuals: Array, groups: int) -> Array:
    """A quantile of the errors' sizes. Few groups cannot show what one in ten does, so Student's t is asked too."""
    sizes = np.sort(np.abs(residuals), axis=0)
    quantile = sizes[min(math.ceil(COVERAGE * (len(sizes) + 1)), len(sizes)) - 1]
    if groups >= _ENOUGH_GROUPS:
        return quantile
    return np.maximum(
        quantile, stdtrit(groups - 1, (1 + COVERAGE) / 2) * np.sqrt((residuals**2).mean(axis=0))
    )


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

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the settings, and train on all samples.

        Parameters
        ----------
        X : (n, features) array
        y : (n,) or (n, targets) numbers
        groups : (n,) array, optional
            Samples that are left out together, such as the tiles of one image.
        """
        check_ridge_settings(self.get_params())
        X, y = validate_data(
            self,
            to_host(X),
            y if y is None else to_host(y),
            dtype=np.float64,
            multi_output=True,
            y_numeric=True,
            ensure_min_samples=2,
        )
        groups = to_host(groups)
        check_consistent_length(y, groups)
        groups = np.arange(len(y)) if groups is None or len(np.unique(groups)) < 2 else np.asarray(groups)
        Y, (space, Z) = y.reshape(len(y), -1).astype(np.float64), fit_space(X, None, self.get_params())
        some = some_of_each(np.zeros(len(Y)), MOST_EXACT)
        self.gamma_, _, self.alpha_, self.log_, ridge = self._choose(
            Z[some], Y[some], groups[some], (Y > 0).all(axis=0)
        )
        T, centres = _transformed(Y, self.log_), Z
        mean = T.mean(axis=0)
        if len(some) < len(Y):
            centres = Z[some_of_each(np.zeros(len(Y)), MOST_CENTRES)]
            ridge = ridge_on_centres(
                Z, T - mean, assign_folds(groups, 5, 0), centres, self.gamma_, self.alpha_
            )
        half_width = _half_width(ridge.residuals, len(np.unique(groups)))
        settings = {
            **self.get_params(),
            "gamma": self.gamma_,
            "alpha": self.alpha_,
            "log": self.log_.tolist(),
        }
        intercept = mean + ridge.coefficients.sum(axis=0)
        self._fitted = FittedRidge(settings, space, centres, ridge.coefficients, intercept, half_width)
        self._target_shape = y.shape[1:]
        return self

    def _choose(self, Z: Array, Y: Array, groups: Array, positive: Array) -> _Choice:
        if self.log not in ("auto", False) and not positive.all():
            raise ValueError("log=True needs positive targets")
        forms = np.array(
            [positive & log for log in ((False, True) if self.log == "auto" else (bool(self.log),))]
        )
        T = np.hstack([_transformed(Y, logs) for logs in forms])
        # Times the geometric mean, an error of the logarithm compares with a plain one, as in Box and Cox's likelihood.
        units, targets = np.where(forms.ravel(), T.mean(axis=0), 0), np.arange(Y.shape[1])
        alphas = _ALPHAS if self.alpha == "auto" else np.array([self.alpha], float)

        def best_for(gamma: float) -> _Choice:
            ridges = np.array(list(exact_ridges(Z, T - T.mean(axis=0), groups, gamma, alphas.tolist())))
            losses = (np.log((ridges[:, 1] ** 2).mean(axis=1) + 1e-300) + 2 * units).reshape(-1, len(targets))
            alpha, form = np.divmod(losses.argmin(axis=0), len(forms))
            ridge = Ridge(*(ridges[alpha, part, :, form * len(targets) + targets].T for part in range(2)))
            return _Choice(gamma, losses.min(axis=0), alphas[alpha], forms[form, targets], ridge)

        if self.gamma == "auto":
            gammas = (_GAMMAS / (Z.var(axis=0).sum() or 1)).tolist()
        else:
            gammas = [float(1 / (Z.shape[1] * Z.var() or 1) if self.gamma == "scale" else self.gamma)]
        return min(steps(best_for, gammas), key=lambda choice: choice.losses.sum())

    def fitted(self, targets: Sequence[str] = ()) -> FittedRidge:
        """The fitted state, as a model file holds it."""
        check_is_fitted(self, "gamma_")
        return replace(self._fitted, targets=tuple(targets))

    @where_the_samples_are
    def _regress(self, X: Any) -> list[Array]:
        check_is_fitted(self, "gamma_")
        found = self._fitted.regress(checked_rows(self, X, (self.n_features_in_,)))
        return [values.reshape(len(values), *self._target_shape) for values in found]

    def predict(self, X: Any) -> Array:
        """(n,) or (n, targets), as y was."""
        return self._regress(X)[0]

    def predict_interval(self, X: Any) -> tuple[Array, Array]:
        """The low and the high ends of 90 % intervals, each in the shape of `predict`."""
        _, low, high = self._regress(X)
        return low, high
