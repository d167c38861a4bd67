"""Predicting classes."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some, warn
from gputex.features.sets import FeatureSet
from gputex.io.labels.entries import Entry
from gputex.models.conditions import Conditions
from gputex.models.fitted import PROBABILITIES, Fitted
from gputex.models.folds import assign_folds
from gputex.models.intervals import Score, class_scores
from gputex.models.kernels import row_blocks, squared_distances
from gputex.models.metrics import confusion
from gputex.models.preferences import family_weights, has_histograms, scaling_blocks
from gputex.models.scaling import fit_scaling
from gputex.models.svm.settings import check_svm_settings
from gputex.pipeline.inputs.failures import NothingDone
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.workers import Workers

from .dataset import Dataset
from .default_features import FOR_CLASSES
from .protocol import (
    Folding,
    fold_count,
    grouped_folds,
    inner_groups,
    leaves_one_sample_out,
    one_sample_out,
    regions_of_lone_images,
    remark_on_patients,
)
from .task import Evaluation, Task, describe_test

if TYPE_CHECKING:
    from gputex.models.svm.estimator import TextureSVC


@dataclass(repr=False)
class Classification(Evaluation):
    report = "classification"

    probabilities_by_variant: Array

    @property
    def probabilities(self) -> Array:
        """(n, `classes`)."""
        return self.probabilities_by_variant[0]

    @cached_property
    def classes(self) -> Array:
        """Those of the training samples."""
        return np.unique(self.training.y)

    @property
    def confidence(self) -> Array:
        """The probability of each sample's predicted class."""
        return self.probabilities.max(axis=1)

    def _revise(self, conditions: Conditions, variant: int, rows: Array, causes: Array) -> None:
        learnt = np.ix_(rows, np.searchsorted(self.classes, conditions.fallback.classes))
        probabilities = self.probabilities_by_variant[variant]
        found = {PROBABILITIES: probabilities[learnt]}
        conditions.revise(self.tested.variants[variant][rows], found, causes)
        probabilities[learnt] = found[PROBABILITIES]
        self.predictions[variant, rows] = self.classes[probabilities[rows].argmax(axis=1)]

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each with its 95 % interval. With two classes, the second counts as positive."""
        return class_scores(self.truth, self.predicted, self.classes, self.probabilities, self.resampling)

    def _headline(self) -> str:
        return f"accuracy {100 * np.mean(self.predicted == self.truth):.2f} %"

    @property
    def beats_guessing(self) -> bool:
        """Whether its balanced accuracy, or its AUC, is clearly above that of any rule that ignores the images."""
        auc = self.scores.get("auc")
        return self.scores["balanced_accuracy"].low > 1 / len(self.classes) or bool(auc and auc.low > 0.5)

    def nearest_training_samples(self, tested: Array, count: int) -> Array:
        """(tested, count) indices: by the scaled features, and never of a sample's own fold."""
        X, features = self.training.variants[0], self.training.features
        scale = fit_scaling(X, "standard", scaling_blocks(features), family_weights(features))[1]
        asked = self.tested.variants[0][tested] / scale
        distances = np.hstack(
            [squared_distances(asked, X[rows] / scale) for rows in row_blocks(len(X), X.shape[1])]
        )
        if self.folds is not None:
            distances[self.folds[tested, None] == self.folds] = np.inf
        return np.argsort(distances, axis=1, kind="stable")[
            :, : min(count, np.isfinite(distances).sum(axis=1).min(initial=count))
        ]

    @property
    def correct(self) -> int:
        return int((self.truth == self.predicted).sum())

    @property
    def accuracy(self) -> float:
        return self.correct / len(self.truth)

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return self.scores["balanced_accuracy"].value

    @property
    def baseline(self) -> float:
        """The accuracy of always guessing the commonest class of the training samples."""
        classes, counts = np.unique(self.training.y, return_counts=True)
        return float((self.truth == classes[counts.argmax()]).mean())

    def after_review(self, share: float) -> tuple[float, float]:
        """Without this share of the least confident samples: the least confidence, and the accuracy, of the rest."""
        rest = np.argsort(self.confidence, kind="stable")[int(share * len(self.truth)) :]
        return float(self.confidence[rest[0]]), float((self.truth == self.predicted)[rest].mean())

    def columns(self) -> dict[str, Array]:
        return {"truth": self.truth, "prediction": self.predicted, "confidence": self.confidence}

    @property
    def invariance(self) -> dict[str, int]:
        """The number right under each change."""
        return {name: int((self.truth == predicted).sum()) for name, predicted in self.changed.items()}

    def confusion(self) -> tuple[list[str], Array]:
        return confusion(self.truth, self.predicted)

    def worst_mistakes(self, most: int) -> Array:
        """Those made with the most confidence, by their index."""
        wrong = np.flatnonzero(self.truth != self.predicted)
        return wrong[np.argsort(-self.confidence[wrong], kind="stable")][:most]

    def summary(self) -> dict[str, Any]:
        counts = {"correct": self.correct, "total": len(self.truth), "accuracy": self.accuracy}
        return {
            "protocol": self.protocol,
            **counts,
            "auc": None,
            **{name: score.value for name, score in self.scores.items() if name != "accuracy"},
            **{f"{name}_interval": [score.low, score.high] for name, score in self.scores.items()},
            "near_copies": self.near_copies,
            "withheld": self.withheld,
            **({"invariance": self.invariance} if self.changed else {}),
        }


