"""How well features and a model predict samples that the model has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends.types import Array
from ..models.pipeline import classifier_for
from ..models.validation import leave_one_out, predict_folds
from .dataset import Dataset, list_images, load
from .extraction import Extraction
from .invariance import VARIANTS
from .protocol import choose_folds
from .rows import Failure, NothingDone, Rows
from .settings import Images, PathLike, Recipe, Resources, as_images


@dataclass
class Classification:
    protocol: str
    rows: Rows
    """The samples that were tested."""

    truth: Array
    predicted: Array
    folds: Array | None
    """Each sample's fold; None for a separate test set and for leave-one-out."""

    invariance: dict[str, int]
    """The number right under each change."""

    failures: list[Failure]

    @property
    def correct(self) -> int:
        return int((self.truth == self.predicted).sum())

    @property
    def accuracy(self) -> float:
        return self.correct / len(self.truth)

    def confusion(self) -> tuple[list[str], Array]:
        """The classes, and the counts by true (row) and predicted class (column)."""
        classes, codes = np.unique(np.concatenate([self.truth, self.predicted]), return_inverse=True)
        matrix = np.zeros((len(classes),) * 2, int)
        np.add.at(matrix, tuple(codes.reshape(2, -1)), 1)
        return classes.tolist(), matrix

    def summary(self) -> dict[str, Any]:
        counts = {"correct": self.correct, "total": len(self.truth), "accuracy": self.accuracy}
        return {
            "protocol": self.protocol,
            **counts,
            **({"invariance": self.invariance} if self.invariance else {}),
        }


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
) -> Classification:
    """Cross-validate on ``images``, or train on them and test on ``test``.

    ``cv`` is a number of folds or "loo". ``model`` holds settings for `TextureSVC`.
    """
    listing = list_images(as_images(images), recipe, labelled=True)
    test_listing = None if test is None else list_images(as_images(test), recipe, labelled=True)
    variants = VARIANTS if invariance else ()
    extraction = Extraction(listing.folder, listing.names, recipe, resources)
    svm = classifier_for(extraction.features, **(model or {}))
    data = load(listing, extraction, () if test_listing else variants)
    check_classes(data)

    if test_listing:
        tested = load(
            test_listing, Extraction(test_listing.folder, test_listing.names, recipe, resources), variants
        )
        svm.fit(data.variants[0], data.y)
        predicted = np.array([svm.predict(X) for X in tested.variants])
        sentence, folds = _describe_test(data, tested), None
        failures = data.rows.failures + tested.rows.failures
    else:
        tested, failures = data, data.rows.failures
        sentence, folds, _ = choose_folds(data, cv, seed)
        if cv == "loo" and data.groups is None:
            predicted, folds = leave_one_out(svm, data.variants, data.y), None
        else:
            predicted = predict_folds(svm, data.variants, data.y, folds, extraction.threads)
    right = {
        name: int((found == tested.y).sum()) for name, found in zip(variants, predicted[1:], strict=True)
    }
    return Classification(sentence, tested.rows, tested.y, predicted[0], folds, right, failures)


def check_classes(data: Dataset) -> None:
    if data.y.ndim == 1 and len(np.unique(data.y)) < 2:
        raise NothingDone(
            data.rows.failures,
            f"a classifier needs two classes or more, but there is only one class, {data.y[0]}",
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
