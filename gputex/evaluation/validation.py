"""Classifying samples with SVMs that have not seen them.

``variants`` is always (v, n, ...): the features of the same n samples under v conditions. Models are
trained on the first and tested on all.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gputex.core.arrays import Array, to_host
from gputex.estimators.fitted import PROBABILITIES
from gputex.estimators.fitted_svm import Decisions, calibrated
from gputex.estimators.folds import merged_folds
from gputex.estimators.scaling import is_constant
from gputex.estimators.space import AnySpace, Subspace, fit_space
from gputex.estimators.steps import stage, steps
from gputex.estimators.svm import TextureSVC
from gputex.estimators.svm_solvers import BUNDLE_ROWS


class Classified(NamedTuple):
    classes: Array
    """(v, n)."""

    probabilities: Array
    """(v, n, classes that were learnt)."""

    spaces: Sequence[AnySpace | None] = ()
    """That of each fold's model, or of the only one, for a guard to share."""


def classify(fitted: TextureSVC, variants: Array) -> Classified:
    """With an SVM that gives probabilities."""
    model = fitted.fitted()
    found = [model.predict(X) for X in variants]
    classes = np.array([fitted.classes_[to_host(columns["prediction"])] for columns in found])
    return Classified(
        classes, np.array([to_host(columns[PROBABILITIES]) for columns in found]), [model.space]
    )


def classified_out_of_fold(
    variants: Sequence[Decisions], y: Array, folds: Array, sizes_of: Callable[[Array], Array] | None
) -> Classified:
    """Each sample's likeliest class, as the other folds calibrate it. ``sizes_of`` gives the base rates of some."""
    classes, truth = np.unique(y, return_inverse=True)
    probabilities = np.empty((len(variants), len(y), len(classes)))
    for held_out in merged_folds(folds):
        sizes = np.zeros(len(classes))
        if sizes_of and not held_out.all():
            sizes[np.unique(truth[~held_out])] = sizes_of(y[~held_out])
        calibration = calibrated(variants[0].take(~held_out), truth[~held_out], sizes)
        probabilities[:, held_out] = [
            decisions.take(held_out).probabilities(calibration) for decisions in variants
        ]
    return Classified(classes[probabilities.argmax(axis=2)], probabilities)


def predict_folds(
    svm: TextureSVC,
    variants: Array,
    y: Array,
    folds: Array,
    tuned: Callable[[Array], TextureSVC] | None = None,
) -> Classified:
    """Each sample by a classifier that was fitted, scaling included, on the other folds.

    ``tuned`` gives the classifier to use, from the booleans that mark its training samples.
    """
    classes, numbers = np.unique(y), np.unique(folds).tolist()
    decisions = [Decisions(np.empty(len(y), int), np.empty((len(y), len(classes)))) for _ in variants]
    spaces: list[AnySpace | None] = [None] * len(numbers)

    def predict_fold(fold: int) -> None:
        test = folds == fold
        if len(learnt := np.unique(y[~test])) == 1:
            found = [Decisions(np.zeros(test.sum(), int), np.zeros((test.sum(), 1)))] * len(variants)
        else:
            chosen = clone(tuned(~test) if tuned else svm).set_params(probability=False)
            fitted = chosen.fit(variants[0][~test], y[~test]).fitted()
            found = [fitted.decide(X[test])[0] for X in variants]
            spaces[numbers.index(fold)] = fitted.space if isinstance(fitted.space, Subspace) else None
        for (winners, duels), of_fold in zip(decisions, found, strict=True):
            winners[test], duels[test] = of_fold.among(classes, learnt)

    if len(y) <= 2 * BUNDLE_ROWS and not tuned:
        list(steps(predict_fold, numbers))
    else:  # one fit has work for every thread
        for count, fold in enumerate(numbers, 1):
            with stage(f"fold {count} of {len(numbers)}"):
                predict_fold(fold)
    return classified_out_of_fold(decisions, y, folds, svm.class_sizes)._replace(spaces=spaces)


def tune(svm: TextureSVC, X: Array, y: Array, folds: Array) -> tuple[dict[str, float], float]:
    """The C and gamma, on a grid round the model's own, that are right most often; and their accuracy.

    Among equals, those nearest the model's own win.
    """
    gamma = svm.problem(X, y)[1].gamma if svm.gamma == "scale" else svm.plain_gamma(X, y)
    moves = sorted(product(range(-2, 2), range(-3, 2)), key=lambda move: abs(move[0]) + abs(move[1]))
    grid = [{"C": svm.C * 10.0**c, "gamma": gamma * 4.0**g} for c, g in moves]
    bare = TextureSVC(scaling="none", solver=svm.solver)

    def count_right(test: Array) -> Array:
        """The fold's space is fitted once for all the grid."""
        if len(np.unique(y[~test])) < 2:
            return np.zeros(len(grid), int)
        space, Z = fit_space(X[~test], y[~test], svm.get_params())
        tested, weights = space.place(X[test]), svm.class_weights(y[~test], np.ones(len(Z)))

        def at(point: dict[str, float]) -> int:
            return int(
                (
                    to_host(clone(bare).set_params(**point).fit(Z, y[~test], weights).predict(tested))
                    == y[test]
                ).sum()
            )

        return np.array(list(steps(at, grid, 1 if len(Z) > 2 * BUNDLE_ROWS else len(grid))))

    right = np.sum([count_right(folds == fold) for fold in np.unique(folds)], axis=0)
    return grid[int(right.argmax())], float(right.max() / len(y))


class Regressed(NamedTuple):
    values: Array
    """(v, n, targets), for the features of the same samples under v conditions."""

    intervals: Array | None
    """(2, n, targets) under the first, if the estimator gives any."""


def _gives_intervals(estimator: Any) -> bool:
    return hasattr(estimator, "predict_interval")


def regress(fitted: Any, variants: Array) -> Regressed:
    intervals = np.array(fitted.predict_interval(variants[0])) if _gives_intervals(fitted) else None
    return Regressed(np.array([fitted.predict(X) for X in variants]), intervals)


def regress_folds(estimator: Any, variants: Array, y: Array, folds: Array, groups: Array) -> Regressed:
    """Each sample by an estimator that was fitted, its own choices included, on the other folds."""

    def regress_fold(fold: int) -> Regressed:
        test = folds == fold
        if is_constant(y[~test]).all():
            return Regressed(y[~test][0], y[~test][0])
        return regress(
            clone(estimator).fit(variants[0][~test], y[~test], groups=groups[~test]), variants[:, test]
        )

    values, intervals = np.empty((len(variants), *y.shape)), np.empty((2, *y.shape))
    numbers = np.unique(folds).tolist()
    for fold, found in zip(numbers, steps(regress_fold, numbers, most_at_once=1), strict=True):
        values[:, folds == fold], intervals[:, folds == fold] = found
    return Regressed(values, intervals if _gives_intervals(estimator) else None)
