"""What every task offers to the jobs. scikit-learn is loaded only by the methods that fit something."""

import operator
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gputex.backends.cards import on_this_gpu
from gputex.backends.threads import mapped
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.core.channels import ALL
from gputex.core.checks import LONGEST, one_of, whole_number
from gputex.core.errors import Failure, InputError, NothingDone
from gputex.core.messages import argument, inform, some, warn
from gputex.estimators.fitted import PROBABILITIES, Fitted, per_target
from gputex.estimators.folds import assign_folds, merged_folds
from gputex.estimators.guard import Guard, TrainingRows, fit_guard, stray_blanks
from gputex.estimators.kernels import row_blocks, squared_distances
from gputex.estimators.preferences import family_weights, has_histograms, is_one_spectrum, scaling_blocks
from gputex.estimators.scaling import fit_scaling, is_constant
from gputex.estimators.settings import (
    check_npls_settings,
    check_ridge_settings,
    check_svm_settings,
    with_solver_for,
)
from gputex.estimators.space import AnySpace
from gputex.estimators.steps import stage, steps, watched
from gputex.evaluation.scores import (
    GroupResampling,
    Score,
    class_scores,
    confusion,
    number_scores,
    regression_scores,
)
from gputex.features.amt.family import AngleMeasure
from gputex.features.coverage import blank_for
from gputex.features.family import Family
from gputex.features.glcm.family import GreyCooccurrence
from gputex.features.ordinal.family import Ordinal
from gputex.features.requests import as_feature_set
from gputex.features.sets import FeatureSet
from gputex.io.labels.entries import Entry
from gputex.models.conditions import Conditions, Degraded, Truth, learn_conditions
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.inputs.inventory import Cohort, Inventory
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import checked_features
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.outputs import Checkpoint
from gputex.pipeline.running.units import divide
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.invariance import VARIANTS
from gputex.pipeline.tables.stored import FeatureTable

from .dataset import Dataset, load_dataset
from .degrading import degraded_copies
from .groups import (
    Folding,
    fold_count,
    grouped_folds,
    inner_groups,
    leaves_one_sample_out,
    one_sample_out,
    regions_of_lone_images,
    remark_on_copies,
    remark_on_patients,
)
from .sources import Source


class Guarding:
    def __init__(
        self,
        data: Dataset,
        classes: Array,
        groups: Array,
        copies: Degraded | None,
        sizes_of: Callable[[Array], Array | None],
    ) -> None:
        self._copies, self._truth = copies, Truth(data.y, data.source.targets, sizes_of)
        self._known = TrainingRows(data.for_fitting[0], classes, groups, data.rows.coverage)
        self._features, self._blank = data.features, blank_for(data.features)
        if len(blanks := np.flatnonzero(stray_blanks(self._known, self._blank))):
            names = some((data.rows.where(k) for k in blanks.tolist()), 10)
            warn(
                f"{len(blanks)} of the training samples are blank; remove them if that is a mistake: {names}."
            )
        if not data.rows.coverage["valid"].any():
            warn("The table lacks its samples' sizes, so small ones will not be withheld; extract it again.")

    def guard(self, space: AnySpace | None = None) -> Guard:
        """``space`` is that of the model that learnt from all the samples."""
        with stage("guard"):
            guard = fit_guard(self._known, self._features, self._blank, space)
        if not len(guard.references):
            warn(
                "No sample could be held out, so the model cannot learn which samples are unfamiliar or how sure "
                f"to be. Add images, or cut them up with {argument('tile')}."
            )
        return guard

    def withheld_out_of_fold(self, folds: Array, spaces: Sequence[AnySpace | None]) -> Array:
        """Each sample's `Cause`, from a guard that has not seen its fold. It may share that fold's model's space."""
        tests = merged_folds(folds)

        def causes_in_fold(fold: int) -> Array:
            test, space = tests[fold], spaces[fold] if len(spaces) == len(tests) else None
            guard = fit_guard(self._known.take(~test), self._features, self._blank, space)
            return guard.causes(self._known.X[test], self._known.coverage[test])

        causes = np.empty(len(folds), int)
        with stage("guard"):
            for test, found in zip(
                tests, steps(causes_in_fold, range(len(tests)), most_at_once=2), strict=True
            ):
                causes[test] = found
        return causes

    def conditions(self, learnt: Array | None = None) -> Conditions | None:
        """From the copies of all samples, or of those that ``learnt`` marks."""
        if self._copies is None:
            return None
        learnt = np.ones(len(self._known.classes), bool) if learnt is None else learnt
        with stage("degraded copies"):
            return learn_conditions(
                self._copies, self._known, self._truth, learnt, self._features, self._blank
            )


