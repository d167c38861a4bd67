"""Predicting samples with models that have not seen them.

``variants`` is always (v, n, ...): the features of the same n samples under v conditions. Models are
trained on the first and tested on all.
"""

from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.svm import SVC

from gputex.backends.threads import run_tasks
from gputex.core.arrays import Array

from .fitted import rbf_kernel
from .scaling import is_constant
from .svm import TextureSVC


class Verdicts(NamedTuple):
    classes: Array
    """(v, n)."""

    shortfalls: Array
    """(n,): by how many votes each sample's own class lost, under the first condition."""


def confusion(truth: Array, predicted: Array) -> tuple[list[str], Array]:
    """The classes, and the counts by true (row) and predicted class (column)."""
    classes, codes = np.unique(np.concatenate([truth, predicted]), return_inverse=True)
    matrix = np.zeros((len(classes),) * 2, int)
    np.add.at(matrix, tuple(codes.reshape(2, -1)), 1)
    return [str(name) for name in classes], matrix


def judge(fitted: TextureSVC, variants: Array, y: Array) -> Verdicts:
    scores = np.array([fitted.examine(X)[0] for X in variants])
    return _verdicts(scores, fitted.classes_, y)


def _verdicts(scores: Array, classes: Array, y: Array) -> Verdicts:
    own = (scores[0] * (classes == y[:, None])).sum(axis=1)
    return Verdicts(classes[scores.argmax(axis=2)], scores[0].max(axis=1) - own)


def predict_folds(model: TextureSVC, variants: Array, y: Array, folds: Array, threads: int = 1) -> Verdicts:
    """Each sample by a classifier that was fitted, scaling included, on the other folds."""
    found = Verdicts(np.empty(variants.shape[:2], y.dtype), np.zeros(len(y)))

    def predict_fold(fold: int) -> None:
        test = folds == fold
        if len(np.unique(y[~test])) == 1:
            found.classes[:, test] = y[~test][0]
        else:
            fitted = clone(model).fit(variants[0][~test], y[~test])
            found.classes[:, test], found.shortfalls[test] = judge(fitted, variants[:, test], y[test])

    run_tasks(predict_fold, np.unique(folds).tolist(), threads)
    return found


def regress_folds(model: Any, variants: Array, y: Array, folds: Array, groups: Array) -> Array:
    """(v, n, targets), each from an `NPLS` that was fitted, choice of components included, on the other folds."""
    predicted = np.empty((len(variants), *y.shape))
    for test in (folds == fold for fold in np.unique(folds)):
        if is_constant(y[~test]).all():
            predicted[:, test] = y[~test][0]
        else:
            fitted = clone(model).fit(variants[0][~test], y[~test], groups[~test])
            predicted[:, test] = [fitted.predict(X[test]) for X in variants]
    return predicted


def tune(
    model: TextureSVC, X: Array, y: Array, folds: Array, threads: int = 1
) -> tuple[dict[str, float], float]:
    """The C and gamma, on a grid round the model's own, that are right most often; and their accuracy.

    Among equals, those nearest the model's own win.
    """
    gamma = 1 / X.shape[1] if model.gamma == "auto" else float(model.gamma)
    steps = sorted(product(range(-2, 2), range(-3, 2)), key=lambda step: abs(step[0]) + abs(step[1]))
    grid = [{"C": model.C * 10.0**c, "gamma": gamma * 4.0**g} for c, g in steps]
    right = [
        (predict_folds(clone(model).set_params(**point), X[None], y, folds, threads).classes == y).mean()
        for point in grid
    ]
    return grid[int(np.argmax(right))], float(max(right))


def leave_one_out(model: TextureSVC, variants: Array, y: Array) -> Verdicts:
    """Each sample by the SVM trained on all other samples, with the scaling fitted once on all.

    Leaving a sample out changes only the class pairs in which it is a support vector. Just those are refitted.
    """
    model = clone(model)
    X, codes, weights = model.prepare(variants[0], y)
    tests = (variants - model.offset_) / model.scale_
    votes = np.zeros((*variants.shape[:2], len(weights)), np.int32)
    for i, j in combinations(range(len(weights)), 2):
        rows = np.flatnonzero((codes == i) | (codes == j))
        svc = SVC(C=model.C, kernel="precomputed", class_weight={1: weights[i], 0: weights[j]})
        with config_context(assume_finite=True, skip_parameter_validation=True):
            first = _pair_votes(svc, X, tests, rows, (codes[rows] == i).astype(int), model.gamma_)
        votes[..., i] += first
        votes[..., j] += ~first
    return _verdicts(votes, model.classes_, y)


def _pair_votes(svc: Any, X: Array, tests: Array, rows: Array, is_first: Array, gamma: float) -> Array:
    """Where one pair of classes, made of ``rows``, votes for its first class."""
    own = X[rows]
    gram = rbf_kernel(np, own, own, gamma)

    def decide(samples: Array, trained_on: Array) -> Array:
        kernel = rbf_kernel(np, samples, own[trained_on[svc.support_]], gamma)
        return kernel @ svc.dual_coef_[0] + svc.intercept_[0] >= 0

    everyone = np.arange(len(rows))
    support = svc.fit(gram, is_first).support_
    first = np.array([decide(samples, everyone) for samples in tests])
    for left_out in support:
        rest = np.delete(everyone, left_out)
        if np.ptp(is_first[rest]) == 0:  # it was the only sample of its class
            first[:, rows[left_out]] = is_first[rest[0]]
        else:
            svc.fit(gram[np.ix_(rest, rest)], is_first[rest])
            first[:, rows[left_out]] = decide(tests[:, rows[left_out]], rest)
    return first
