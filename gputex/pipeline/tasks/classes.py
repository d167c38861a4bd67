"""Predicting classes."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some, warn
from gputex.io.labels.entries import Entry, Labels
from gputex.models.fitted import Fitted
from gputex.models.folds import contiguous_regions
from gputex.models.metrics import confusion
from gputex.models.svm.settings import check_svm_settings
from gputex.pipeline.dataset import Dataset
from gputex.pipeline.protocol import Folding, fold_count, grouped_folds, leaves_one_sample_out, one_sample_out
from gputex.pipeline.rows import NothingDone

from .task import Evaluation, Task, describe_test

if TYPE_CHECKING:
    from gputex.models.svm.estimator import TextureSVC


@dataclass
class Classification(Evaluation):
    report = "classification"

    shortfalls: Array
    """By how many votes each sample's own class lost."""

    @property
    def correct(self) -> int:
        return int((self.truth == self.predicted).sum())

    @property
    def accuracy(self) -> float:
        return self.correct / len(self.truth)

    @property
    def invariance(self) -> dict[str, int]:
        """The number right under each change."""
        return {name: int((self.truth == predicted).sum()) for name, predicted in self.changed.items()}

    def confusion(self) -> tuple[list[str], Array]:
        return confusion(self.truth, self.predicted)

    def worst_mistakes(self, most: int) -> Array:
        """The samples whose own class lost by the most votes, by their index."""
        wrong = np.flatnonzero(self.truth != self.predicted)
        return wrong[np.argsort(-self.shortfalls[wrong], kind="stable")][:most]

    def summary(self) -> dict[str, Any]:
        counts = {"correct": self.correct, "total": len(self.truth), "accuracy": self.accuracy}
        return {
            "protocol": self.protocol,
            **counts,
            **({"invariance": self.invariance} if self.changed else {}),
        }


class Classes(Task):
    default_features = "ordinal"

    def _check_settings(self) -> None:
        check_svm_settings(self.settings)
        labels = self.listing.labels or Labels((), {})
        _point_out_near_misses(labels)
        classes, weights = (
            {entry.value for entry in labels.entries.values()},
            self.settings.get("class_weight"),
        )
        if isinstance(weights, Mapping) and classes - set(weights) and (unknown := set(weights) - classes):
            raise InputError(f"class_weight names {unknown.pop()!r}, which is none of the classes")

    def check_learnable(self, data: Dataset) -> None:
        if len(np.unique(data.y)) < 2:
            message = f"a classifier needs two classes or more, but there is only one class, {data.y[0]}"
            raise NothingDone(data.rows.failures, message)

    def cross_validate(self, data: Dataset, cv: int | str, seed: int) -> Classification:
        from gputex.models.svm.validation import leave_one_out, predict_folds

        svm = self._estimator(data)
        if leaves_one_sample_out(data, cv):
            folding = one_sample_out(data, ", and the scaling is fitted once on all samples")
            found = leave_one_out(svm, data.variants, data.y, folding.folds)
        else:
            folding = _stratified_folds(data, cv, seed)
            found = predict_folds(svm, data.variants, data.y, folding.folds, data.extraction.workers.threads)
        return Classification(folding.sentence, data, data, svm, folding.folds, *found)

    def test(self, training: Dataset, tested: Dataset) -> Classification:
        from gputex.models.svm.validation import classify

        sentence = describe_test(training, tested) + _remark_on_unseen(training.y, tested.y)
        svm = self._estimator(training).fit(training.variants[0], training.y)
        return Classification(
            sentence, training, tested, svm, None, *classify(svm, tested.variants, tested.y)
        )

    def fit(self, data: Dataset, tune: bool, seed: int) -> Fitted:
        from gputex.models.svm import validation

        svm, X = self._estimator(data), data.variants[0]
        if tune:
            folds = _stratified_folds(data, 5, seed).folds
            best, accuracy = validation.tune(svm, X, data.y, folds, data.extraction.workers.threads)
            svm.set_params(**best)
            inform(
                f"Tuned: C = {best['C']:g} and gamma = {best['gamma']:.3g} get {accuracy:.2%} in grouped "
                "cross-validation, which is a little optimistic as they were chosen on it."
            )
        return svm.fit(X, data.y).fitted()

    def _estimator(self, data: Dataset) -> "TextureSVC":
        from gputex.models.for_features import classifier_for

        return classifier_for(data.features, **self.settings)


def _remark_on_unseen(trained: Array, tested: Array) -> str:
    unseen = np.setdiff1d(tested, trained)
    if len(unseen) == len(np.unique(tested)):
        raise InputError(f"no class of the test set occurs in training: {unseen[0]}, for one, does not")
    if not len(unseen):
        return ""
    return f" {len(unseen)} of its classes, such as {unseen[0]}, are not in training and count as wrong."


def _stratified_folds(data: Dataset, cv: int | str, seed: int) -> Folding:
    groups = data.group_numbers()
    groups, remarks = _split_lone_images(data, groups, fold_count(groups, cv))
    return grouped_folds(data, groups, data.y, cv, seed, remarks)


def _split_lone_images(data: Dataset, groups: Array, folds: int) -> tuple[Array, str]:
    """A class with a single image could not be both learnt and tested, so that image is cut into regions."""
    unit, groups, split, untestable = data.group_word, groups.copy(), [], []
    twins = data.twins()
    for name in np.unique(data.y):
        own = np.flatnonzero(data.y == name)
        if np.ptp(groups[own]) > 0:
            continue
        _, first, copy_of = np.unique(twins[own], return_index=True, return_inverse=True)
        if len(first) == 1 or unit == "group":
            untestable.append(name)
            continue
        places = data.rows.places[own[first]]
        groups[own] = (
            groups.max()
            + 1
            + contiguous_regions(places["page"], places["row"], places["col"], folds)[copy_of]
        )
        split.append(name)
    if len(untestable) == len(np.unique(data.y)):
        advice = (
            "add groups"
            if unit == "group"
            else f"add images, or cut them up with a smaller {argument('tile')}"
        )
        raise InputError(f"every class has a single {unit}, so none can be both learnt and tested; {advice}")
    remarks = ""
    if split:
        remarks += (
            f" Where a class has a single image ({some(split)}), that image is split into contiguous "
            "regions instead, which is more optimistic than a test on other images."
        )
    if untestable:
        remarks += (
            f" A class with a single {unit} ({some(untestable)}) is never in training when it is tested, "
            "so it counts as wrong."
        )
    return groups, remarks


def _point_out_near_misses(labels: Labels) -> None:
    """Labels are kept as typed, so a slip of the shift key makes a class of its own."""
    seen: dict[str, Entry] = {}
    for entry in {entry.value: entry for entry in reversed(labels.entries.values())}.values():
        other = seen.setdefault(unicodedata.normalize("NFKC", str(entry.value)).casefold().rstrip("."), entry)
        if other is not entry:
            message = f"{entry.value!r} (row {entry.row}) and {other.value!r} (row {other.row}) count as two classes."
            warn(message)
