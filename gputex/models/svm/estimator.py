"""The one-against-one RBF support vector machine."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gputex.core.arrays import Array, array_module, to_host
from gputex.models.scaling import fit_scaling

from .fitted import FittedSVM
from .settings import check_svm_settings
from .solvers import solve


class Problem(NamedTuple):
    """Training data, ready for a solver."""

    X: Array
    y: Array
    class_weights: Array


class TextureSVC(ClassifierMixin, BaseEstimator):
    """An RBF SVM with its own feature scaling, whose fitted state is a few plain arrays.

    Parameters
    ----------
    C : float
        The penalty for a sample on the wrong side of its margin.
    gamma : float or "auto"
        Of the RBF kernel. "auto" is 1 / features.
    scaling : {"standard", "minmax", "none"}
        Constant columns get the scale 1.
    blocks : (features,) integers, optional
        Columns that share a number share a scale, their pooled deviation, as the bins of a histogram should.
    solver : {"auto", "sklearn", "cuml"}
        "auto" takes cuML when it and a GPU are there and class pairs average 4,000 rows or more.
    class_weight : dict or "balanced", optional
        Multiplies C for each class.
    feature_weights : (features,) floats, optional
        Multiplies each column after scaling.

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

    def __init__(
        self,
        C: float = 100,
        gamma: float | str = "auto",
        scaling: str = "standard",
        blocks: Any = None,
        solver: str = "auto",
        class_weight: Any = None,
        feature_weights: Any = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.scaling = scaling
        self.blocks = blocks
        self.solver = solver
        self.class_weight = class_weight
        self.feature_weights = feature_weights

    def prepare(self, X: Any, y: Any) -> Problem:
        """The first half of `fit`: check everything, and fix the classes, the scaling and gamma."""
        check_svm_settings(self.get_params())
        X, y = validate_data(self, to_host(X), to_host(y), dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"a classifier needs two classes or more, but there is only one class: {y[0]}")
        self.gamma_ = 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        self.offset_, self.scale_ = fit_scaling(X, self.scaling, self.blocks, self.feature_weights)
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        if not (weights > 0).all():
            raise ValueError("class weights must be positive")
        return Problem((X - self.offset_) / self.scale_, codes, weights)

    def fit(self, X: Any, y: Any) -> Self:
        X, codes, weights = self.prepare(X, y)
        solution, self.solver_ = solve(self.solver, X, codes, float(self.C), self.gamma_, weights)
        self.support_vectors_ = X[solution.support]
        self.n_support_ = np.bincount(codes[solution.support], minlength=len(weights))
        self.dual_coef_, self.intercept_ = solution.coefficients, solution.intercepts
        return self

    def fitted(self) -> FittedSVM:
        """The fitted state, as a model file holds it."""
        check_is_fitted(self, "support_vectors_")
        settings = {name: getattr(self, name) for name in ("C", "scaling", "blocks", "feature_weights")}
        arrays = (
            self.offset_,
            self.scale_,
            self.support_vectors_,
            self.n_support_,
            self.dual_coef_,
            self.intercept_,
        )
        return FittedSVM({**settings, "gamma": self.gamma_}, *arrays, classes=tuple(map(str, self.classes_)))

    def examine(self, X: Any) -> tuple[Array, Array]:
        """Each row's (n, classes) scores, and its largest kernel value. Below 0.001 its class is a guess."""
        fitted, xp = self.fitted(), array_module(X)
        if xp is np:
            X = validate_data(self, X, dtype=np.float64, reset=False)
        elif X.ndim != 2 or X.shape[1] != self.n_features_in_ or not bool(xp.isfinite(X).all()):
            raise ValueError(f"X must be finite and have the shape (n, {self.n_features_in_})")
        return fitted.examine(X)

    def decision_function(self, X: Any) -> Array:
        """(n, classes) scores whose largest is the predicted class's: its votes, ± less than ⅓ for its margins.

        For two classes there is one score, which is positive for the second class.
        """
        scores = self.examine(X)[0]
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """The classes. For a CuPy array they are a CuPy array too, unless they are text."""
        winners = self.examine(X)[0].argmax(axis=1)
        if self.classes_.dtype.kind in "biuf":
            return array_module(winners).asarray(self.classes_)[winners]
        return self.classes_[to_host(winners)]
