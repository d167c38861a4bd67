"""Testing a model on samples that it has not seen: on a test set, or in each fold of a cross-validation.

``variants`` is always (v, n, ...): the features of the same n samples under v changes. Models are trained on the
first and tested on all.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from sklearn.base import clone

from gputex.core.answers import CONFIDENCE, Output
from gputex.core.arrays import Array, array_module
from gputex.core.errors import InputError
from gputex.estimators.fitted import PROBABILITIES, Fitted, interval_outputs, per_target
from gputex.estimators.fitted_svm import Decisions, calibrated, joined_decisions
from gputex.estimators.folds import Views, assign_folds, merged_folds
from gputex.estimators.scaling import is_constant
from gputex.estimators.space import AnySpace, Subspace
from gputex.estimators.steps import stage, steps
from gputex.estimators.svm import TextureSVC
from gputex.estimators.svm_solvers import BUNDLE_ROWS
from gputex.models.model import Model
from gputex.models.training.choosing import Choice
from gputex.models.training.dataset import Dataset
from gputex.models.training.folds import (
    Folding,
    folds_for_numbers,
    leaves_one_sample_out,
    one_sample_out,
    stratified_folds,
)
from gputex.models.training.trainers import ClassTrainer, Trainer

from .leave_one_out import leave_one_out
from .results import Classification, Evaluation, Regression

Columns: TypeAlias = dict[str, np.ndarray]
"""By the names of a model's outputs, (v, n) values."""


@dataclass
class _Replay(Fitted):
    """It stands in a fold's `Model` for the estimator that has already answered for that fold's samples.

    So no sample is put to an estimator twice, and the estimators of a hundred folds need not all be held until their
    confidence can be calibrated.
    """

    found: Columns
    _outputs: tuple[Output, ...]
    _certainty: tuple[Output, ...]
    space: AnySpace | None = None
    classes: tuple[str, ...] = ()
    variant: int = 0

    @property
    def outputs(self) -> tuple[Output, ...]:
        return self._outputs

    @property
    def certainty(self) -> tuple[Output, ...]:
        return self._certainty

    def predict(self, X: Array) -> dict[str, Array]:
        return {name: array_module(X).array(values[self.variant]) for name, values in self.found.items()}


class Classified(NamedTuple):
    classes: np.ndarray
    """(v, n)."""

    probabilities: np.ndarray
    """(v, n, classes)."""

    spaces: Sequence[AnySpace | None] = ()
    """That of each fold's SVM, for its guard to share."""


def classified_out_of_fold(
    variants: Sequence[Decisions], y: np.ndarray, folds: np.ndarray, sizes_of: Callable[[Array], Array] | None
) -> Classified:
    """Calibrate each fold's decisions on those of the others. ``sizes_of`` gives the base rates of some samples."""
    classes, truth = np.unique(y, return_inverse=True)
    probabilities = np.empty((len(variants), len(y), len(classes)))
    for test in merged_folds(folds):
        sizes = np.zeros(len(classes))
        if sizes_of and not test.all():
            sizes[np.unique(truth[~test])] = sizes_of(y[~test])
        calibration = calibrated(variants[0].take(~test), truth[~test], sizes)
        probabilities[:, test] = [decisions.take(test).probabilities(calibration) for decisions in variants]
    return Classified(classes[probabilities.argmax(axis=2)], probabilities)


class FoldSetup(NamedTuple):
    """What is fitted in a fold."""

    svm: TextureSVC
    variants: Array
    views: Views | None = None


def predict_folds(
    setup: Callable[[np.ndarray], FoldSetup], y: np.ndarray, folds: np.ndarray, *, in_turn: bool = False
) -> Classified:
    """Classify each sample by an SVM that was fitted, scaling included, on the other folds.

    ``setup`` gets the booleans that mark a fold's training samples. With ``in_turn`` it has all the threads.
    """
    classes = np.unique(y)
    numbers = np.unique(folds).tolist()
    spaces: list[AnySpace | None] = [None] * len(numbers)

    def predict_fold(fold: int) -> tuple[list[Decisions], TextureSVC]:
        test = folds == fold
        svm, variants, views = setup(~test)
        if len(learnt := np.unique(y[~test])) == 1:
            found = [Decisions(np.zeros(test.sum(), int), np.zeros((test.sum(), 1)))] * len(variants)
        else:
            fitted = clone(svm).fit(variants[0][~test], y[~test], views=views).fitted()
            found = [fitted.decide(X[test])[0] for X in variants]
            if isinstance(fitted.space, Subspace) and len(numbers) <= 5:
                spaces[numbers.index(fold)] = fitted.space
        return [of_variant.among(classes, learnt) for of_variant in found], svm

    if in_turn or len(y) > 2 * BUNDLE_ROWS:  # one fit has work for every thread
        results = []
        for count, fold in enumerate(numbers, 1):
            with stage(f"fold {count} of {len(numbers)}"):
                results.append(predict_fold(fold))
    else:
        results = list(steps(predict_fold, numbers))
    by_fold, svms = zip(*results, strict=True)
    order = np.argsort(np.argsort(folds, kind="stable"))
    decisions = [joined_decisions(list(parts)).take(order) for parts in zip(*by_fold, strict=True)]
    return classified_out_of_fold(decisions, y, folds, svms[0].class_sizes)._replace(spaces=spaces)