class Classes(Task):
    def _full_recipe(self, workers: Workers | None) -> Recipe:
        return self.recipe.with_default(FOR_CLASSES)

    def _check_settings(self) -> None:
        check_svm_settings(self.settings)
        entries = sorted(self.source.entries(), key=attrgetter("row"))
        _point_out_near_misses(entries)
        classes = {entry.value for entry in entries}
        weights = self.settings.get("class_weight")
        if isinstance(weights, Mapping) and classes - set(weights) and (unknown := set(weights) - classes):
            raise InputError(f"class_weight names {unknown.pop()!r}, which is none of the classes")

    def _check_learnable(self, data: Dataset) -> None:
        listed = {str(entry.value) for entry in self.source.entries()}
        unread = {
            file.partition("/")[0]
            for file, _ in self.source.failures
            if "/" in file and not self.source.table
        }
        if lost := sorted((listed | unread) - set(data.y.tolist())):
            raise NothingDone(
                data.rows.failures,
                f"no sample is left of the class {some(lost)}; mend its files, or leave them out with "
                f"{argument('exclude')} or in the label table",
            )
        if len(np.unique(data.y)) < 2:
            message = f"a classifier needs two classes or more, but there is only one class, {data.y[0]}"
            raise NothingDone(data.rows.failures, message)

    def _suits_single_precision(self, features: FeatureSet) -> bool:
        return has_histograms(features) and self.settings.get("whiten") != 0

    def _class_sizes(self, data: Dataset, kinds: Array) -> Array:
        return self._estimator(data).class_sizes(kinds)

    def _kinds(self, data: Dataset) -> Array:
        return data.y

    def check_protocol(self, cv: int | str) -> None:
        grouped = any(entry.group for entry in self.source.entries()) or self.source.patient_groups(
            self.source.cases
        )
        if cv == "loo" and not grouped and (self.tune or self.settings.get("whiten")):
            raise InputError(
                f"{argument('tune' if self.tune else 'whiten')} would learn from the sample that leave-one-out tests; "
                f"give {argument('cv')} a number of folds"
            )

    def cross_validate(self, data: Dataset, cv: int | str) -> Classification:
        from gputex.models.svm.leave_one_out import leave_one_out
        from gputex.models.svm.validation import predict_folds

        svm = self._estimator(data)
        if leaves_one_sample_out(data, cv):
            folding = one_sample_out(data, ", and the scaling is fitted once on all samples")
            svm = self._estimator(data, whiten=0.0)
            found = leave_one_out(svm, data.variants, data.y, folding.folds)
        else:
            folding = _stratified_folds(data, cv, self.seed)

            def tuned(training: Array) -> "TextureSVC":
                folds = assign_folds(folding.groups[training], 5, self.seed, data.y[training])
                return self._tuned(data, training, folds)[0]

            found = predict_folds(svm, data.for_fitting, data.y, folding.folds, tuned if self.tune else None)
        sentence = folding.sentence + " C and gamma were tuned inside each fold too." * self.tune
        return Classification(
            sentence, data, data, svm, folding.folds, *found[:2], spaces=found.spaces, groups=folding.groups
        )

    def test(self, training: Dataset, tested: Dataset) -> Classification:
        from gputex.models.svm.validation import classify

        sentence = describe_test(training, tested) + _remark_on_unseen(training.y, tested.y)
        svm = self._trained(training)
        found = classify(svm, tested.variants)
        return Classification(sentence, training, tested, svm, None, *found[:2], spaces=found.spaces)

    def fit(self, data: Dataset) -> Fitted:
        return self._trained(data).fitted()

    def _trained(self, data: Dataset) -> "TextureSVC":
        svm = self._estimator(data)
        if self.tune:
            svm, accuracy = self._tuned(data, slice(None), _stratified_folds(data, 5, self.seed).folds)
            inform(
                f"Tuned: C = {svm.C:g} and gamma = {svm.gamma:.3g} get {accuracy:.2%} in grouped "
                "cross-validation, which is a little optimistic as they were chosen on it."
            )
        svm.set_params(probability=True)
        return svm.fit(data.for_fitting[0], data.y, groups=inner_groups(data, data.y))

    def _tuned(self, data: Dataset, training: Array, folds: Array) -> tuple["TextureSVC", float]:
        from gputex.models.svm.validation import tune

        svm = self._estimator(data)
        best, accuracy = tune(svm, data.for_fitting[0][training], data.y[training], folds)
        return svm.set_params(**best), accuracy

    def _estimator(self, data: Dataset, **changes: Any) -> "TextureSVC":
        from gputex.models.for_features import classifier_for

        return classifier_for(data.features, **{**self.settings, **changes})