@dataclass
class Evaluation(ABC):
    """What ``evaluate`` finds."""

    report: ClassVar[str]
    """The folder of `gputex.reports` that shows it."""

    protocol: str
    training: Dataset
    tested: Dataset
    estimator: Any
    """Set up as it was used."""

    folds: Array | None
    """Each tested sample's fold; None for a separate test set."""

    predictions: Array
    """(v, n, ...): for each variant of the tested samples."""

    spaces: Sequence[Any] = field(default=(), kw_only=True)
    """Those of the models that were fitted, for a guard to share."""

    groups: Array = field(default=None, kw_only=True)
    """Tested samples that share a number are not independent. By default those of the tested data set."""

    causes: Array = field(init=False)
    """Why the model's guard would withhold each tested sample: a `Cause`."""

    def __repr__(self) -> str:
        counts = f"{len(self.truth):,} samples, {len(self.failures):,} failures"
        return f"<{type(self).__name__}: {self._headline()}; {counts}>"

    @abstractmethod
    def _headline(self) -> str:
        """Return the main score in a few words."""

    @property
    def withheld(self) -> int:
        return int(np.count_nonzero(self.causes))

    @property
    def truth(self) -> Array:
        return self.tested.y

    @property
    def predicted(self) -> Array:
        return self.predictions[0]

    @property
    def changed(self) -> dict[str, Array]:
        """The predictions under each change that ``invariance`` asked for."""
        return dict(zip(VARIANTS, self.predictions[1:], strict=False))

    @property
    def failures(self) -> list[Failure]:
        return self.training.rows.failures + (
            [] if self.tested is self.training else self.tested.rows.failures
        )

    @property
    def near_copies(self) -> int | None:
        """The tested images that are near-copies of others; None if that was not checked."""
        return self.tested.near_copies.repeats if self.tested.near_copies else None

    @cached_property
    def resampling(self) -> GroupResampling:
        return GroupResampling(self.tested.group_numbers() if self.groups is None else self.groups)

    def answer_for_degraded(self, conditions: Conditions, rows: Array) -> None:
        """Revise the answers for these tested samples, as `Model` does."""
        for variant in range(len(self.predictions)):
            self._revise(conditions, variant, rows, causes := self.causes[rows])
            if variant == 0:
                self.causes[rows] = causes

    @abstractmethod
    def _revise(self, conditions: Conditions, variant: int, rows: Array, causes: Array) -> None:
        """Apply `Conditions.revise` to the answers for some tested samples."""

    def inputs(self) -> Iterator[PathLike]:
        return chain(self.training.source.inputs(), self.tested.source.inputs())

    @abstractmethod
    def columns(self) -> dict[str, Array]:
        """Each tested sample's truth, its prediction, and how sure that is."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The main figures, for JSON."""


