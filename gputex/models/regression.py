"""Predicting numbers with models that have not seen the samples."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gputex.core.arrays import Array

from .scaling import is_constant
from .steps import steps


class Regressed(NamedTuple):
    values: Array
    """(v, n, targets), for the features of the same samples under v conditions."""

    intervals: Array | None
    """(2, n, targets) under the first, if the estimator gives any."""


def _gives_intervals(estimator: Any) -> bool:
    return hasattr(estimator, "predict_interval")


def regress(fitted: Any, variants: Array) -> Regressed:
    intervals = np.array(fitted.predict_interval(variants[0])) if _gives_intervals(fitted) else None
    return Regressed(np.array([fitted.predict(X) for X in variants]), intervals)


def regress_folds(estimator: Any, variants: Array, y: Array, folds: Array, groups: Array) -> Regressed:
    """Each sample by an estimator that was fitted, its own choices included, on the other folds."""

    def regress_fold(fold: int) -> Regressed:
        test = folds == fold
        if is_constant(y[~test]).all():
            return Regressed(y[~test][0], y[~test][0])
        return regress(
            clone(estimator).fit(variants[0][~test], y[~test], groups=groups[~test]), variants[:, test]
        )

    values, intervals = np.empty((len(variants), *y.shape)), np.empty((2, *y.shape))
    numbers = np.unique(folds).tolist()
    for fold, found in zip(numbers, steps(regress_fold, numbers, most_at_once=1), strict=True):
        values[:, folds == fold], intervals[:, folds == fold] = found
    return Regressed(values, intervals if _gives_intervals(estimator) else None)