def _remark_on_unseen(trained: Array, tested: Array) -> str:
    unseen = np.setdiff1d(tested, trained)
    if len(unseen) == len(np.unique(tested)):
        raise InputError(f"no class of the test set occurs in training: {unseen[0]}, for one, does not")
    if not len(unseen):
        return ""
    return f" {len(unseen)} of its classes, such as {unseen[0]}, are not in training and count as wrong."


def _stratified_folds(data: Dataset, cv: int | str, seed: int) -> Folding:
    unit = data.group_word
    groups, split, untestable = regions_of_lone_images(data, data.y, fold_count(data.group_numbers(), cv))
    if len(untestable) == len(np.unique(data.y)):
        advice = (
            f"add {unit}s{remark_on_patients(data)}"
            if unit != "image"
            else f"add images, or cut them up with a smaller {argument('tile')}{remark_on_patients(data)}"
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
    return grouped_folds(data, groups, data.y, cv, seed, remarks)


def _point_out_near_misses(entries: Sequence[Entry]) -> None:
    """Labels are kept as typed, so a slip of the shift key makes a class of its own."""
    seen: dict[str, Entry] = {}
    for entry in {entry.value: entry for entry in reversed(entries)}.values():
        other = seen.setdefault(unicodedata.normalize("NFKC", str(entry.value)).casefold().rstrip("."), entry)
        if other is not entry:
            message = f"{entry.value!r} (row {entry.row}) and {other.value!r} (row {other.row}) count as two classes."
            warn(message)
