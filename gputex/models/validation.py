"""Predicting samples with models that have not seen them.

``variants`` is always (v, n, ...): the features of the same n samples under v conditions. Models are
trained on the first and tested on all.
"""

from itertools import combinations
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.svm import SVC

from ..backends.threads import run_tasks
from ..backends.types import Array
from .solvers import rbf_kernel
from .svm import TextureSVC


def predict_folds(model: Any, variants: Array, y: Array, folds: Array, threads: int = 1) -> Array:
    """(v, n) classes, each from a classifier that was fitted, scaling included, on the other folds."""
    predicted = np.empty(variants.shape[:2], y.dtype)

    def predict_fold(fold: int) -> None:
        test = folds == fold
        if len(np.unique(y[~test])) == 1:
            predicted[:, test] = y[~test][0]
            return
        fitted = clone(model).fit(variants[0][~test], y[~test])
        predicted[:, test] = [fitted.predict(X[test]) for X in variants]

    run_tasks(predict_fold, np.unique(folds).tolist(), threads)
    return predicted


def leave_one_out(model: TextureSVC, variants: Array, y: Array) -> Array:
    """(v, n) classes, each from the SVM trained on all other samples, with the scaling fitted once on all.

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
    return model.classes_[votes.argmax(axis=2)]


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
