"""Choosing the solver that trains the class pairs, and training them with cuML."""

import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError
from importlib import import_module
from itertools import combinations
from typing import Any

import numpy as np

from gputex.backends.cards import use_reserved_card
from gputex.backends.registry import ON_GPU, requested, say_once
from gputex.core.arrays import Array, to_host, to_module
from gputex.core.errors import BackendError
from gputex.models.kernels import rbf_kernel
from gputex.models.space import AnySpace
from gputex.models.steps import steps
from gputex.models.subspace import Subspace

from .fitted import FittedSVM
from .problem import Problem, Solution
from .settings import cuml_problem
from .with_libsvm import with_libsvm

_PAIR_ROWS_FOR_CUML = 4000
"""The least mean size of a class pair. cuML fits them one by one, and small ones more slowly than libsvm does."""

SECONDS_FOR_CUML = 60
"""Importing cuML takes 9 s. Only a fit that would take one core this long repays that on a machine of several."""

_MOST_CACHE_MIB = 1024.0

_one_fit = threading.Lock()
"""Each fit reserves its whole kernel cache on the card, so folds take turns."""

_trusted: set[type] = set()


def _repays_cuml(problem: Problem) -> bool:
    """It goes by the problem alone, so that the model does not depend on the cores or on what has been imported."""
    sizes = np.bincount(problem.y)
    pair_rows = np.add.outer(sizes, sizes)[np.triu_indices(len(sizes), 1)]
    # One core takes 0.13 s for 5,400 samples of 265 dimensions.
    seconds = 0.13 * np.square(pair_rows / 5400).sum() * max(problem.X.shape[1] / 265, 0.5)
    return bool(pair_rows.mean() >= _PAIR_ROWS_FOR_CUML and seconds >= SECONDS_FOR_CUML)


def solve(solver: str, problem: Problem) -> tuple[Solution, str]:
    """Also names the solver used."""
    if solver == "cuml":
        return _with_cuml(problem), "cuml"
    if (
        solver == "auto"
        and _repays_cuml(problem)
        and requested("auto") in ("auto", *ON_GPU)
        and not cuml_problem()
    ):
        try:
            return _with_cuml(problem), "cuml"
        except BackendError as error:
            say_once(f"Falling back to scikit-learn's solver: {error}")
    return with_libsvm(problem), "sklearn"


def _import_cuml() -> Any:
    """Its SVC. The import gives CuPy an allocator without a pool, which would slow down all later features."""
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
    """One binary fit for each pair: cuML's multiclass SVC gives no arrays, and breaks ties its own way."""
    (X, y, weights, C, gamma), solution = problem, Solution.empty(problem)
    cupy = import_module("cupy")
    X = to_module(cupy, X)  # once for all pairs, if it is not there already

    def fit_pair(pair: tuple[int, int]) -> None:
        rows = np.flatnonzero(np.isin(y, pair))
        cache = min(_MOST_CACHE_MIB, 8 * len(rows) ** 2 / 2**20 + 1)
        svc = binary(C=C, kernel="rbf", gamma=gamma, cache_size=cache, output_type="numpy")
        samples = X[cupy.asarray(rows)].astype(np.float64, copy=False)
        svc.fit(samples, (y[rows] == pair[0]).astype(np.int32), sample_weight=weights[rows])
        support, dual, intercept = rows[svc.support_], svc.dual_coef_[0], float(svc.intercept_[0])
        if binary not in _trusted:
            some, vectors = (
                to_host(samples[:: len(rows) // 256 + 1]),
                to_host(samples[cupy.asarray(svc.support_)]),
            )
            _check_arrays(svc, some, vectors, dual, intercept, gamma)
            _trusted.add(binary)
        solution.set_pair(pair, support, y[support] == pair[0], dual, intercept)

    list(steps(fit_pair, list(combinations(range(problem.class_count), 2)), most_at_once=1))
    return solution


def _check_arrays(svc: Any, X: Array, vectors: Array, dual: Array, intercept: float, gamma: float) -> None:
    ours = rbf_kernel(X, vectors, gamma) @ dual + intercept
    if not np.allclose(ours, np.ravel(svc.decision_function(X)), rtol=1e-6, atol=1e-6):
        raise BackendError("this cuML's fitted arrays do not reproduce its own decision values")


def trained_svm(
    solver: str, problem: Problem, space: AnySpace, classes: Iterable[object], settings: Mapping[str, Any]
) -> tuple[FittedSVM, str]:
    """Also names the solver used. ``settings`` are those that are stored beside gamma."""
    (coefficients, intercepts), solver = solve(solver, problem)
    support = np.flatnonzero(coefficients.any(axis=0))
    support = support[np.argsort(problem.y[support], kind="stable")]
    reduced = {"dimensions": space.dimensions} if isinstance(space, Subspace) else {}
    whiten = settings["whiten"] if reduced or "whitening" in space.arrays() else 0.0
    fitted = FittedSVM(
        {name: value for name, value in settings.items() if name != "whiten"}
        | {"gamma": problem.gamma, "whiten": whiten}
        | reduced,
        space,
        to_host(problem.X[support]),
        np.bincount(problem.y[support], minlength=len(intercepts)),
        np.ascontiguousarray(coefficients[:, support], problem.X.dtype),
        intercepts[np.triu_indices(len(intercepts), 1)],
        tuple(map(str, classes)),
    )
    return fitted, solver
