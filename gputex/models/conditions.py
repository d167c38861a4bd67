"""What a model learns from degraded copies of its samples: to tell their conditions apart, and to answer for them.

One model of all copies together, the fallback, is robust but worse on clean samples. So an SVM, the gate, tells the
conditions apart, and the fallback has a say only as far as a sample seems more degraded than held-out clean ones do.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gputex.backends.backend import resident
from gputex.core.answers import Cause, Output
from gputex.core.arrays import Array, array_module, to_host
from gputex.estimators.fitted import PROBABILITIES, FittedRidge
from gputex.estimators.fitted_svm import Calibration, Decisions, FittedSVM, calibrated, joined_decisions
from gputex.estimators.folds import Views, balanced_sample, held_out
from gputex.estimators.guard import Guard, TrainingRows, fit_guard, stray_blanks
from gputex.estimators.preferences import classifier_weights, has_histograms, scaling_blocks, space_settings
from gputex.estimators.space import FEW_DIRECTIONS, ArrayLoader, Subspace, fit_space
from gputex.estimators.steps import steps
from gputex.features.coverage import Blank
from gputex.features.sets import FeatureSet

from .stored import loader_of, with_prefix

CONDITIONS = ("as trained", "blurred", "noisy", "compressed", "enlarged", "reduced")
CONDITION = Output("condition", "condition", CONDITIONS)
_MOST_CAUTION = 4.0
"""At this caution the fallback never outweighs the model, as suits classes that differ by focus alone."""

_HARMFUL = 1.4
_NEGLIGIBLE = 0.1
"""Errors well below this share of a target's deviation hardly count. Among few samples, their ratio is mostly luck."""

_NEVER = 1e9
_ENOUGH_HELD_OUT = 500
_LEAST_LEAD = 0.3
_LEAST_SAMPLES = 6
_MOST_OTHERS = 2000


def _leads_of(gate: FittedSVM, X: Array) -> tuple[Array, Array]:
    """Return each row's likeliest condition, and its lead over "as trained"."""
    decisions = gate.decide(X)[0]
    return decisions.winners, decisions.margins[:, 0] * (decisions.winners > 0)


@dataclass(frozen=True)
class Conditions:
    gate: FittedSVM
    """This SVM's classes are the conditions."""

    thresholds: np.ndarray
    """A sample is taken to be in a condition once its lead passes that condition's threshold."""

    caution: float
    """At this multiple of the threshold, the fallback weighs as much as the model."""

    fallback: FittedSVM | FittedRidge
    """This estimator has learnt from the copies in all conditions together."""

    calibrations: Sequence[Calibration]
    """A fallback for classes has one calibration for each condition; one for numbers has none."""

    guard: Guard
    """This guard judges the samples for which the fallback weighs more than the model."""

    def revise(self, X: Array, found: dict[str, Array], causes: Array) -> Array:
        """Return each finite row's condition, and change a model's probabilities or numbers in ``found`` in place.

        They move towards the fallback's as the gate's lead grows. Where the fallback weighs more, its guard gives the
        ``causes``. A GPU answers for all rows, rather than wait to hear which need it.
        """
        xp = array_module(X)
        likeliest, leads = _leads_of(self.gate, X)
        evidence = leads / resident(xp, self.thresholds)[likeliest] * (causes != Cause.BLANK.value)
        weights = xp.clip(evidence / (2 * self.caution), 0, 1 - 0.55 * (self.caution / _MOST_CAUTION) ** 2)
        rows = np.flatnonzero(weights) if xp is np else slice(None)
        if len(X := X[rows]):
            located = self.fallback.space.locate(X)
            for name, values in self._answers(X, located[0], likeliest[rows]).items():
                if name in found:
                    found[name][rows] += ((values - found[name][rows]).T * weights[rows]).T
            is_shared = self.guard.space is self.fallback.space
            is_open = (causes[rows] == Cause.NONE.value) | (causes[rows] == Cause.UNFAMILIAR.value)
            new_causes = self.guard.causes_by_features(X, located if is_shared else None)
            causes[rows] = xp.where(is_open & (weights[rows] > 0.5), new_causes, causes[rows])
        return likeliest * (evidence > 1)

    def _answers(self, X: Array, places: Array, conditions: Array) -> dict[str, Array]:
        if isinstance(self.fallback, FittedRidge):
            return self.fallback.predict(X)
        xp = array_module(X)
        decisions = self.fallback.decide_at(places)[0]
        each = xp.stack([decisions.probabilities(calibration) for calibration in self.calibrations])
        return {PROBABILITIES: each[conditions, xp.arange(len(X))]}

    def header(self) -> dict[str, Any]:
        return {
            "gate": self.gate.settings,
            "caution": self.caution,
            "fallback": {name: np.asarray(value).tolist() for name, value in self.fallback.settings.items()},
            "calibrations": [calibration.settings() for calibration in self.calibrations],
            "guard": self.guard.header(self.fallback.space),
        }

    def arrays(self) -> dict[str, Array]:
        return {
            "thresholds": self.thresholds,
            **with_prefix("gate_", self.gate.arrays()),
            **with_prefix("fallback_", self.fallback.arrays()),
            **with_prefix("guard_", self.guard.arrays(self.fallback.space)),
        }

    @classmethod
    def restored(cls, model_header: Mapping[str, Any], count: int, load: ArrayLoader) -> Self:
        """Read the conditions of a model of ``count`` features, given the whole header of its file."""
        header = model_header["conditions"]
        classes = model_header["classes"]
        gate_header = {"estimator": header["gate"], "classes": CONDITIONS}
        gate = FittedSVM.restored(gate_header, (count,), loader_of("gate_", load))
        kind = FittedSVM if classes else FittedRidge
        fallback_header = {**model_header, "estimator": header["fallback"]}
        fallback = kind.restored(fallback_header, (count,), loader_of("fallback_", load))
        calibrations = [
            Calibration.described_in(header["calibrations"][k], len(classes))
            for k in range(len(CONDITIONS) if classes else 0)
        ]
        guard = Guard.restored(header["guard"], count, loader_of("guard_", load), fallback.space)
        thresholds = load("thresholds", len(CONDITIONS))
        if thresholds.min() <= 0 or not 0 < header["caution"] <= _MOST_CAUTION:
            raise ValueError("its thresholds are impossible")
        return cls(gate, thresholds, header["caution"], fallback, calibrations, guard)