def _classes_out_of_fold(
    trainer: ClassTrainer, data: Dataset, cv: int | str
) -> tuple[Folding, list[Choice], list[_Replay]]:
    """Return the folds; and for each of the `merged_folds`, what was chosen in it, and what its SVM answered."""
    if leaves_one_sample_out(data, cv):
        data = data.without_contrast
        folding = one_sample_out(data, ", and the scaling is fitted once on all samples")
        choices = [Choice(data, settings={"whiten": 0.0}) for _ in merged_folds(folding.folds)]
        winners, decisions = leave_one_out(
            trainer.estimator(data, whiten=0.0), data.variants, data.y, folding.folds
        )
        found = classified_out_of_fold([decisions] * len(winners), data.y, folding.folds, None)
        found = found._replace(classes=winners)
    else:
        folding = stratified_folds(data, cv, trainer.seed)
        tests = merged_folds(folding.folds)
        choices = [trainer.choose(data, ~test) for test in tests]

        def setup(training: np.ndarray) -> FoldSetup:
            choice = next(
                choice for choice, test in zip(choices, tests, strict=True) if not training[test].all()
            )
            svm = trainer.estimator(choice.data, **choice.settings)
            if trainer.tune and len(np.unique(data.y[training])) > 1:
                folds = assign_folds(folding.groups[training], 5, trainer.seed, data.y[training])
                svm = trainer.tuned(choice, training, folds)[0]
            return FoldSetup(svm, choice.data.for_fitting, choice.views_of(training))

        found = predict_folds(setup, data.y, folding.folds, in_turn=trainer.tune)
    replays = []
    for number, test in enumerate(merged_folds(folding.folds)):
        is_one_fold = np.ptp(folding.folds[test]) == 0 and not test.all()
        learnt = np.unique(data.y[~test] if is_one_fold else data.y)
        probabilities = found.probabilities[:, test][..., np.isin(np.unique(data.y), learnt)]
        answers = {
            "prediction": np.searchsorted(learnt, found.classes[:, test]),
            PROBABILITIES: probabilities,
        }
        answers[CONFIDENCE.column] = probabilities.max(axis=2)
        names = tuple(learnt.tolist())
        space = found.spaces[number] if found.spaces else None
        replays.append(_Replay(answers, (Output("prediction", "class", names),), (CONFIDENCE,), space, names))
    sentence = folding.sentence + " C and gamma were tuned inside each fold too." * trainer.tune
    if count := sum(choice.data.offers_contrast for choice in choices):
        sentence += f" Held-out samples chose to add contrast features in {count} of {len(choices)} models."
    return folding._replace(sentence=sentence), choices, replays


def _numbers_out_of_fold(trainer: Trainer, data: Dataset, cv: int | str) -> tuple[Folding, list[_Replay]]:
    """Return the folds, and what the regressor answered in each of the `merged_folds`."""
    estimator = trainer.estimator(data)
    folding = folds_for_numbers(data, cv, trainer.seed)
    targets = data.source.targets
    outputs = per_target("prediction", targets)
    certainty = interval_outputs(targets) if hasattr(estimator, "predict_interval") else ()
    found = {output.column: np.empty(data.variants.shape[:2]) for output in (*outputs, *certainty)}

    def predict_fold(fold: int) -> None:
        test = folding.folds == fold
        if is_constant(y := data.y[~test]).all():
            for output in (*outputs, *certainty):
                found[output.column][:, test] = y[0, targets.index(output.band)]
            return
        samples = trainer.samples(data)
        fitted = trainer.fitted(clone(estimator).fit(samples[0][~test], y, groups=folding.groups[~test]))
        for variant, X in enumerate(data.variants):
            for name, values in fitted.predict(X[test]).items():
                found[name][variant, test] = values

    list(steps(predict_fold, np.unique(folding.folds).tolist(), most_at_once=1))
    in_each = (
        {name: values[:, test] for name, values in found.items()} for test in merged_folds(folding.folds)
    )
    return folding, [_Replay(answers, outputs, certainty) for answers in in_each]


