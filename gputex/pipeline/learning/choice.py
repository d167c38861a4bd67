"""The one place that says which task a job has."""

from collections.abc import Mapping
from typing import Any

from gputex.core.checks import one_of, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.requests import as_feature_set
from gputex.models.preferences import is_one_spectrum
from gputex.models.svm.settings import with_solver_for
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.tables.stored import FeatureTable

from .classes import Classes
from .numbers import KernelNumbers, MultiwayNumbers
from .sources import Source
from .task import Task

REGRESSORS: dict[str, type[Task]] = {"kernel": KernelNumbers, "npls": MultiwayNumbers}


def _usual_regressor(source: Source, recipe: Recipe, settings: Mapping[str, Any]) -> str:
    """The AMT paper's for its own features alone, and for its own settings."""
    features = source.plan.features if isinstance(source, FeatureTable) else recipe.features
    is_spectrum = features is not None and is_one_spectrum(as_feature_set(features))
    return "npls" if is_spectrum or {"n_components", "scale"} & set(settings) else "kernel"


def task_for(
    source: Source,
    recipe: Recipe,
    settings: Mapping[str, Any] | None,
    regressor: str | None,
    tune: bool,
    seed: int,
    backend: str,
) -> Task:
    """Numbers if the label table has targets, and otherwise classes."""
    if not isinstance(settings, Mapping | None):
        raise InputError(f"model must be a dict of the estimator's settings, not {settings!r}")
    whole_number(seed, argument("seed"), 0)
    if not source.targets:
        if regressor is not None:
            raise InputError(f"{argument('regressor')} is for numbers, which {argument('targets')} asks for")
        return Classes(source, recipe, with_solver_for(backend, settings or {}), tune, seed)
    if tune:
        raise InputError(f"{argument('tune')} is for classes; a regression chooses its settings by itself")
    regressor = _usual_regressor(source, recipe, settings or {}) if regressor is None else regressor
    one_of(regressor, argument("regressor"), tuple(REGRESSORS))
    return REGRESSORS[regressor](source, recipe, settings or {}, tune, seed)
