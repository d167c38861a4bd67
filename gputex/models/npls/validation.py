"""Predicting numbers with models that have not seen the samples."""

from typing import Any

import numpy as np
from sklearn.base import clone

from gputex.core.arrays import Array
from gputex.models.scaling import is_constant


def regress_folds(estimator: Any, variants: Array, y: Array, folds: Array, groups: Array) -> Array:
    """(v, n, targets), each from an `NPLS` that was fitted, choice of components included, on the other folds."""
    predicted = np.empty((len(variants), *y.shape))
    for test in (folds == fold for fold in np.unique(folds)):
        if is_constant(y[~test]).all():
            predicted[:, test] = y[~test][0]
        else:
            fitted = clone(estimator).fit(variants[0][~test], y[~test], groups[~test])
            predicted[:, test] = [fitted.predict(X[test]) for X in variants]
    return predicted
