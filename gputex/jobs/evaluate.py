"""How well features and a model predict samples that the model has not seen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gputex.core.errors import InputError
from gputex.pipeline.dataset import load_dataset
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.invariance import VARIANTS
from gputex.pipeline.listing import Listing, list_images
from gputex.pipeline.machines import start_workers
from gputex.pipeline.overlap import without_training_pixels
from gputex.pipeline.protocol import check_cv
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources
from gputex.pipeline.tasks.choice import task_for
from gputex.pipeline.tasks.task import Evaluation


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
) -> Evaluation:
    """Cross-validate on labelled images, or train on them and test on others.

    Parameters
    ----------
    images : path or Images
        A file or a folder, and perhaps its masks and its label table. Without a table, the classes are its sub-folders.
    recipe : Recipe
        How an image becomes rows of features; by default ordinal ones for classes, and AMT for numbers.
    cv : int or "loo"
        The number of folds, or leave-one-out.
    test : path or Images, optional
        Test on these instead of cross-validating.
    invariance : bool
        Also test each sample under changes of its grey scale, and turned.
    seed : int
        Shuffles the folds.
    model : dict, optional
        Settings for `TextureSVC`, or for `NPLS` if the images have targets.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Evaluation
        With ``summary()``, ``truth``, ``predicted`` and ``failures``. `write_report` makes a page of it.
    """
    check_cv(cv, seed)
    listing = list_images(images, recipe.tile, "needed")
    test_listing = None if test is None else _test_listing(test, recipe, listing)
    task, variants = task_for(listing, model), VARIANTS if invariance else ()
    recipe = task.checked_recipe(recipe)
    with start_workers(resources) as workers:
        training = load_dataset(
            Extraction.prepare(listing, recipe, workers), () if test_listing else variants
        )
        task.check_learnable(training)
        tested = None
        if test_listing:
            same, depths = replace(recipe, features=training.features), training.extraction.plan.depths
            tested = load_dataset(Extraction.prepare(test_listing, same, workers, depths), variants)
            tested = without_training_pixels(training, tested)
    return task.test(training, tested) if tested else task.cross_validate(training, cv, seed)


def _test_listing(test: Images | PathLike, recipe: Recipe, training: Listing) -> Listing:
    listing = list_images(test, recipe.tile, "needed")
    if listing.targets != training.targets:
        raise InputError("the test set must have the same targets as the training set")
    return listing
