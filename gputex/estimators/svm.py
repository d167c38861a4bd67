"""The one-against-one RBF support vector machine."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from gputex.core.arrays import Array, array_module, to_host

from .base import Classifier, checked_rows, checked_samples, checked_weights, where_the_samples_are
from .fitted import PROBABILITIES
from .fitted_svm import Calibration, FittedSVM, calibrated, joined_decisions
from .folds import Views, balanced_sample, held_out
from .scaling import moments
from .settings import check_svm_settings
from .space import FEW_DIRECTIONS, MANY_SAMPLES, AnySpace, fit_space, is_worth_reducing
from .steps import stage
from .svm_solvers import Problem, trained_svm

_WEIGHT_OF_VIEWS = 0.25
"""All views together weigh this share of what the samples do, but none more than its own sample."""

_ENOUGH_HELD_OUT = 1500
_ENOUGH_TO_CALIBRATE_ON = 10_000
"""Beyond this many samples, the models that are only for calibration learn from that many, or from a third."""


class TextureSVC(Classifier, BaseEstimator):
    """An RBF SVM with its own feature scaling, whose fitted state is a few plain arrays.

    Parameters
    ----------
    C : float
        The penalty for a sample on the wrong side of its margin.
    gamma : float, "auto", "wide" or "scale"
        Of the RBF kernel. "auto" is 1 / features, "wide" half of that, and "scale" "auto" divided by the variance
        of the scaled values.
    scaling : {"standard", "minmax", "none"}
        Constant columns get the scale 1.
    blocks : (features,) integers, optional
        Columns that share a number share a scale, their pooled deviation, as the bins of a histogram should.
    solver : {"auto", "sklearn", "cuml"}
        "auto" takes cuML when it and a GPU are there, and the fit is long enough to repay the 9 s of its import.
    class_weight : dict or "balanced", optional
        Multiplies C for each class.
    feature_weights : (features,) floats, optional
        Multiplies each column after scaling.
    whiten : float from 0 to 1
        How far the directions are shrunk in which the classes vary within themselves. 0.2 suits ordinal features.
    probability : bool
        Offer `predict_proba`. It is calibrated on samples that are held out by group, which takes up to five more fits.

    Notes
    -----
    Every pair of classes votes, and a tie goes to the first class. Given a CuPy array, the prediction
    runs on its GPU.

    References
    ----------
    .. [1] C. Cortes and V. Vapnik (1995), "Support-vector networks", Machine Learning 20(3), 273–297.
       :DOI:`10.1007/BF00994018`

    Examples
    --------
    >>> TextureSVC().fit([[0, 1], [1, 1], [8, 0], [9, 0]], ["a", "a", "b", "b"]).predict([[7, 0]]).tolist()
    ['b']
    """

    _directions: int | None = None

    def __init__(
        self,
        C: float = 100,
        gamma: float | str = "auto",
        scaling: str = "standard",
        blocks: Any = None,
        solver: str = "auto",
        class_weight: Any = None,
        feature_weights: Any = None,
        whiten: float = 0.0,
        probability: bool = False,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.scaling = scaling
        self.blocks = blocks
        self.solver = solver
        self.class_weight = class_weight
        self.feature_weights = feature_weights
        self.whiten = whiten
        self.probability = probability

    @where_the_samples_are
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, views: Views | None = None
    ) -> Self:
        """Train on all samples.

        Parameters
        ----------
        X : (n, features) array
        y : (n,) classes
        sample_weight : (n,) floats, optional
            A weight of 2 counts a sample twice, in the scaling too.
        groups : (n,) array, optional
            Samples that are held out together for the calibration, such as the tiles of one image.
        views : Views, optional
            What `ImageClassifier` adds: the features of changed copies, which are held out with their samples.
        """
        check_svm_settings(self.get_params())
        X, y = checked_samples(self, X, y)
        check_classification_targets(np.tile(y, 2))  # or it warns of one sample for each class
        groups = np.arange(len(y)) if groups is None else to_host(groups)
        check_consistent_length(y, groups)
        weights = None if sample_weight is None else checked_weights(sample_weight, y)
        if weights is not None and not weights.all():
            views = views and views.among(np.flatnonzero(weights))
            X, y, groups, weights = (values[weights > 0] for values in (X, y, groups, weights))
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError(f"a classifier needs two classes or more, but there is only one class: {y[0]}")
        weighted = set(self.class_weight) if isinstance(self.class_weight, Mapping) else set()
        if set(self.classes_.tolist()) - weighted and (unknown := weighted - set(self.classes_.tolist())):
            raise ValueError(f"class_weight names {unknown.pop()!r}, which is none of the classes")
        calibration = self._calibration(X, y, weights, groups, views).settings() if self.probability else {}
        self._fitted, self.solver_ = self._trained(X, y, weights, views)
        self._fitted.settings |= calibration
        self.offset_ = self._fitted.space.offset
        self.scale_ = self._fitted.space.scale
        self.gamma_ = self._fitted.settings["gamma"]
        self.support_vectors_ = self._fitted.support_vectors
        self.n_support_ = self._fitted.n_support
        self.dual_coef_ = self._fitted.dual_coef
        self.intercept_ = self._fitted.intercept
        return self

    def in_few_directions(self) -> Self:
        """Have it learn in a small subspace however few its samples are, for a model that must answer very often."""
        self._directions = FEW_DIRECTIONS
        return self

    def problem(
        self, X: Array, y: np.ndarray, sample_weight: np.ndarray | None = None, views: Views | None = None
    ) -> tuple[AnySpace, Problem]:
        """Fit a space to these samples, and return it with the problem that a solver gets.

        Views shape the space as the samples do, but cost less on the wrong side of a margin.
        """
        codes = np.unique(y, return_inverse=True)[1]
        weights = self.class_weights(y, np.ones(len(y)) if sample_weight is None else sample_weight)
        gamma = self.plain_gamma(X, y)
        directions = self._directions
        if views and len(views.X):
            xp = array_module(X)
            X = xp.concatenate([X, xp.asarray(views.X, X.dtype)])
            owners = np.r_[np.arange(len(y)), views.samples]
            codes = codes[owners]
            weights = np.r_[
                weights, min(_WEIGHT_OF_VIEWS * len(y) / len(views.X), 1) * weights[views.samples]
            ]
            sample_weight = None if sample_weight is None else sample_weight[owners]
            directions = FEW_DIRECTIONS if len(y) <= MANY_SAMPLES else None
        space, Z = fit_space(X, codes, self.get_params(), sample_weight, directions)
        if self.gamma == "scale":
            means, variances = moments(Z, sample_weight)
            gamma /= float(variances.sum() / X.shape[1] + means.var()) or 1
        return space, Problem(Z, codes, weights, float(self.C), gamma)

    def plain_gamma(self, X: Array, y: np.ndarray) -> float:
        """Return gamma, before "scale" divides it. A subspace does not spread new samples, so it is never "wide"."""
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        is_reduced = self.whiten and is_worth_reducing(X, len(np.unique(y)))
        return float((0.5 if self.gamma == "wide" and not is_reduced else 1) / X.shape[1])

    def class_weights(self, y: np.ndarray, weights: np.ndarray) -> Array:
        """Return the samples' weights, multiplied by those of their classes."""
        classes, codes = np.unique(y, return_inverse=True)
        if self.class_weight == "balanced":
            return weights * (weights.sum() / (len(classes) * np.bincount(codes, weights)))[codes]
        of_classes = np.array([(self.class_weight or {}).get(name, 1.0) for name in classes.tolist()])
        return weights * of_classes[codes]

    def _trained(
        self, X: Array, y: np.ndarray, sample_weight: np.ndarray | None, views: Views | None
    ) -> tuple[FittedSVM, str]:
        space, problem = self.problem(X, y, sample_weight, views)
        names = ("C", "scaling", "blocks", "feature_weights", "whiten")
        settings = {name: getattr(self, name) for name in names}
        return trained_svm(self.solver, problem, space, np.unique(y), settings)

    def class_sizes(self, y: np.ndarray, weights: np.ndarray | None = None) -> Array:
        """Return the classes' sizes as they count for the base rates: with the weights of samples and of classes."""
        weighted = self.class_weights(y, np.ones(len(y)) if weights is None else weights)
        return np.bincount(np.unique(y, return_inverse=True)[1], weighted / weighted.mean()).round(6)

    def _calibration(
        self, X: Array, y: np.ndarray, weights: np.ndarray | None, groups: np.ndarray, views: Views | None
    ) -> Calibration:
        found = []
        truths = []
        folds = held_out(groups, y, _ENOUGH_HELD_OUT)
        for number, test in enumerate(folds, 1):
            rest = np.flatnonzero(~test)
            rest = rest[balanced_sample(y[rest], max(_ENOUGH_TO_CALIBRATE_ON, len(y) // 3))]
            test = np.flatnonzero(test)[:: test.sum() // (2 * _ENOUGH_HELD_OUT) + 1]
            if len(learnt := np.unique(y[rest])) > 1:
                of_rest = None if weights is None else weights[rest], views and views.among(rest)
                with stage(f"calibrating, {number} of {len(folds)}"):
                    fitted, _ = self._trained(X[rest], y[rest], *of_rest)
                found.append(fitted.decide(X[test])[0].among(self.classes_, learnt))
                truths.append(np.searchsorted(self.classes_, y[test]))
        if not found:
            return Calibration.untested(len(self.classes_))
        return calibrated(joined_decisions(found), np.concatenate(truths), self.class_sizes(y, weights))

    def fitted(self) -> FittedSVM:
        """Return the fitted state, as a model file holds it."""
        check_is_fitted(self, "support_vectors_")
        return self._fitted

    @where_the_samples_are
    def examine(self, X: Any) -> tuple[Array, Array]:
        """Return each row's (n, classes) scores, and its largest kernel value. Below 0.001 its class is a guess."""
        return self.fitted().examine(checked_rows(self, X, (self.n_features_in_,)))

    @where_the_samples_are
    def decision_function(self, X: Any) -> Array:
        """Return (n, classes) scores, largest for the predicted class: its votes, ± less than ⅓ for its margins.

        With ``probability=True`` and classes of different sizes, they are the probabilities' logarithms.

        For two classes there is one score, which is positive for the second class.
        """
        if "log_odds" in self.fitted().settings:
            found = self.fitted().predict(checked_rows(self, X, (self.n_features_in_,)))[PROBABILITIES]
            scores = array_module(found).log(found + 1e-300)
        else:
            scores = self.examine(X)[0]
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @where_the_samples_are
    def predict(self, X: Any) -> Array:
        """Return the classes. For a CuPy array they are a CuPy array too, unless they are text."""
        winners = self.fitted().predict(checked_rows(self, X, (self.n_features_in_,)))["prediction"]
        if self.classes_.dtype.kind in "biuf":
            return array_module(winners).asarray(self.classes_)[winners]
        return self.classes_[to_host(winners)]

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    @where_the_samples_are
    def predict_proba(self, X: Any) -> Array:
        """Return (n, classes) probabilities, of which the largest is the predicted class's."""
        fitted = self.fitted()
        if not fitted.certainty:
            raise NotFittedError("fit again, with probability=True")
        return fitted.predict(checked_rows(self, X, (self.n_features_in_,)))[PROBABILITIES]
