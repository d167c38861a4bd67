"""The settings of `TextureSVC`, which can be checked without scikit-learn."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from gputex.backends.cards import driver_problem
from gputex.backends.registry import ON_GPU, requested
from gputex.core.checks import one_of, truth_value
from gputex.core.errors import BackendError, InputError
from gputex.core.messages import argument
from gputex.models.scaling import SCALINGS
from gputex.models.settings import Check, check_settings, one_for_each_feature, or_word, positive, share


def cuml_problem() -> str | None:
    """Why cuML cannot train here, found without using a GPU or importing it, which takes seconds."""
    if find_spec("cuml") is None:
        return 'cuML is not installed; install the extra for your driver, such as pip install ".[cuml13]"'
    return driver_problem()


def with_solver_for(backend: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the settings with a solver that leaves the GPU alone, if the backend is one of the CPU's."""
    if (name := requested(backend)) in ("auto", *ON_GPU):
        return settings
    if settings.get("solver") == "cuml":
        raise InputError(
            f"{argument('solver', repr('cuml'))} needs a GPU, so it cannot go with {argument('backend', repr(name))}"
        )
    return {**settings, "solver": "sklearn"} if settings.get("solver", "auto") == "auto" else settings


def _usable_solver(value: Any, name: str) -> None:
    one_of(value, name, ("auto", "sklearn", "cuml"))
    if value == "cuml" and (why := cuml_problem()):
        raise BackendError(f"the cuml solver cannot run: {why}")


def _class_weights(value: Any, name: str) -> None:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f'{name} must be None, "balanced" or a dict from classes to weights, not {value!r}')
    for weight in (value or {}).values():
        positive(weight, f"each of {name}")


_CHECKS: dict[str, Check] = {
    "C": positive,
    "gamma": or_word(positive, "auto", "wide", "scale"),
    "scaling": partial(one_of, choices=SCALINGS),
    "blocks": one_for_each_feature,
    "solver": _usable_solver,
    "class_weight": or_word(_class_weights, "balanced"),
    "feature_weights": one_for_each_feature,
    "whiten": share,
    "probability": truth_value,
}


def check_svm_settings(settings: Mapping[str, Any]) -> None:
    check_settings(settings, _CHECKS, "the SVM, which predicts classes,")
