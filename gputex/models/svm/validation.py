"""Classifying samples with SVMs that have not seen them.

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

from .estimator import TextureSVC
from .fitted import rbf_kernel


class Classified(NamedTuple):
    classes: Array
    """(v, n)."""

    shortfalls: Array
    """(n,): by how many votes each sample's own class lost, under the first condition."""


def classify(fitted: TextureSVC, variants: Array, y: Array) -> Classified:
    scores = np.array([fitted.examine(X)[0] for X in variants])
    return _winners(scores, fitted.classes_, y)


def _winners(scores: Array, classes: Array, y: Array) -> Classified:
    own = (scores[0] * (classes == y[:, None])).sum(axis=1)
    return Classified(classes[scores.argmax(axis=2)], scores[0].max(axis=1) - own)


def predict_folds(svm: TextureSVC, variants: Array, y: Array, folds: Array, threads: int = 1) -> Classified:
    """Each sample by a classifier that was fitted, scaling included, on the other folds."""
    found = Classified(np.empty(variants.shape[:2], y.dtype), np.zeros(len(y)))

    def predict_fold(fold: int) -> None:
        test = folds == fold
        if len(np.unique(y[~test])) == 1:
            found.classes[:, test] = y[~test][0]
        else:
            fitted = clone(svm).fit(variants[0][~test], y[~test])
            found.classes[:, test], found.shortfalls[test] = classify(fitted, variants[:, test], y[test])

    run_tasks(predict_fold, np.unique(folds).tolist(), threads)
    return found


def tune(
    svm: TextureSVC, X: Array, y: Array, folds: Array, threads: int = 1
) -> tuple[dict[str, float], float]:
    """The C and gamma, on a grid round the model's own, that are right most often; and their accuracy.

    Among equals, those nearest the model's own win.
    """
    gamma = 1 / X.shape[1] if svm.gamma == "auto" else float(svm.gamma)
    steps = sorted(product(range(-2, 2), range(-3, 2)), key=lambda step: abs(step[0]) + abs(step[1]))
    grid = [{"C": svm.C * 10.0**c, "gamma": gamma * 4.0**g} for c, g in steps]
    right = [
        (predict_folds(clone(svm).set_params(**point), X[None], y, folds, threads).classes == y).mean()
        for point in grid
    ]
    return grid[int(np.argmax(right))], float(max(right))


def leave_one_out(svm: TextureSVC, variants: Array, y: Array, twins: Array | None = None) -> Classified:
    """Each sample by the SVM trained on all other samples, with the scaling fitted once on all.

    Samples that share a number in ``twins`` are left out together. Leaving a sample out changes only the class
    pairs in which it is a support vector. Just those are refitted.
    """
    svm, twins = clone(svm), np.arange(len(y)) if twins is None else twins
    X, codes, weights = svm.prepare(variants[0], y)
    tests = (variants - svm.offset_) / svm.scale_
    votes = np.zeros((*variants.shape[:2], len(weights)), np.int32)
    for i, j in combinations(range(len(weights)), 2):
        rows = np.flatnonzero((codes == i) | (codes == j))
        svc = SVC(C=svm.C, kernel="precomputed", class_weight={1: weights[i], 0: weights[j]})
        with config_context(assume_finite=True, skip_parameter_validation=True):
            first = _pair_votes(svc, X, tests, rows, (codes[rows] == i).astype(int), svm.gamma_, twins)
        votes[..., i] += first
        votes[..., j] += ~first
    return _winners(votes, svm.classes_, y)


def _pair_votes(
    svc: Any, X: Array, tests: Array, rows: Array, is_first: Array, gamma: float, twins: Array
) -> Array:
    """Where one pair of classes, made of ``rows``, votes for its first class."""
    own = X[rows]
    gram = rbf_kernel(np, own, own, gamma)

    def decide(samples: Array, trained_on: Array) -> Array:
        kernel = rbf_kernel(np, samples, own[trained_on[svc.support_]], gamma)
        return kernel @ svc.dual_coef_[0] + svc.intercept_[0] >= 0

    everyone = np.arange(len(rows))
    support = svc.fit(gram, is_first).support_
    first = np.array([decide(samples, everyone) for samples in tests])
    for twin in np.unique(twins[rows[support]]):
        left_out, rest = np.flatnonzero(twins == twin), np.flatnonzero(twins[rows] != twin)
        if len(np.unique(is_first[rest])) < 2:  # a class had no other sample
            first[:, left_out] = is_first[rest].any()
        else:
            svc.fit(gram[np.ix_(rest, rest)], is_first[rest])
            for sample in left_out:
                first[:, sample] = decide(tests[:, sample], rest)
    return first
