"""Training with scikit-learn's libsvm, on blocks of the kernel matrix that BLAS has computed."""

from itertools import combinations

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from gputex.core.arrays import Array, to_host
from gputex.models.kernels import rbf_kernel
from gputex.models.steps import spread, steps

from .problem import Problem, Solution

BUNDLE_ROWS = 1024
"""Small classes go to libsvm together, up to this many samples, which spares a call for each of their pairs."""

MOST_ROWS = 4096
"""Of a kernel matrix that is held whole."""

_MATRIX_BYTES = 1 << 29
"""For those of all threads."""


def _bundles(y: Array) -> list[Array]:
    """The rows of neighbouring classes."""
    bundle_of, rows = [-1], BUNDLE_ROWS
    for size in np.bincount(y).tolist():
        is_new = rows + size > BUNDLE_ROWS
        bundle_of.append(bundle_of[-1] + is_new)
        rows = size if is_new else rows + size
    numbers = np.array(bundle_of[1:])[y]
    return [np.flatnonzero(numbers == number) for number in range(bundle_of[-1] + 1)]


def _fit(problem: Problem, rows: Array, kernel: Array) -> tuple[Array, Array, Array, Array]:
    """The classes of these rows, the support vectors, their (classes, vectors) coefficients, and the intercepts."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svc = SVC(C=problem.C, kernel="precomputed").fit(kernel, problem.y[rows], problem.weights[rows])
    support, sign = rows[svc.support_], -1 if len(svc.classes_) == 2 else 1  # it turns a binary problem round
    # libsvm leaves out the row of a vector's own class.
    coefficients = np.zeros((len(svc.classes_), len(support)))
    coefficients.T[problem.y[support, None] != svc.classes_] = sign * svc.dual_coef_.T.ravel()
    return svc.classes_, support, coefficients, sign * svc.intercept_


def with_libsvm(problem: Problem) -> Solution:
    problem = problem.for_large_kernels() if len(problem.y) > MOST_ROWS else problem
    X, solution = problem.X, Solution.empty(problem)
    bundles = _bundles(problem.y)
    pairs = list(combinations(range(len(bundles)), 2))
    sizes = {pair: len(bundles[pair[0]]) + len(bundles[pair[1]]) for pair in pairs}
    held = [pair for pair in pairs if sizes[pair] <= MOST_ROWS]

    def within(rows: Array) -> Array:
        samples = X[rows]
        return to_host(rbf_kernel(samples, samples, problem.gamma))

    def store(classes: Array, support: Array, coefficients: Array, intercepts: Array) -> None:
        solution.coefficients[np.ix_(classes, support)] = coefficients
        solution.intercepts[tuple(classes[side] for side in np.triu_indices(len(classes), 1))] = intercepts

    kept = list(spread(lambda rows: within(rows) if len(rows) <= 2 * BUNDLE_ROWS else None, bundles))

    samples_of = [X[rows] for rows in bundles]

    def fit_pair(pair: tuple[int, int]) -> tuple[Array, Array, Array, Array]:
        first, second = (bundles[k] for k in pair)
        upper, lower = (within(bundles[k]) if kept[k] is None else kept[k] for k in pair)
        between = to_host(rbf_kernel(samples_of[pair[0]], samples_of[pair[1]], problem.gamma))
        kernel, split = np.empty((sizes[pair],) * 2), len(first)
        kernel[:split, :split], kernel[:split, split:] = upper, between
        kernel[split:, :split], kernel[split:, split:] = between.T, lower
        return _fit(problem, np.concatenate([first, second]), kernel)

    largest = max((sizes[pair] for pair in held), default=1)
    for found in steps(fit_pair, held, max(1, _MATRIX_BYTES // (16 * largest**2))):
        store(*found)
    for number, rows in enumerate(bundles):
        if np.ptp(problem.y[rows]) and not any(number in pair for pair in held):
            store(*_fit(problem, rows, kept[number]))

    def solve_large(pair: tuple[int, int]) -> None:
        from .working_sets import solve_pair

        rows = np.flatnonzero(np.isin(problem.y, pair))
        is_first, samples = problem.y[rows] == pair[0], X if len(rows) == len(X) else X[rows]
        solution.set_pair(
            pair,
            rows,
            is_first,
            *solve_pair(samples, is_first, problem.C * problem.weights[rows], problem.gamma),
        )

    large = [
        (i, j)
        for pair in pairs
        if sizes[pair] > MOST_ROWS
        for i in np.unique(problem.y[bundles[pair[0]]])
        for j in np.unique(problem.y[bundles[pair[1]]])
    ]
    list(steps(solve_large, large, most_at_once=1))  # each spreads its own work
    return solution
