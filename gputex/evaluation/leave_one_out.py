"""Leave-one-out as in the ranklet paper, without a fit for every sample."""

from itertools import combinations

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from gputex.core.arrays import Array
from gputex.estimators.fitted_svm import Decisions
from gputex.estimators.kernels import rbf_kernel
from gputex.estimators.steps import steps
from gputex.estimators.svm import TextureSVC
from gputex.estimators.svm_solvers import Problem


def leave_one_out(
    svm: TextureSVC, variants: np.ndarray, y: np.ndarray, twins: np.ndarray | None = None
) -> tuple[np.ndarray, Decisions]:
    """Classify each sample by the SVM of all other samples, with the scaling fitted once on all.

    Return the (v, n) classes, and the decisions for the first variant.
    Samples that share a number in ``twins`` are left out together. Leaving a sample out changes only the class
    pairs in which it is a support vector. Just those are refitted.
    """
    twins = np.arange(len(y)) if twins is None else twins
    classes = np.unique(y)
    space, problem = svm.problem(variants[0], y)
    tests = np.array([space.place(X) for X in variants])
    pairs = list(combinations(range(len(classes)), 2))
    votes = np.zeros((*variants.shape[:2], len(classes)), np.int32)
    values = np.empty((len(pairs), len(y)), np.float32)
    found = steps(lambda pair: _decision_values(problem, pair, tests, twins), pairs, most_at_once=1)
    for k, ((i, j), decisions) in enumerate(zip(pairs, found, strict=True)):
        votes[..., i] += decisions >= 0
        votes[..., j] += decisions < 0
        values[k] = decisions[0]
    winners = votes.argmax(axis=2)
    margins = np.zeros(votes.shape[1:])
    for (i, j), decisions in zip(pairs, values, strict=True):
        margins[winners[0] == i, j] = decisions[winners[0] == i]
        margins[winners[0] == j, i] = -decisions[winners[0] == j]
    return classes[winners], Decisions(winners[0], margins)


def _decision_values(problem: Problem, pair: tuple[int, int], tests: np.ndarray, twins: np.ndarray) -> Array:
    """Return the (v, n) decision values of one class pair, which are positive for its first class."""
    rows = np.flatnonzero(np.isin(problem.y, pair))
    of_pair = problem.X[rows]
    is_first = (problem.y[rows] == pair[0]).astype(int)
    weights = problem.weights[rows]
    svc = SVC(C=problem.C, kernel="precomputed")
    gram = rbf_kernel(of_pair, of_pair, problem.gamma)

    def fit(trained_on: np.ndarray) -> Array:
        """Fit ``svc`` to these of the pair's rows, and return those that are support vectors."""
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svc.fit(gram[np.ix_(trained_on, trained_on)], is_first[trained_on], weights[trained_on])
        return trained_on[svc.support_]

    def decide(samples: np.ndarray, support: np.ndarray) -> Array:
        return rbf_kernel(samples, of_pair[support], problem.gamma) @ svc.dual_coef_[0] + svc.intercept_[0]

    support = fit(np.arange(len(rows)))
    values = np.array([decide(samples, support) for samples in tests])

    def leave_out(twin: int) -> None:
        left_out = np.flatnonzero(twins == twin)
        rest = np.flatnonzero(twins[rows] != twin)
        if len(np.unique(is_first[rest])) < 2:  # a class had no other sample
            values[:, left_out] = np.inf if is_first[rest].any() else -np.inf
        else:
            vectors = fit(rest)
            for sample in left_out:
                values[:, sample] = decide(tests[:, sample], vectors)

    list(steps(leave_out, np.unique(twins[rows[support]]).tolist(), most_at_once=1))
    return values
