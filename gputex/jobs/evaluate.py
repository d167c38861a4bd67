"""How well features and a model predict samples that the model has not seen."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gputex.core.messages import warn
from gputex.pipeline.dataset import load_dataset
from gputex.pipeline.estimators import choose_estimator, choose_features
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.invariance import VARIANTS
from gputex.pipeline.listing import Listing, list_images
from gputex.pipeline.machines import start_workers
from gputex.pipeline.protocol import check_cv
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources

if TYPE_CHECKING:
    from gputex.pipeline.results import Classification, Regression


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
        warn(message)
    recipe = choose_features(listing, recipe, model)
    variants = VARIANTS if invariance else ()
    with start_workers(resources) as workers:
        extraction = Extraction.prepare(listing, recipe, workers)
        tested = training = load_dataset(extraction, () if test_listing else variants)
        training.check_learnable()
        if test_listing:
            same = replace(recipe, features=extraction.plan.features)
            extraction = Extraction.prepare(test_listing, same, workers, extraction.plan.depths)
            tested = load_dataset(extraction, variants)

    from gputex.pipeline.assessment import assess

    estimator = choose_estimator(listing, extraction.plan.features, model)
    return assess(estimator, training, tested, extraction, variants, cv, seed)


def _paths(listing: Listing) -> set[Path]:
    return {(listing.folder / name).resolve() for name in listing.names}
