"""The features and the estimator that a labelled job uses unless told otherwise."""

from collections.abc import Mapping
from typing import Any

from ..features.families import as_transformer
from ..models.pipeline import classifier_for, regressor_for
from .listing import Listing
from .settings import Recipe


def choose(listing: Listing, recipe: Recipe, settings: Mapping[str, Any] | None) -> tuple[Recipe, Any]:
    """An SVM for classes, N-PLS for targets."""
    recipe = recipe.with_default("amt" if listing.targets else "ranklet")
    estimator = (regressor_for if listing.targets else classifier_for)(as_transformer(recipe.features).fit())
    return recipe, estimator.set_params(**(settings or {}))
