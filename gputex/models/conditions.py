"""What a model has learnt from degraded copies of its samples: to tell them, and to answer for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gputex.backends.backend import resident
from gputex.core.answers import Cause, Output
from gputex.core.arrays import Array, array_module, to_host
from gputex.estimators.fitted import PROBABILITIES, FittedRidge
from gputex.estimators.fitted_svm import Calibration, Decisions, FittedSVM, calibrated, joined_decisions
from gputex.estimators.folds import held_out, some_of_each
from gputex.estimators.guard import Guard, TrainingRows, fit_guard, stray_blanks
from gputex.estimators.preferences import classifier_weights, has_histograms, scaling_blocks, space_settings
from gputex.estimators.space import ArrayLoader, Subspace, fit_space
from gputex.estimators.steps import steps
from gputex.features.coverage import Blank
from gputex.features.sets import FeatureSet

from .stored import loader_of, with_prefix

CONDITIONS = ("as trained", "blurred", "noisy", "compressed", "enlarged", "reduced")
CONDITION = Output("condition", "condition", CONDITIONS)
MOST_CAUTION = 4.0
"""With this the fallback never outweighs the model, as suits classes that differ by focus alone."""


def leads_of(gate: FittedSVM, X: Array) -> tuple[Array, Array]:
    """Each row's likeliest condition, and its lead over "as trained"."""
    decisions = gate.decide(X)[0]
    return decisions.winners, decisions.margins[:, 0] * (decisions.winners > 0)


@dataclass(frozen=True)
class Conditions:
    gate: FittedSVM
    """Its classes are the conditions."""

    thresholds: Array
    """For each condition, the lead from which a sample is taken to be in it."""

    caution: float
    """The multiple of that threshold at which the fallback weighs as much as the model."""

    fallback: FittedSVM | FittedRidge
    """It has learnt from the copies in all conditions together."""

    calibrations: Sequence[Calibration]
    """Of a fallback for classes, one for each condition."""

    guard: Guard
    """That of the fallback."""

    def revise(self, X: Array, found: dict[str, Array], causes: Array) -> Array:
        """Each finite row's condition. A model's probabilities or numbers in ``found`` are changed in place.

        They move towards the fallback's as the gate's lead grows. Where the fallback weighs more, its guard gives the
        ``causes``. A GPU answers for all rows, rather than wait to hear which need it.
        """
        xp = array_module(X)
        likeliest, leads = leads_of(self.gate, X)
        evidence = leads / resident(xp, self.thresholds)[likeliest] * (causes != Cause.BLANK.value)
        weights = xp.clip(evidence / (2 * self.caution), 0, 1 - 0.55 * (self.caution / MOST_CAUTION) ** 2)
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
        xp, decisions = array_module(X), self.fallback.decide_at(places)[0]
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
    def restored(cls, of_model: Mapping[str, Any], count: int, load: ArrayLoader) -> Self:
        """``of_model`` is the whole header of a model file."""
        header, classes = of_model["conditions"], of_model["classes"]
        gate = FittedSVM.restored(
            {"estimator": header["gate"], "classes": CONDITIONS}, (count,), loader_of("gate_", load)
        )
        fallback = (FittedSVM if classes else FittedRidge).restored(
            {**of_model, "estimator": header["fallback"]}, (count,), loader_of("fallback_", load)
        )
        calibrations = [
            Calibration.described_in(header["calibrations"][k], len(classes))
            for k in range(len(CONDITIONS) if classes else 0)
        ]
        guard = Guard.restored(header["guard"], count, loader_of("guard_", load), fallback.space)
        if (thresholds := load("thresholds", len(CONDITIONS))).min() <= 0 or not 0 < header[
            "caution"
        ] <= MOST_CAUTION:
            raise ValueError("its thresholds are impossible")
        return cls(gate, thresholds, header["caution"], fallback, calibrations, guard)


# Learning `Conditions` from degraded copies.
#
# One model of all copies together is robust, but worse on clean samples. So an SVM, the gate, tells the conditions
# apart, and that model has a say only as far as a sample seems more degraded than held-out clean ones do.

_ENOUGH_HELD_OUT = 500
_DIRECTIONS = 128
_LEAST_LEAD = 0.3
_LEAST_SAMPLES = 6
_MOST_OTHERS = 2000


class Degraded(NamedTuple):
    """Copies of training samples, with the samples themselves in the condition 0."""

    samples: Array
    """The index of each one's original."""

    conditions: Array
    X: Array

    def of(self, originals: Array) -> "Degraded":
        """Those of the samples that these booleans mark."""
        return Degraded(*(values[originals[self.samples]] for values in self))


def _svm(X: Array, codes: Array, names: Array, features: FeatureSet) -> FittedSVM:
    from gputex.estimators.svm_solvers import Problem, trained_svm

    whiten = 0.5 if has_histograms(features) else 0.2
    settings = {"scaling": "standard", "blocks": scaling_blocks(features), "whiten": whiten}
    space, Z = fit_space(
        X, codes, {**settings, "feature_weights": classifier_weights(features)}, None, _DIRECTIONS
    )
    problem = Problem(Z, codes, np.ones(len(X)), 30.0, 0.5 / X.shape[1])
    return trained_svm("sklearn", problem, space, names, {"whiten": whiten})[0]


