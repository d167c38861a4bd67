"""How well features and a model predict samples that the model has not seen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ..models.validation import judge, leave_one_out, predict_folds, regress_folds
from .dataset import Dataset, load
from .estimators import choose
from .extraction import Extraction
from .invariance import VARIANTS
from .listing import list_images
from .protocol import check_cv, choose_folds
from .results import Classification, Regression
from .settings import Images, PathLike, Recipe, Resources
from .workers import start_workers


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
) -> Classification | Regression:
    """Cross-validate on ``images``, or train on them and test on ``test``.

    ``cv`` is a number of folds or "loo". ``model`` holds settings for `TextureSVC`, or for `NPLS` if the
    images have targets.
    """
    check_cv(cv, seed)
    listing = list_images(images, recipe.tile, "needed")
    test_listing = None if test is None else list_images(test, recipe.tile, "needed")
    if test_listing and test_listing.targets != listing.targets:
        raise ValueError("the test set must have the same targets as the training set")
    recipe, estimator = choose(listing, recipe, model)
    variants = VARIANTS if invariance else ()
    with start_workers(resources) as workers:
        extraction = Extraction(listing, recipe, workers)
        tested = training = load(extraction, () if test_listing else variants)
        training.check_learnable()
        if test_listing:
            same = replace(recipe, features=extraction.features)
            extraction = Extraction(test_listing, same, workers, extraction.intensities.depths)
            tested = load(extraction, variants)

    if test_listing:
        sentence, folds, together = _describe_test(training, tested), None, training.group_numbers()
    else:
        sentence, folds, together = choose_folds(training, cv, seed)
    shortfalls = None
    if listing.targets:
        X, new = (
            data.variants.reshape(*data.variants.shape[:2], *extraction.features.feature_shape())
            for data in (training, tested)
        )
        if folds is None:
            fitted = clone(estimator).fit(X[0], training.y, together)
            predicted = np.array([fitted.predict(samples) for samples in new])
        else:
            predicted = regress_folds(estimator, X, training.y, folds, together)
    elif folds is None:
        predicted, shortfalls = judge(
            clone(estimator).fit(training.variants[0], training.y), tested.variants, tested.y
        )
    elif cv == "loo" and training.groups is None:
        predicted, shortfalls = leave_one_out(estimator, training.variants, training.y)
    else:
        predicted, shortfalls = predict_folds(
            estimator, training.variants, training.y, folds, workers.threads
        )
    return (Regression if listing.targets else Classification)(
        protocol=sentence,
        tested=tested,
        predicted=predicted[0],
        changed=dict(zip(variants, predicted[1:], strict=True)),
        shortfalls=shortfalls,
        folds=folds,
        failures=training.rows.failures + (tested.rows.failures if test_listing else []),
        training=training,
        estimator=estimator,
        extraction=extraction,
    )


def _describe_test(training: Dataset, test: Dataset) -> str:
    sentence = f"Trained on {len(training.y)} samples and tested on {len(test.y)} from a separate set."
    if test.y.ndim == 1 and (unseen := np.setdiff1d(test.y, training.y)).size:
        if len(unseen) == len(np.unique(test.y)):
            raise ValueError(f"no class of the test set occurs in training: {unseen[0]}, for one, does not")
        sentence += (
            f" {len(unseen)} of its classes, such as {unseen[0]}, are not in training and count as wrong."
        )
    return sentence
