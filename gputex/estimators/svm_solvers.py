"""Training the class pairs of an SVM, with scikit-learn's libsvm or with cuML."""

import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError
from importlib import import_module
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from gputex.backends.cards import use_reserved_card
from gputex.backends.registry import ON_GPU, requested, say_once
from gputex.core.arrays import Array, to_host, to_module
from gputex.core.errors import BackendError

from .fitted_svm import FittedSVM
from .kernels import rbf_kernel, squared_norms
from .settings import cuml_problem
from .space import AnySpace, Subspace
from .steps import spread, steps

BUNDLE_ROWS = 1024
"""Small classes go to libsvm together, up to this many samples, which spares a call for each of their pairs."""

MOST_ROWS = 4096
"""A kernel matrix of up to this many rows is held whole."""

_MATRIX_BYTES = 1 << 29
"""The kernel matrices of all threads together may take this much."""

_PAIR_ROWS_FOR_CUML = 4000
"""cuML pays from this mean size of a class pair. It fits them one by one, and small ones more slowly than libsvm."""

SECONDS_FOR_CUML = 60
"""Importing cuML takes 9 s. Only a fit that would take one core this long repays that on a machine of several."""

_Pair: TypeAlias = tuple[int, int]
_MOST_CACHE_MIB = 1024.0
_trusted: set[type] = set()
_one_fit = threading.Lock()
"""Each cuML fit reserves its whole kernel cache on the card, so folds take turns."""


class Problem(NamedTuple):
    X: Array
    """The samples lie in the model's space, on the host or on a GPU."""

    y: np.ndarray
    """The classes are numbered 0, 1, …, and each of them occurs."""

    weights: np.ndarray
    """Each sample's weight multiplies C."""

    C: float
    gamma: float

    def for_large_kernels(self) -> "Problem":
        """Return the problem in float32, which is twice as fast, if its kernel stays as exact as libsvm's own cache.

        That holds near the origin, where scaled samples lie at the usual gamma.
        """
        near = self.gamma * float(squared_norms(self.X).mean()) <= 2 and 1e-20 < self.gamma < 1e20
        return self._replace(X=self.X.astype(np.float32, copy=False)) if near else self

    @property
    def class_count(self) -> int:
        return int(self.y.max()) + 1


class Solution(NamedTuple):
    """The dual coefficients and the intercepts, which solvers fill pair by pair. `FittedSVM` says what they mean."""

    coefficients: np.ndarray
    """There is a row for each class, and a column for each sample."""

    intercepts: np.ndarray
    """They lie above the diagonal of a (classes, classes) matrix."""

    @classmethod
    def empty(cls, problem: Problem) -> "Solution":
        k = problem.class_count
        return cls(np.zeros((k, len(problem.y))), np.zeros((k, k)))

    def set_pair(
        self, pair: _Pair, rows: np.ndarray, is_first: np.ndarray, dual: np.ndarray, intercept: float
    ) -> None:
        self.coefficients[np.where(is_first, pair[1], pair[0]), rows] = dual
        self.intercepts[pair] = intercept


def _bundles(y: np.ndarray) -> list[np.ndarray]:
    """Return the rows of each bundle: neighbouring classes of `BUNDLE_ROWS` samples at most, or one larger class."""
    bundle_of = [-1]
    rows = BUNDLE_ROWS
    for size in np.bincount(y).tolist():
        is_new = rows + size > BUNDLE_ROWS
        bundle_of.append(bundle_of[-1] + is_new)
        rows = size if is_new else rows + size
    numbers = np.array(bundle_of[1:])[y]
    return [np.flatnonzero(numbers == number) for number in range(bundle_of[-1] + 1)]


