"""Learning `Conditions` from degraded copies.

One model of all copies together is robust, but worse on clean samples. So an SVM, the gate, tells the conditions
apart, and that model has a say only as far as a sample seems more degraded than held-out clean ones do.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, to_host
from gputex.features.blank import Blank
from gputex.features.sets import FeatureSet

from .conditions import CONDITIONS, MOST_CAUTION, Conditions, leads_of
from .folds import held_out, some_of_each
from .guard import Known, fit_guard, stray_blanks
from .preferences import classifier_weights, has_histograms, scaling_blocks, space_settings
from .ridge.fitted import FittedRidge
from .space import fit_space
from .steps import steps
from .subspace import Subspace
from .svm.confidence import Calibration, Verdicts, calibrated, joined_verdicts
from .svm.fitted import FittedSVM
from .svm.problem import Problem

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
    from .svm.solvers import trained_svm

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
    from .ridge.estimator import TextureRegressor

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

    def of_fold(test: Array) -> Verdicts:
        learnt, codes = np.unique(y[~test], return_inverse=True)
        verdicts = Verdicts(np.zeros(test.sum(), int), np.zeros((test.sum(), 1)))
        if len(learnt) > 1:
            verdicts = _svm(copies.X[~test], codes, learnt, features).decide(copies.X[test])[0]
        return verdicts.among(classes, learnt)

    unseen = joined_verdicts(list(steps(of_fold, folds)))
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
    copies: Degraded, known: Known, truth: Truth, learnt: Array, features: FeatureSet, blank: Blank
) -> Conditions | None:
    """From the originals that ``learnt`` marks. None if too few have copies, or if some class has none."""
    learnt = learnt & ~stray_blanks(known, blank)
    copies = copies.of(learnt)
    originals = Known(copies.X, *(values[copies.samples] for values in known[1:]))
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
