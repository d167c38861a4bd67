"""Checking the estimators' settings without scikit-learn, which a job does before it spends hours on features."""

import math
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from importlib.util import find_spec
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gputex.backends.cards import driver_problem
from gputex.backends.registry import ON_GPU, requested
from gputex.core.checks import one_of, truth_value, whole_number
from gputex.core.errors import BackendError, InputError
from gputex.core.messages import argument

from .scaling import SCALINGS

Check: TypeAlias = Callable[[Any, str], object]
"""A check takes a value and what to call it, and raises if the value is wrong."""


def _check_settings(settings: Mapping[str, Any], checks: Mapping[str, Check], estimator: str) -> None:
    for name, value in settings.items():
        if name not in checks:
            near = get_close_matches(str(name), list(checks), 1)
            advice = f"did you mean {near[0]!r}?" if near else f"it takes {', '.join(checks)}"
            raise InputError(f"{estimator} has no setting {name!r}; {advice}")
        checks[name](value, argument(name))


def _positive(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}")


def share(value: Any, name: str) -> None:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}")


def _or_word(check: Check, *words: str) -> Check:
    return lambda value, name: (isinstance(value, str) and value in words) or check(value, name)


def _one_for_each_feature(value: Any, name: str) -> None:
    if value is not None and np.ndim(value) != 1:
        raise InputError(f"{name} needs one entry for each feature, not {value!r}")


def cuml_problem() -> str | None:
    """Return why cuML cannot train here, or None. It neither uses a GPU nor imports cuML, which takes seconds."""
    if find_spec("cuml") is None:
        return 'cuML is not installed; install the extra for your driver, such as pip install ".[cuml13]"'
    return driver_problem()


def with_solver_for(backend: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the settings with a solver that leaves the GPU alone, if the backend is one of the CPU's."""
    if (name := requested(backend)) in ("auto", *ON_GPU):
        return settings
    if settings.get("solver") == "cuml":
        solver = argument("solver", repr("cuml"))
        raise InputError(f"{solver} needs a GPU, so it cannot go with {argument('backend', repr(name))}")
    return {**settings, "solver": "sklearn"} if settings.get("solver", "auto") == "auto" else settings


def _usable_solver(value: Any, name: str) -> None:
    one_of(value, name, ("auto", "sklearn", "cuml"))
    if value == "cuml" and (why := cuml_problem()):
        raise BackendError(f"the cuml solver cannot run: {why}")


def _class_weights(value: Any, name: str) -> None:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f'{name} must be None, "balanced" or a dict from classes to weights, not {value!r}')
    for weight in (value or {}).values():
        _positive(weight, f"each of {name}")


_SVM_CHECKS: dict[str, Check] = {
    "C": _positive,
    "gamma": _or_word(_positive, "auto", "wide", "scale"),
    "scaling": partial(one_of, choices=SCALINGS),
    "blocks": _one_for_each_feature,
    "solver": _usable_solver,
    "class_weight": _or_word(_class_weights, "balanced"),
    "feature_weights": _one_for_each_feature,
    "whiten": share,
    "probability": truth_value,
}


def check_svm_settings(settings: Mapping[str, Any]) -> None:
    _check_settings(settings, _SVM_CHECKS, "the SVM, which predicts classes,")


_RIDGE_CHECKS: dict[str, Check] = {
    "gamma": _or_word(_positive, "auto", "scale"),
    "alpha": _or_word(_positive, "auto"),
    "log": _or_word(truth_value, "auto"),
    "scaling": partial(one_of, choices=SCALINGS),
    "blocks": _one_for_each_feature,
    "feature_weights": _one_for_each_feature,
}


def check_ridge_settings(settings: Mapping[str, Any]) -> None:
    _check_settings(settings, _RIDGE_CHECKS, "kernel regression, which predicts numbers,")


_NPLS_CHECKS: dict[str, Check] = {
    "n_components": _or_word(lambda value, name: whole_number(value, f'{name}, if not "auto",', 1), "auto"),
    "scale": truth_value,
    "blocks": _one_for_each_feature,
    "feature_weights": _one_for_each_feature,
}


def check_npls_settings(settings: Mapping[str, Any]) -> None:
    _check_settings(settings, _NPLS_CHECKS, "N-PLS, which predicts numbers,")