@dataclass(frozen=True)
class Trainer(ABC):
    source: Source
    recipe: Recipe
    settings: Mapping[str, Any]
    """For its estimator."""

    tune: bool
    seed: int

    def __post_init__(self) -> None:
        """Check all that can be checked before a feature is computed."""
        self._check_settings()
        recipe = (
            Recipe(self.source.plan.features)
            if isinstance(self.source, FeatureTable)
            else self._full_recipe(None)
        )
        blocks, weights = self.settings.get("blocks"), self.settings.get("feature_weights")
        count = checked_features(recipe, self.source.ndim).count
        if recipe.channel != ALL:
            channels = len(recipe.channel) if isinstance(recipe.channel, tuple) else 1
            fit_scaling(np.zeros((1, count * channels)), "none", blocks, weights)

    def load(
        self, workers: Workers, variants: Sequence[str] = (), checkpoint: Checkpoint | None = None
    ) -> Dataset:
        """The training samples."""
        is_stored = isinstance(self.source, FeatureTable)
        recipe = self.recipe if is_stored else self._full_recipe(workers)
        own_choice = self.recipe.features is None and self.recipe.octaves is None and not is_stored
        data = load_dataset(
            self.source,
            recipe,
            workers,
            variants=variants,
            checkpoint=checkpoint,
            spare_octaves=own_choice,
            for_training=True,
            in_single=self._suits_single_precision,
        )
        self._check_learnable(data)
        if is_stored and self.recipe.features is None:
            self._compare_with_default(data.features)
        return data

    def _compare_with_default(self, stored: FeatureSet) -> None:
        """A table from ``extract`` has that job's default features, which may not be this task's."""
        with_given, usual = (
            [family.family for family in chosen.by_channel[0].families]
            for chosen in (stored, checked_features(self._full_recipe(None), self.source.ndim))
        )
        if not set(usual) <= set(with_given):
            inform(
                f"The table has {' and '.join(with_given)} features; from images it would be {' and '.join(usual)}."
            )

    def _suits_single_precision(self, features: FeatureSet) -> bool:
        """Whether many samples of these features will be learnt in a subspace, which has that precision."""
        return False

    def guarding(self, data: Dataset, copies: Degraded | None = None) -> Guarding:
        kinds = self._kinds(data)
        return Guarding(data, kinds, inner_groups(data, kinds), copies, partial(self._class_sizes, data))

    def with_copies(
        self, data: Dataset, workers: Workers, *, near: bool, degraded: bool
    ) -> tuple[Dataset, Degraded | None]:
        """Return the samples with their near-copies found, and degraded copies of some, as far as each is asked for.

        Either job is in part Python, which leaves cores idle. So they run side by side, with half the threads each.
        """
        at_once = 2 if near and degraded and workers.threads > 1 else 1
        threads = workers.threads // at_once

        def find_near() -> Any:
            return watched(data.with_near_copies, threads, None) if near else data

        def degrade() -> Any:
            return degraded_copies(data, self._kinds(data), workers, threads) if degraded else None

        checked, copies = mapped(on_this_gpu(operator.call), [find_near, degrade], at_once, 1)
        return checked, copies

    def _class_sizes(self, data: Dataset, kinds: Array) -> Array | None:
        """The base rates of some samples' classes, if they have any."""
        return None

    def check_protocol(self, cv: int | str) -> None:
        """Raise if `cross_validate` will not be able to."""
        return

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _full_recipe(self, workers: Workers | None) -> Recipe:
        """With the task's own features if it names none. Without workers, no file is looked at to choose them."""

    @abstractmethod
    def _check_learnable(self, data: Dataset) -> None: ...

    @abstractmethod
    def _kinds(self, data: Dataset) -> Array:
        """What the samples of a kind share: their class, if they have one."""

    @abstractmethod
    def cross_validate(self, data: Dataset, cv: int | str) -> Evaluation: ...

    @abstractmethod
    def test(self, training: Dataset, tested: Dataset) -> Evaluation: ...

    @abstractmethod
    def fit(self, data: Dataset) -> Fitted: ...


def describe_test(training: Dataset, tested: Dataset) -> str:
    sentence = f"Trained on {len(training.y)} samples and tested on {len(tested.y)} from the test set."
    left_out = (
        f" Another {count} {reason}, and were left out." for reason, count in tested.left_out_of_test.items()
    )
    return sentence + "".join(left_out)


FOR_CLASSES = "ordinal"

_SPECTRUM = AngleMeasure(2, (1, 2, 3, 5))
_MOST_OCTAVES = 6
_OBJECT_SIDE = 128
"""Taken for objects and boxes, whose sizes vary. Octaves that they lack are dropped later."""