def _fit(problem: Problem, rows: np.ndarray, kernel: Array) -> tuple[Array, Array, Array, Array]:
    """Fit these rows. Return their classes, support vectors, (classes, vectors) coefficients, and intercepts."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svc = SVC(C=problem.C, kernel="precomputed").fit(kernel, problem.y[rows], problem.weights[rows])
    support = rows[svc.support_]
    sign = -1 if len(svc.classes_) == 2 else 1  # it turns a binary problem round
    # libsvm leaves out the row of a vector's own class.
    coefficients = np.zeros((len(svc.classes_), len(support)))
    coefficients.T[problem.y[support, None] != svc.classes_] = sign * svc.dual_coef_.T.ravel()
    return svc.classes_, support, coefficients, sign * svc.intercept_


def with_libsvm(problem: Problem) -> Solution:
    problem = problem.for_large_kernels() if len(problem.y) > MOST_ROWS else problem
    X = problem.X
    solution = Solution.empty(problem)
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

    def fit_pair(pair: _Pair) -> tuple[Array, Array, Array, Array]:
        first, second = (bundles[k] for k in pair)
        upper, lower = (within(bundles[k]) if kept[k] is None else kept[k] for k in pair)
        between = to_host(rbf_kernel(samples_of[pair[0]], samples_of[pair[1]], problem.gamma))
        kernel = np.empty((sizes[pair],) * 2)
        split = len(first)
        kernel[:split, :split], kernel[:split, split:] = upper, between
        kernel[split:, :split], kernel[split:, split:] = between.T, lower
        return _fit(problem, np.concatenate([first, second]), kernel)

    largest = max((sizes[pair] for pair in held), default=1)
    for found in steps(fit_pair, held, max(1, _MATRIX_BYTES // (16 * largest**2))):
        store(*found)
    for number, rows in enumerate(bundles):
        if np.ptp(problem.y[rows]) and not any(number in pair for pair in held):
            store(*_fit(problem, rows, kept[number]))

    def solve_large(pair: _Pair) -> None:
        from .svm_working_sets import solve_pair

        rows = np.flatnonzero(np.isin(problem.y, pair))
        is_first = problem.y[rows] == pair[0]
        samples = X if len(rows) == len(X) else X[rows]
        dual, intercept = solve_pair(samples, is_first, problem.C * problem.weights[rows], problem.gamma)
        solution.set_pair(pair, rows, is_first, dual, intercept)

    large = [
        (i, j)
        for pair in pairs
        if sizes[pair] > MOST_ROWS
        for i in np.unique(problem.y[bundles[pair[0]]])
        for j in np.unique(problem.y[bundles[pair[1]]])
    ]
    list(steps(solve_large, large, most_at_once=1))  # each spreads its own work
    return solution


def _repays_cuml(problem: Problem) -> bool:
    """Return whether cuML pays, by the problem alone: the model must not depend on the cores or on earlier imports."""
    sizes = np.bincount(problem.y)
    pair_rows = np.add.outer(sizes, sizes)[np.triu_indices(len(sizes), 1)]
    # One core takes 0.13 s for 5,400 samples of 265 dimensions.
    seconds = 0.13 * np.square(pair_rows / 5400).sum() * max(problem.X.shape[1] / 265, 0.5)
    return bool(pair_rows.mean() >= _PAIR_ROWS_FOR_CUML and seconds >= SECONDS_FOR_CUML)


def solve(solver: str, problem: Problem) -> tuple[Solution, str]:
    """Return the solution, and the name of the solver that found it."""
    if solver == "cuml":
        return _with_cuml(problem), "cuml"
    is_worth_it = solver == "auto" and _repays_cuml(problem)
    if is_worth_it and requested("auto") in ("auto", *ON_GPU) and not cuml_problem():
        try:
            return _with_cuml(problem), "cuml"
        except BackendError as error:
            say_once(f"Falling back to scikit-learn's solver: {error}")
    return with_libsvm(problem), "sklearn"


def _import_cuml() -> Any:
    """Return cuML's SVC, and restore CuPy's allocator: the import sets one without a pool, which slows features."""
    cuda = import_module("cupy").cuda
    allocator = cuda.get_allocator()
    try:
        return import_module("cuml.svm").SVC
    finally:
        cuda.set_allocator(allocator)


def _with_cuml(problem: Problem) -> Solution:
    try:
        with _one_fit:
            use_reserved_card()
            return _fit_pairs(_import_cuml(), problem)
    except (BackendError, CancelledError):
        raise
    except Exception as error:  # the loader, the allocator and the solver each raise their own
        raise BackendError(f"cuML failed: {type(error).__name__}: {error}") from error


def _fit_pairs(binary: Any, problem: Problem) -> Solution:
    """Fit each class pair by itself: cuML's multiclass SVC gives no arrays, and breaks ties its own way."""
    X, y, weights, C, gamma = problem
    solution = Solution.empty(problem)
    cupy = import_module("cupy")
    X = to_module(cupy, X)  # once for all pairs, if it is not there already

    def fit_pair(pair: _Pair) -> None:
        rows = np.flatnonzero(np.isin(y, pair))
        cache = min(_MOST_CACHE_MIB, 8 * len(rows) ** 2 / 2**20 + 1)
        svc = binary(C=C, kernel="rbf", gamma=gamma, cache_size=cache, output_type="numpy")
        samples = X[cupy.asarray(rows)].astype(np.float64, copy=False)
        svc.fit(samples, (y[rows] == pair[0]).astype(np.int32), sample_weight=weights[rows])
        support = rows[svc.support_]
        dual = svc.dual_coef_[0]
        intercept = float(svc.intercept_[0])
        if binary not in _trusted:
            some = to_host(samples[:: len(rows) // 256 + 1])
            vectors = to_host(samples[cupy.asarray(svc.support_)])
            _check_arrays(svc, some, vectors, dual, intercept, gamma)
            _trusted.add(binary)
        solution.set_pair(pair, support, y[support] == pair[0], dual, intercept)

    list(steps(fit_pair, list(combinations(range(problem.class_count), 2)), most_at_once=1))
    return solution


def _check_arrays(
    svc: Any, X: np.ndarray, vectors: np.ndarray, dual: np.ndarray, intercept: float, gamma: float
) -> None:
    ours = rbf_kernel(X, vectors, gamma) @ dual + intercept
    if not np.allclose(ours, np.ravel(svc.decision_function(X)), rtol=1e-6, atol=1e-6):
        raise BackendError("this cuML's fitted arrays do not reproduce its own decision values")


def trained_svm(
    solver: str, problem: Problem, space: AnySpace, classes: Iterable[object], settings: Mapping[str, Any]
) -> tuple[FittedSVM, str]:
    """Return the fitted SVM, and the name of the solver used. ``settings`` are those that are stored beside gamma."""
    (coefficients, intercepts), solver = solve(solver, problem)
    support = np.flatnonzero(coefficients.any(axis=0))
    support = support[np.argsort(problem.y[support], kind="stable")]
    reduced = {"dimensions": space.dimensions} if isinstance(space, Subspace) else {}
    whiten = settings["whiten"] if reduced or "whitening" in space.arrays() else 0.0
    others = {name: value for name, value in settings.items() if name != "whiten"}
    fitted = FittedSVM(
        {**others, "gamma": problem.gamma, "whiten": whiten, **reduced},
        space,
        to_host(problem.X[support]),
        np.bincount(problem.y[support], minlength=len(intercepts)),
        np.ascontiguousarray(coefficients[:, support], problem.X.dtype),
        intercepts[np.triu_indices(len(intercepts), 1)],
        tuple(map(str, classes)),
    )
    return fitted, solver