def _regression(
    copies: Degraded, y: Array, groups: Array, features: FeatureSet, targets: Sequence[str]
) -> FittedRidge:
    from gputex.estimators.ridge import TextureRegressor

    space, Z = fit_space(
        copies.X, None, {**space_settings(features), "scaling": "standard"}, None, _DIRECTIONS
    )
    fitted = (
        TextureRegressor(scaling="none").fit(Z.astype(np.float64), y, groups=groups).fitted(tuple(targets))
    )
    reduced = {"dimensions": space.dimensions} if isinstance(space, Subspace) else {}
    return replace(fitted, space=space, settings=fitted.settings | reduced)


def _thresholds(
    copies: Degraded, folds: list[Array], gate: FittedSVM, others: Array, features: FeatureSet
) -> Array:
    """Leads that few clean samples reach which the gate has not seen: held-out ones, and ``others`` without copies."""

    def of_fold(test: Array) -> tuple[Array, Array]:
        blind = _svm(copies.X[~test], copies.conditions[~test], CONDITIONS, features)
        return leads_of(blind, copies.X[test & (copies.conditions == 0)])

    found = [leads_of(gate, others)] if len(others) >= _ENOUGH_HELD_OUT else steps(of_fold, folds)
    likeliest, leads = map(np.concatenate, zip(*found, strict=True))
    return np.maximum(
        [np.quantile(leads * (likeliest == k), 0.97) for k in range(len(CONDITIONS))], _LEAST_LEAD
    )


def _calibrations(
    copies: Degraded, y: Array, folds: list[Array], features: FeatureSet, sizes: Array
) -> tuple[list[Calibration], float]:
    """The fallback's, and the share of held-out clean samples that it gets wrong."""
    classes, truth = np.unique(y, return_inverse=True)

    def of_fold(test: Array) -> Decisions:
        learnt, codes = np.unique(y[~test], return_inverse=True)
        decisions = Decisions(np.zeros(test.sum(), int), np.zeros((test.sum(), 1)))
        if len(learnt) > 1:
            decisions = _svm(copies.X[~test], codes, learnt, features).decide(copies.X[test])[0]
        return decisions.among(classes, learnt)

    unseen = joined_decisions(list(steps(of_fold, folds)))
    tested = np.concatenate(list(map(np.flatnonzero, folds)))
    truth, in_each = truth[tested], [copies.conditions[tested] == k for k in range(len(CONDITIONS))]
    mistakes = float((unseen.winners != truth)[in_each[0]].mean())
    return [calibrated(unseen.take(which), truth[which], sizes) for which in in_each], mistakes


class Truth(NamedTuple):
    """What is to be learnt of the training samples."""

    y: Array
    """(n,) classes, or (n, targets) numbers."""

    targets: Sequence[str]
    class_sizes: Callable[[Array], Array | None]
    """The base rates of some samples' classes."""


def learn_conditions(
    copies: Degraded, known: TrainingRows, truth: Truth, learnt: Array, features: FeatureSet, blank: Blank
) -> Conditions | None:
    """From the originals that ``learnt`` marks. None if too few have copies, or if some class has none."""
    learnt = learnt & ~stray_blanks(known, blank)
    copies = copies.of(learnt)
    originals = TrainingRows(copies.X, *(values[copies.samples] for values in known[1:]))
    y, kinds = truth.y[copies.samples], originals.classes
    folds = [
        test
        for test in held_out(originals.groups, kinds, _ENOUGH_HELD_OUT)
        if len(np.unique(copies.conditions[~test])) == len(CONDITIONS)
    ]
    has_all = np.isin(known.classes[learnt], kinds).all() and (y != y[:1]).any(axis=0).all()
    if not (folds and has_all) or len(np.unique(copies.samples)) < _LEAST_SAMPLES:
        return None

    fallback: FittedSVM | FittedRidge
    calibrations: list[Calibration] = []
    caution = 1.0
    if truth.targets:
        gate = _svm(copies.X, copies.conditions, CONDITIONS, features)
        fallback = _regression(copies, y, originals.groups, features, truth.targets)
    else:
        tasks = [(CONDITIONS, copies.conditions), np.unique(y, return_inverse=True)]
        gate, fallback = steps(lambda task: _svm(copies.X, task[1], task[0], features), tasks)
        calibrations, mistakes = _calibrations(copies, y, folds, features, truth.class_sizes(truth.y[learnt]))
        # Where degrading turns one class into another, the fallback is poor, and needs far more evidence.
        caution = min(0.2 + 18 * mistakes, MOST_CAUTION)
    others = np.setdiff1d(np.flatnonzero(learnt), copies.samples)
    others = others[some_of_each(known.classes[others], _MOST_OTHERS)]
    thresholds = _thresholds(copies, folds, gate, to_host(known.X[others]), features)
    return Conditions(
        gate,
        thresholds,
        caution,
        fallback,
        calibrations,
        fit_guard(originals, features, blank, fallback.space),
    )