def _svm(X: np.ndarray, codes: np.ndarray, names: Any, features: FeatureSet) -> FittedSVM:
    from gputex.estimators.svm_solvers import Problem, trained_svm

    whiten = 0.5 if has_histograms(features) else 0.2
    settings = {"scaling": "standard", "blocks": scaling_blocks(features), "whiten": whiten}
    settings["feature_weights"] = classifier_weights(features)
    space, Z = fit_space(X, codes, settings, None, FEW_DIRECTIONS)
    problem = Problem(Z, codes, np.ones(len(X)), 30.0, 0.5 / X.shape[1])
    return trained_svm("sklearn", problem, space, names, {"whiten": whiten})[0]


def _regression(
    copies: Views, y: np.ndarray, groups: np.ndarray, features: FeatureSet, targets: Sequence[str]
) -> tuple[FittedRidge, np.ndarray]:
    """Return a regression of the copies, and for each target its RMS error on clean samples that are held out."""
    from gputex.estimators.ridge import TextureRegressor

    settings = {**space_settings(features), "scaling": "standard"}
    space, Z = fit_space(copies.X, None, settings, None, FEW_DIRECTIONS)
    regressor = TextureRegressor(scaling="none").fit(Z.astype(np.float64), y, groups=groups)
    fitted = regressor.fitted(tuple(targets))
    reduced = {"dimensions": space.dimensions} if isinstance(space, Subspace) else {}
    errors = np.sqrt(np.nanmean(regressor.errors_[copies.changes == 0] ** 2, axis=0))
    return replace(fitted, space=space, settings=fitted.settings | reduced), errors


def _fallback_for_numbers(
    copies: Views, y: np.ndarray, groups: np.ndarray, features: FeatureSet, targets: Sequence[str]
) -> tuple[FittedRidge, list[int], float]:
    """Return a regression of the copies in the conditions that leave the target alone, those conditions, and its loss.

    Blur changes a measure of focus, and so its copies teach what is false. That shows in the loss, which says how many
    times larger the error on clean samples gets by learning from the copies.
    """

    def fitted_on(conditions: Sequence[int]) -> tuple[FittedRidge, np.ndarray]:
        which = np.isin(copies.changes, [0, *conditions])
        fitted, errors = _regression(copies.take(which), y[which], groups[which], features, targets)
        return fitted, np.hypot(errors, _NEGLIGIBLE * y.std(axis=0))

    least = fitted_on([])[1]
    harmless = list(range(1, len(CONDITIONS)))
    fallback, errors = fitted_on(harmless)
    if (errors > _HARMFUL * least).any():
        harmless = [k for k in harmless if (fitted_on([k])[1] <= _HARMFUL * least).all()]
        fallback, errors = fitted_on(harmless)
    return fallback, harmless, float(np.max(errors / least))