def _answers(models: Iterable[Model], variants: Array, coverage: np.ndarray) -> tuple[Columns, np.ndarray]:
    """Return all that a model for each variant predicts, withheld or not; and why the first would withhold a sample."""
    columns = defaultdict(list)
    causes = []
    for model, X in zip(models, variants, strict=False):
        model = model.asking(probabilities=bool(model.classes))
        findings = model.examine(X)
        values = model.values_in(findings)
        causes.append(model.conclude(findings, coverage).causes)
        for output in model.outputs:
            columns[output.column].append(output.readable(values[output.column]))
    return {name: np.array(values) for name, values in columns.items()}, causes[0]


def _joined(
    parts: Sequence[tuple[Columns, np.ndarray]], tests: Sequence[np.ndarray]
) -> tuple[Columns, np.ndarray]:
    """Put the folds' `_answers` in the order of the samples. A class that a fold did not learn has no probability."""
    order = np.argsort(np.concatenate(list(map(np.flatnonzero, tests))))
    names = {
        name
        for columns, _ in parts
        for name in columns
        if name.startswith("p_") or all(name in other for other, _ in parts)
    }
    variants = len(next(iter(parts[0][0].values())))
    joined = {
        name: np.hstack([columns.get(name, np.zeros((variants, len(causes)))) for columns, causes in parts])[
            :, order
        ]
        for name in names
    }
    return joined, np.concatenate([causes for _, causes in parts])[order]


def _in_each_fold(
    trainer: Trainer, choices: Sequence[Choice], folds: np.ndarray, replays: Sequence[_Replay]
) -> tuple[Columns, np.ndarray]:
    """Make each fold's model from the other folds, as `train` makes one, and return what those models predict."""
    tests = merged_folds(folds)
    safeguards = list(map(trainer.safeguards, choices))
    safeguards[0].warn_of_weak_samples()
    with stage("guard"):
        guards = list(
            steps(
                lambda k: safeguards[k].guard(replays[k].space, ~tests[k]), range(len(tests)), most_at_once=2
            )
        )

    def answers_in(fold: int) -> tuple[Columns, np.ndarray]:
        test, data = tests[fold], choices[fold].data
        model = safeguards[fold].model(replays[fold], guards[fold], ~test)
        models = (replace(model, fitted=replace(replays[fold], variant=k)) for k in range(len(data.variants)))
        return _answers(models, [X[test] for X in data.for_fitting], data.rows.coverage[test])

    with stage("degraded copies"):
        return _joined(list(steps(answers_in, range(len(tests)))), tests)


def cross_validate(trainer: Trainer, data: Dataset, cv: int | str) -> Evaluation:
    """Predict each sample by a model that has learnt from the other folds alone."""
    if data.source.targets:
        folding, replays = _numbers_out_of_fold(trainer, data, cv)
        answers = _in_each_fold(trainer, [Choice(data)] * len(replays), folding.folds, replays)
        return Regression(folding.sentence, data, data, trainer.estimator(data), folding.folds, *answers)
    trainer = cast(ClassTrainer, trainer)
    folding, choices, replays = _classes_out_of_fold(trainer, data, cv)
    answers = _in_each_fold(trainer, choices, folding.folds, replays)
    data, _, settings = max(choices, key=lambda choice: choice.data.features.count)
    svm = trainer.estimator(data, **settings)
    return Classification(folding.sentence, data, data, svm, folding.folds, *answers, groups=folding.groups)


def validate_on(trainer: Trainer, training: Dataset, tested: Dataset) -> Evaluation:
    """Predict a test set by the very model that `train` would save."""
    sentence = f"Trained on {len(training.y)} samples and tested on {len(tested.y)} from the test set."
    for reason, count in tested.left_out_of_test.items():
        sentence += f" Another {count} {reason}, and were left out."
    sentence += "" if training.source.targets else _remark_on_unseen(training.y, tested.y)
    model, estimator = trainer.fit(training)
    if model.features.count < training.features.count:
        training, tested = training.without_contrast, tested.without_contrast
    answers = _answers([model] * len(tested.variants), tested.variants, tested.rows.coverage)
    return (Regression if training.source.targets else Classification)(
        sentence, training, tested, estimator, None, *answers
    )


def _remark_on_unseen(trained: np.ndarray, tested: np.ndarray) -> str:
    unseen = np.setdiff1d(tested, trained)
    if len(unseen) == len(np.unique(tested)):
        raise InputError(f"no class of the test set occurs in training: {unseen[0]}, for one, does not")
    if not len(unseen):
        return ""
    return f" {len(unseen)} of its classes, such as {unseen[0]}, are not in training and count as wrong."