_SMALLER = 0.6
"""New images may be smaller than the training images by this factor: the guard answers down to 0.71."""


def _octaves(family: Family, side: int) -> int:
    return min(max((int(side * _SMALLER) // family.smallest_side).bit_length(), 1), _MOST_OCTAVES)


def features_for(side: int) -> FeatureSet:
    """For samples whose shorter side is at least this long. Ordinal features are left out if they do not fit."""
    spectrum, ordinal = (replace(family, octaves=_octaves(family, side)) for family in (_SPECTRUM, Ordinal()))
    families = (spectrum, GreyCooccurrence(octaves=spectrum.octaves), ordinal)
    return FeatureSet(families if side >= ordinal.smallest_side else families[:2])


def shortest_side(source: Inventory, workers: Workers) -> int:
    """That of the whole images or objects of a job, but for those that are too small for any of the features."""
    sides = [min(page.shape) for page in FirstPass(divide(source.cases.values(), None), workers).headers]
    if source.ndim == 3:
        # Resampling changes the sides, so one octave must do; and few objects hold ordinal features.
        return min([*sides, Ordinal().smallest_side - source.has_regions])
    side = min((side for side in sides if side >= _SPECTRUM.smallest_side), default=_OBJECT_SIDE)
    return min(side, _OBJECT_SIDE) if source.has_regions else side


def recipe_for_numbers(recipe: Recipe, source: Cohort, workers: Workers | None) -> Recipe:
    """With the default features. Without ``workers`` no file is looked at."""
    if recipe.tile is not None:
        side = whole_number(recipe.tile, argument("tile"), 1, LONGEST)
    else:
        side = shortest_side(source, workers) if workers and isinstance(source, Inventory) else LONGEST
    return replace(recipe, features=features_for(side))


if TYPE_CHECKING:
    from gputex.estimators.svm import TextureSVC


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


class Classes(Trainer):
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
        from gputex.evaluation.leave_one_out import leave_one_out
        from gputex.evaluation.validation import predict_folds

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
        from gputex.evaluation.validation import classify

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
        from gputex.evaluation.validation import tune

        svm = self._estimator(data)
        best, accuracy = tune(svm, data.for_fitting[0][training], data.y[training], folds)
        return svm.set_params(**best), accuracy

    def _estimator(self, data: Dataset, **changes: Any) -> "TextureSVC":
        from gputex.estimators.pipelines import classifier_for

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


if TYPE_CHECKING:
    from gputex.estimators.npls import NPLS


@dataclass(repr=False)
class Regression(Evaluation):
    report = "regression"

    intervals: Array | None
    """(2, n, targets): the low and the high ends. N-PLS gives none."""

    @property
    def targets(self) -> tuple[str, ...]:
        return self.tested.source.targets

    def _revise(self, conditions: Conditions, variant: int, rows: Array, causes: Array) -> None:
        answers = {"prediction": self.predictions[variant]}
        if variant == 0 and self.intervals is not None:
            answers |= {"low": self.intervals[0], "high": self.intervals[1]}
        columns = {
            output.column: values[:, k]
            for word, values in answers.items()
            for k, output in enumerate(per_target(word, self.targets))
        }
        found = {name: values[rows] for name, values in columns.items()}
        conditions.revise(self.tested.variants[variant][rows], found, causes)
        for name, values in columns.items():
            values[rows] = found[name]

    def _headline(self) -> str:
        errors = regression_scores(self.truth, self.predicted)["rmse"]
        return "RMSE " + some(
            f"{error:.3g} for {name}" for name, error in zip(self.targets, errors, strict=True)
        )

    def scores(self, predicted: Array | None = None) -> dict[str, dict[str, float | None]]:
        """Those of `regression_scores`, each by target; None where one is undefined."""
        values = regression_scores(self.truth, self.predicted if predicted is None else predicted)
        return {
            name: {
                target: float(v) if np.isfinite(v) else None
                for target, v in zip(self.targets, row, strict=True)
            }
            for name, row in values.items()
        }

    @cached_property
    def score_intervals(self) -> dict[str, dict[str, Score]]:
        """By target, and then by score."""
        columns = zip(self.targets, self.truth.T, self.predicted.T, strict=True)
        return {
            target: number_scores(truth, predicted, self.resampling) for target, truth, predicted in columns
        }

    def held(self) -> Array | None:
        """For each target, the share of the truths that lie in their intervals."""
        if self.intervals is None:
            return None
        return ((self.intervals[0] <= self.truth) & (self.truth <= self.intervals[1])).mean(axis=0)

    def worst_cases(self, most: int) -> list[tuple[int, int]]:
        """The samples with the largest errors, in their targets' deviations; each with that target."""
        errors = np.abs(self.predicted - self.truth) / np.maximum(self.truth.std(axis=0), 1e-300)
        return [
            (int(k), int(errors[k].argmax())) for k in np.argsort(-errors.max(axis=1), kind="stable")[:most]
        ]

    def refit(self) -> tuple["NPLS", Array | None]:
        """N-PLS on all training samples; and its cross-validated error with 1, 2, … components, if they allow it."""
        from sklearn.base import clone

        X, y, groups = self.training.with_axes()[0], self.training.y, self.training.group_numbers()
        npls = clone(self.estimator).fit(X, y, groups)
        if npls.n_components == "auto":
            return npls, npls.cv_errors_
        most = min(max(10, npls.n_components_), len(X) - 1, X[0].size)
        return npls, npls.errors_by_components(
            X, y, assign_folds(groups, 5, 0), most
        ) if groups.any() else None

    def columns(self) -> dict[str, Array]:
        found = {"truth": self.truth, "prediction": self.predicted}
        if self.intervals is not None:
            found |= {"low": self.intervals[0], "high": self.intervals[1]}
        return {
            output.column: values[:, k]
            for word, values in found.items()
            for k, output in enumerate(per_target(word, self.targets))
        }

    def summary(self) -> dict[str, Any]:
        """With one target each score is a number; with several, a map from their names."""

        def plain(predicted: Array) -> dict[str, Any]:
            scores = self.scores(predicted)
            return (
                scores
                if len(self.targets) > 1
                else {name: row[self.targets[0]] for name, row in scores.items()}
            )

        def ends(name: str) -> Any:
            found = {
                target: list(scores[name][1:]) if np.isfinite(scores[name]).all() else None
                for target, scores in self.score_intervals.items()
            }
            return found if len(self.targets) > 1 else found[self.targets[0]]

        changes = {name: plain(predicted) for name, predicted in self.changed.items()}
        return {
            "protocol": self.protocol,
            **plain(self.predicted),
            **{f"{name}_interval": ends(name) for name in self.scores()},
            "total": len(self.truth),
            "near_copies": self.near_copies,
            "withheld": self.withheld,
            **({"invariance": changes} if changes else {}),
        }


class Numbers(Trainer):
    def _check_learnable(self, data: Dataset) -> None:
        if is_constant(data.y).any():
            raise NothingDone(data.rows.failures, "a target is constant, so there is nothing to predict")

    def _kinds(self, data: Dataset) -> Array:
        return np.zeros(len(data.y), int)

    def cross_validate(self, data: Dataset, cv: int | str) -> Regression:
        from gputex.evaluation.validation import regress_folds

        estimator, folding = self._estimator(data), _folds(data, cv, self.seed)
        found = regress_folds(estimator, self._samples(data), data.y, folding.folds, folding.groups)
        return Regression(folding.sentence, data, data, estimator, folding.folds, *found)

    def test(self, training: Dataset, tested: Dataset) -> Regression:
        from gputex.evaluation.validation import regress

        estimator = self._trained(training)
        found = regress(estimator, self._samples(tested))
        return Regression(describe_test(training, tested), training, tested, estimator, None, *found)

    def fit(self, data: Dataset) -> Fitted:
        fitted: Fitted = self._trained(data).fitted(self.source.targets)
        return fitted

    def _trained(self, data: Dataset) -> Any:
        return self._estimator(data).fit(
            self._samples(data)[0], data.y, groups=inner_groups(data, self._kinds(data))
        )

    @abstractmethod
    def _estimator(self, data: Dataset) -> Any: ...

    @abstractmethod
    def _samples(self, data: Dataset) -> Array:
        """The variants, in the shape that the estimator takes."""


class KernelNumbers(Numbers):
    def _check_settings(self) -> None:
        check_ridge_settings(self.settings)

    def _full_recipe(self, workers: Workers | None) -> Recipe:
        if self.recipe.features is not None:
            return self.recipe
        return recipe_for_numbers(self.recipe, self.source, workers)

    def _estimator(self, data: Dataset) -> Any:
        from gputex.estimators.pipelines import regressor_for

        return regressor_for(data.features, **self.settings)

    def _samples(self, data: Dataset) -> Array:
        return data.variants


class MultiwayNumbers(Numbers):
    def _npls_settings(self) -> dict[str, Any]:
        """The other estimators' ``scaling`` stands for its ``scale``."""
        settings = dict(self.settings)
        if "scaling" in settings:
            one_of(settings["scaling"], f"{argument('scaling')}, for N-PLS,", ("standard", "none"))
            settings["scale"] = settings.pop("scaling") == "standard"
        return settings

    def _check_settings(self) -> None:
        check_npls_settings(self._npls_settings())

    def _full_recipe(self, workers: Workers | None) -> Recipe:
        return self.recipe.with_default("amt")

    def _estimator(self, data: Dataset) -> Any:
        from gputex.estimators.pipelines import npls_for

        return npls_for(data.features, **self._npls_settings())

    def _samples(self, data: Dataset) -> Array:
        return data.with_axes()


def _folds(data: Dataset, cv: int | str, seed: int) -> Folding:
    groups = data.group_numbers()
    if leaves_one_sample_out(data, cv):
        if groups.max() < data.twins().max():
            return one_sample_out(data)
        return Folding(
            f"Leave-one-out, with everything fitted anew each time.{remark_on_copies(data)}", groups, groups
        )
    # Each stretch of the first target's range is spread over the folds.
    stretches = ceil_div(groups.max() + 1, fold_count(groups, cv))
    strata = data.y[:, 0].argsort(kind="stable").argsort() * stretches // len(groups)
    return grouped_folds(data, groups, strata, cv, seed)


REGRESSORS: dict[str, type[Trainer]] = {"kernel": KernelNumbers, "npls": MultiwayNumbers}


def _usual_regressor(source: Source, recipe: Recipe, settings: Mapping[str, Any]) -> str:
    """The AMT paper's for its own features alone, and for its own settings."""
    features = source.plan.features if isinstance(source, FeatureTable) else recipe.features
    is_spectrum = features is not None and is_one_spectrum(as_feature_set(features))
    return "npls" if is_spectrum or {"n_components", "scale"} & set(settings) else "kernel"


def task_for(
    source: Source,
    recipe: Recipe,
    settings: Mapping[str, Any] | None,
    regressor: str | None,
    tune: bool,
    seed: int,
    backend: str,
) -> Trainer:
    """Numbers if the label table has targets, and otherwise classes."""
    if not isinstance(settings, Mapping | None):
        raise InputError(f"model must be a dict of the estimator's settings, not {settings!r}")
    whole_number(seed, argument("seed"), 0)
    if not source.targets:
        if regressor is not None:
            raise InputError(f"{argument('regressor')} is for numbers, which {argument('targets')} asks for")
        return Classes(source, recipe, with_solver_for(backend, settings or {}), tune, seed)
    if tune:
        raise InputError(f"{argument('tune')} is for classes; a regression chooses its settings by itself")
    regressor = _usual_regressor(source, recipe, settings or {}) if regressor is None else regressor
    one_of(regressor, argument("regressor"), tuple(REGRESSORS))
    return REGRESSORS[regressor](source, recipe, settings or {}, tune, seed)