def _thresholds(
    copies: Views, folds: list[np.ndarray], gate: FittedSVM, others: np.ndarray, features: FeatureSet
) -> Array:
    """Return leads that few clean samples reach if new to the gate: held-out ones, or ``others`` without copies."""

    def of_fold(test: np.ndarray) -> tuple[Array, Array]:
        fold_gate = _svm(copies.X[~test], copies.changes[~test], CONDITIONS, features)
        return _leads_of(fold_gate, copies.X[test & (copies.changes == 0)])

    found = [_leads_of(gate, others)] if len(others) >= _ENOUGH_HELD_OUT else steps(of_fold, folds)
    likeliest, leads = map(np.concatenate, zip(*found, strict=True))
    rare_leads = [np.quantile(leads * (likeliest == k), 0.97) for k in range(len(CONDITIONS))]
    return np.maximum(rare_leads, _LEAST_LEAD)


def _calibrations(
    copies: Views,
    y: np.ndarray,
    folds: list[np.ndarray],
    features: FeatureSet,
    sizes: np.ndarray | None,
) -> tuple[list[Calibration], float]:
    """Return the fallback's calibrations, and the share of held-out clean samples that it gets wrong."""
    classes, truth = np.unique(y, return_inverse=True)

    def of_fold(test: np.ndarray) -> Decisions:
        learnt, codes = np.unique(y[~test], return_inverse=True)
        decisions = Decisions(np.zeros(test.sum(), int), np.zeros((test.sum(), 1)))
        if len(learnt) > 1:
            decisions = _svm(copies.X[~test], codes, learnt, features).decide(copies.X[test])[0]
        return decisions.among(classes, learnt)

    unseen = joined_decisions(list(steps(of_fold, folds)))
    tested = np.concatenate(list(map(np.flatnonzero, folds)))
    truth = truth[tested]
    in_each = [copies.changes[tested] == k for k in range(len(CONDITIONS))]
    mistakes = float((unseen.winners != truth)[in_each[0]].mean())
    return [calibrated(unseen.take(which), truth[which], sizes) for which in in_each], mistakes


class TrainingLabels(NamedTuple):
    """What is to be learnt of the training samples."""

    y: np.ndarray
    """These are (n,) classes, or (n, targets) numbers."""

    targets: Sequence[str]
    class_sizes: Callable[[np.ndarray], np.ndarray | None]
    """Given some samples' classes, this returns their base rates, or None if those do not count."""


def learn_conditions(
    copies: Views,
    known: TrainingRows,
    truth: TrainingLabels,
    learnt: Array,
    features: FeatureSet,
    blank: Blank,
) -> Conditions | None:
    """Learn from the copies of the samples that ``learnt`` marks. Return None if too few have any, or a class none.

    Each copy's change is one of the `CONDITIONS`.
    """
    learnt = learnt & ~stray_blanks(known, blank)
    copies = copies.take(learnt[copies.samples])
    rows = TrainingRows(copies.X, *(values[copies.samples] for values in known[1:]))
    y = truth.y[copies.samples]
    tests = held_out(rows.groups, rows.classes, _ENOUGH_HELD_OUT)
    folds = [test for test in tests if len(np.unique(copies.changes[~test])) == len(CONDITIONS)]
    is_learnable = np.isin(known.classes[learnt], rows.classes).all() and (y != y[:1]).any(axis=0).all()
    if not (folds and is_learnable) or len(np.unique(copies.samples)) < _LEAST_SAMPLES:
        return None

    fallback: FittedSVM | FittedRidge
    calibrations: list[Calibration] = []
    caution = 1.0
    answered = list(range(len(CONDITIONS)))
    if truth.targets:
        fallback, answered, loss = _fallback_for_numbers(copies, y, rows.groups, features, truth.targets)
        if not answered:
            return None
        caution = float(np.interp(loss, (0.9, 1.1, _HARMFUL), (0.5, 1, 2)))
        gate = _svm(copies.X, copies.changes, CONDITIONS, features)
    else:
        classes, codes = np.unique(y, return_inverse=True)
        labellings: list[tuple[np.ndarray, Any]] = [(copies.changes, CONDITIONS), (codes, classes)]
        gate, fallback = steps(lambda labelling: _svm(copies.X, *labelling, features), labellings)
        calibrations, mistakes = _calibrations(copies, y, folds, features, truth.class_sizes(truth.y[learnt]))
        # Where degrading turns one class into another, the fallback is poor, and needs far more evidence.
        caution = min(0.2 + 18 * mistakes, _MOST_CAUTION)
    others = np.setdiff1d(np.flatnonzero(learnt), copies.samples)
    others = others[balanced_sample(known.classes[others], _MOST_OTHERS)]
    thresholds = _thresholds(copies, folds, gate, to_host(known.X[others]), features)
    thresholds[~np.isin(np.arange(len(CONDITIONS)), answered)] = _NEVER
    guard = fit_guard(rows, features, blank, fallback.space, len(np.unique(copies.samples)))
    return Conditions(gate, thresholds, caution, fallback, calibrations, guard)
