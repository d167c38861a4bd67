"""Fitting and testing an estimator on features that are already computed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from gputex.models.validation import judge, leave_one_out, predict_folds, regress_folds

from .dataset import Dataset
from .extraction import Extraction
from .protocol import choose_folds
from .results import Classification, Regression


def assess(
    estimator: Any,
    training: Dataset,
    tested: Dataset,
    extraction: Extraction,
    variants: Sequence[str],
    cv: int | str,
    seed: int,
) -> Classification | Regression:
    """Cross-validate if the two sets are one."""
    if tested is not training:
        sentence, folds, together = _describe_test(training, tested), None, training.group_numbers()
    else:
        sentence, folds, together = choose_folds(training, cv, seed)
    shortfalls = None
    if extraction.listing.targets:
        X, new = (
            data.variants.reshape(*data.variants.shape[:2], *extraction.plan.features.shape)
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
            estimator, training.variants, training.y, folds, extraction.workers.threads
        )
    return (Regression if extraction.listing.targets else Classification)(
        protocol=sentence,
        tested=tested,
        predicted=predicted[0],
        changed=dict(zip(variants, predicted[1:], strict=True)),
        shortfalls=shortfalls,
        folds=folds,
        failures=training.rows.failures + (tested.rows.failures if tested is not training else []),
        training=training,
        estimator=estimator,
        extraction=extraction,
    )


def _describe_test(training: Dataset, test: Dataset) -> str:
    sentence = f"Trained on {len(training.y)} samples and tested on {len(test.y)} from the test set."
    if test.y.ndim == 1 and (unseen := np.setdiff1d(test.y, training.y)).size:
        if len(unseen) == len(np.unique(test.y)):
            raise ValueError(f"no class of the test set occurs in training: {unseen[0]}, for one, does not")
        sentence += (
            f" {len(unseen)} of its classes, such as {unseen[0]}, are not in training and count as wrong."
        )
    return sentence
