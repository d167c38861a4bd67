"""Training the class pairs of an RBF SVM, with libsvm or with cuML, into the same plain arrays."""

from importlib import import_module
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn.svm import SVC

from gputex.backends.registry import say_once
from gputex.core.arrays import Array
from gputex.core.errors import BackendError

from .fitted import rbf_kernel
from .settings import cuml_problem

CUML_PAIR_ROWS = 4000
"""The mean size of a class pair from which "auto" takes cuML; smaller pairs are left to libsvm."""

_trusted: set[type] = set()


class Solution(NamedTuple):
    """See `FittedSVM`."""

    support: Array
    """The support vectors' row numbers, ordered by class."""

    coefficients: Array
    intercepts: Array


def solve(solver: str, X: Array, y: Array, C: float, gamma: float, weights: Array) -> tuple[Solution, str]:
    """Train on scaled rows with classes 0, 1, … and one weight per class. Also names the solver used."""
    if solver == "cuml":
        return _with_cuml(X, y, C, gamma, weights), "cuml"
    if solver == "auto" and 2 * len(y) / len(weights) >= CUML_PAIR_ROWS and cuml_problem() is None:
        try:
            return _with_cuml(X, y, C, gamma, weights), "cuml"
        except BackendError as error:
            say_once(f"Falling back to scikit-learn's solver: {error}")
    return _with_libsvm(X, y, C, gamma, weights), "sklearn"


def _with_libsvm(X: Array, y: Array, C: float, gamma: float, weights: Array) -> Solution:
    svc = SVC(C=C, gamma=gamma, class_weight=dict(enumerate(weights)), cache_size=500).fit(X, y)
    sign = -1 if len(weights) == 2 else 1  # scikit-learn turns a binary problem round
    # libsvm leaves out the row of a vector's own class.
    coefficients = np.zeros((len(weights), len(svc.support_)))
    coefficients.T[y[svc.support_, None] != np.arange(len(weights))] = sign * svc.dual_coef_.T.ravel()
    return Solution(svc.support_.astype(np.int64), coefficients, sign * svc.intercept_)


def _with_cuml(X: Array, y: Array, C: float, gamma: float, weights: Array) -> Solution:
    """One binary fit for each pair: cuML's multiclass SVC gives no arrays, and breaks ties its own way."""
    try:
        binary = import_module("cuml.svm").SVC
    except (ImportError, OSError, RuntimeError) as error:
        raise BackendError(f"cuML does not import: {error}") from error
    coefficients, intercepts = np.zeros((len(weights), len(y))), []
    for i, j in combinations(range(len(weights)), 2):
        rows = np.flatnonzero((y == i) | (y == j))
        svc = binary(C=C, kernel="rbf", gamma=gamma, output_type="numpy")
        svc.fit(X[rows], (y[rows] == i).astype(np.int32), sample_weight=weights[y[rows]])
        support, dual, intercept = rows[svc.support_], svc.dual_coef_[0], float(svc.intercept_[0])
        if binary not in _trusted:
            _check_arrays(svc, X[rows[:: len(rows) // 256 + 1]], X[support], dual, intercept, gamma)
            _trusted.add(binary)
        coefficients[np.where(y[support] == i, j, i), support] = dual
        intercepts.append(intercept)
    support = np.flatnonzero(coefficients.any(axis=0))
    support = support[np.argsort(y[support], kind="stable")]
    return Solution(support, coefficients[:, support], np.array(intercepts))


def _check_arrays(svc: Any, X: Array, vectors: Array, dual: Array, intercept: float, gamma: float) -> None:
    ours = rbf_kernel(np, X, vectors, gamma) @ dual + intercept
    if not np.allclose(ours, np.ravel(svc.decision_function(X)), rtol=1e-6, atol=1e-6):
        raise BackendError("this cuML's fitted arrays do not reproduce its own decision values")
