"""How well features and a model predict samples that the model has not seen."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .dataset import load
from .estimators import choose_estimator, choose_features
from .extraction import Extraction
from .invariance import VARIANTS
from .listing import Listing, list_images
from .protocol import check_cv
from .settings import Images, PathLike, Recipe, Resources
from .workers import start_workers

if TYPE_CHECKING:
    from .results import Classification, Regression


def evaluate(
    images: Images | PathLike,
    recipe: Recipe = Recipe(),
    *,
    cv: int | str = 5,
    test: Images | PathLike | None = None,
    invariance: bool = False,
    seed: int = 0,
    model: Mapping[str, Any] | None = None,
    resources: Resources = Resources(),
) -> "Classification | Regression":
    """Cross-validate on ``images``, or train on them and test on ``test``.

    ``cv`` is a number of folds or "loo". ``model`` holds settings for `TextureSVC`, or for `NPLS` if the
    images have targets.
    """
    check_cv(cv, seed)
    listing = list_images(images, recipe.tile, "needed")
    test_listing = None if test is None else list_images(test, recipe.tile, "needed")
    if test_listing and test_listing.targets != listing.targets:
        raise ValueError("the test set must have the same targets as the training set")
    if test_listing and (both := _paths(listing) & _paths(test_listing)):
        message = (
            f"{len(both)} of the test images are training images too, which makes the result optimistic."
        )
        logging.getLogger("gputex").warning(message)
    recipe = choose_features(listing, recipe, model)
    variants = VARIANTS if invariance else ()
    with start_workers(resources) as workers:
        extraction = Extraction(listing, recipe, workers)
        tested = training = load(extraction, () if test_listing else variants)
        training.check_learnable()
        if test_listing:
            same = replace(recipe, features=extraction.features)
            extraction = Extraction(test_listing, same, workers, extraction.intensities.depths)
            tested = load(extraction, variants)

    from .assessment import assess

    estimator = choose_estimator(listing, extraction.features, model)
    return assess(estimator, training, tested, extraction, variants, cv, seed)


def _paths(listing: Listing) -> set[Path]:
    return {(listing.folder / name).resolve() for name in listing.names}
