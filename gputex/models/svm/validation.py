"""Classifying samples with SVMs that have not seen them.

``variants`` is always (v, n, ...): the features of the same n samples under v conditions. Models are
trained on the first and tested on all.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from gputex.core.arrays import Array, to_host
from gputex.models.fitted import CONFIDENCE
from gputex.models.folds import merged_folds
from gputex.models.space import AnySpace, fit_space
from gputex.models.steps import stage, steps
from gputex.models.subspace import Subspace

from .confidence import Verdicts, fit_temperature
from .estimator import TextureSVC
from .with_libsvm import BUNDLE_ROWS


class Classified(NamedTuple):
    classes: Array
    """(v, n)."""

    confidence: Array
    """(n,), under the first condition."""

    spaces: Sequence[AnySpace | None] = ()
    """That of each fold's model, or of the only one, for a guard to share."""


def classify(fitted: TextureSVC, variants: Array) -> Classified:
    """With an SVM that gives probabilities."""
    model = fitted.fitted()
    found = [model.predict(X) for X in variants]
    classes = np.array([fitted.classes_[to_host(columns["prediction"])] for columns in found])
    return Classified(classes, to_host(found[0][CONFIDENCE.column]), [model.space])


def confidence_out_of_fold(verdicts: Verdicts, truth: Array, folds: Array) -> Array:
    """Each sample's, at the temperature that other folds give."""
    confidence = np.empty(len(truth))
    for held_out in merged_folds(folds):
        confidence[held_out] = verdicts.take(held_out).confidence(
            fit_temperature(verdicts.take(~held_out), truth[~held_out])
        )
    return confidence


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
    (classes, truth), numbers = np.unique(y, return_inverse=True), np.unique(folds).tolist()
    predicted = np.empty(variants.shape[:2], y.dtype)
    verdicts = Verdicts(np.empty(len(y), int), np.empty((len(y), len(classes))))

    spaces: list[AnySpace | None] = [None] * len(numbers)

    def predict_fold(fold: int) -> None:
        test = folds == fold
        if len(learnt := np.unique(y[~test])) == 1:
            found = [Verdicts(np.zeros(test.sum(), int), np.zeros((test.sum(), 1)))] * len(variants)
        else:
            chosen = clone(tuned(~test) if tuned else svm).set_params(probability=False)
            fitted = chosen.fit(variants[0][~test], y[~test]).fitted()
            found = [fitted.decide(X[test])[0] for X in variants]
            spaces[numbers.index(fold)] = fitted.space if isinstance(fitted.space, Subspace) else None
        predicted[:, test] = [learnt[to_host(verdict.winners)] for verdict in found]
        verdicts.winners[test], verdicts.duels[test] = found[0].among(classes, learnt)

    if len(y) <= 2 * BUNDLE_ROWS and not tuned:
        list(steps(predict_fold, numbers))
    else:  # one fit has work for every thread
        for count, fold in enumerate(numbers, 1):
            with stage(f"fold {count} of {len(numbers)}"):
                predict_fold(fold)
    return Classified(predicted, confidence_out_of_fold(verdicts, truth, folds), spaces)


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
