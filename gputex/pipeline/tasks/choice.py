"""The one place that says which task a job has."""

from collections.abc import Mapping
from typing import Any

from gputex.core.checks import one_of, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.requests import as_feature_set
from gputex.pipeline.listing import Listing
from gputex.pipeline.settings import Recipe

from .classes import Classes
from .numbers import KernelNumbers, MultiwayNumbers
from .task import Task

REGRESSORS: dict[str, type[Task]] = {"kernel": KernelNumbers, "npls": MultiwayNumbers}


def _usual_regressor(listing: Listing, recipe: Recipe, settings: Mapping[str, Any]) -> str:
    """The AMT paper's for its own features alone, and for its own settings."""
    features = listing.stored.plan.features if listing.stored else recipe.features
    alone = None if features is None else as_feature_set(features).alone
    return (
        "npls" if {"n_components", "scale"} & set(settings) or (alone and alone.family == "amt") else "kernel"
    )


def task_for(
    listing: Listing,
    recipe: Recipe,
    settings: Mapping[str, Any] | None,
    regressor: str | None,
    tune: bool,
    seed: int,
) -> Task:
    """Numbers if the label table has targets, and otherwise classes."""
    if not isinstance(settings, Mapping | None):
        raise InputError(f"model must be a dict of the estimator's settings, not {settings!r}")
    whole_number(seed, argument("seed"), 0)
    if not listing.targets:
        if regressor is not None:
            raise InputError(f"{argument('regressor')} is for numbers, which {argument('targets')} asks for")
        return Classes(listing, recipe, settings or {}, tune, seed)
    if tune:
        raise InputError(f"{argument('tune')} is for classes; a regression chooses its settings by itself")
    regressor = _usual_regressor(listing, recipe, settings or {}) if regressor is None else regressor
    one_of(regressor, argument("regressor"), tuple(REGRESSORS))
    return REGRESSORS[regressor](listing, recipe, settings or {}, tune, seed)
