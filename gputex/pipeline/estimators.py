"""The features and the estimator that a labelled job uses unless told otherwise."""

from collections.abc import Mapping
from typing import Any

from gputex.features.sets import FeatureSet
from gputex.models.settings import check_settings

from .listing import Listing
from .settings import Recipe


def choose_features(listing: Listing, recipe: Recipe, settings: Mapping[str, Any] | None) -> Recipe:
    check_settings(settings or {})
    return recipe.with_default("amt" if listing.targets else "ordinal")


def choose_estimator(listing: Listing, features: FeatureSet, settings: Mapping[str, Any] | None) -> Any:
    """An SVM for classes, N-PLS for targets. Jobs ask after computing the features, as this loads scikit-learn."""
    from gputex.models.pipeline import classifier_for, regressor_for

    return (regressor_for if listing.targets else classifier_for)(features, **(settings or {}))
