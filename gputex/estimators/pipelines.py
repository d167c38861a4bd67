"""Estimators that are set up for given features, the search for an SVM's settings, and pipelines for scikit-learn."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from gputex.core.arrays import Array, to_host
from gputex.features.requests import OwnTransformer, channel_axis_of, ndim_of
from gputex.features.sets import FeatureSet
from gputex.features.transformers import as_transformer

from .preferences import classifier_weights, has_histograms, is_one_spectrum, space_settings, whitening_for
from .ridge import TextureRegressor
from .scaling import ForEachChannel
from .space import fit_space
from .steps import steps
from .svm import TextureSVC
from .svm_solvers import BUNDLE_ROWS

if TYPE_CHECKING:
    from .npls import NPLS

_WHITEN = 0.2
_WHITEN_CHANNELS = 0.5
"""Channels repeat much of each other, which stronger whitening takes out."""


def _space_settings(
    features: FeatureSet | None, for_each_channel: bool = False, for_classes: bool = False
) -> dict[str, Any]:
    """Return the default ``blocks`` and ``feature_weights``. None stands for features of other libraries."""
    settings = space_settings(features) if features else {"blocks": None, "feature_weights": None}
    if features and for_classes:
        settings["feature_weights"] = classifier_weights(features)
    return {
        name: ForEachChannel(value.tolist()) if for_each_channel and value is not None else value
        for name, value in settings.items()
    }


def _svm_settings(
    features: FeatureSet | None, whiten: object, for_each_channel: bool = False
) -> dict[str, Any]:
    """Return an SVM's defaults for these features. ``whiten`` is the share that will be used, if that is known."""
    space = _space_settings(features, for_each_channel, for_classes=True)
    if features is None or not has_histograms(features):
        return {**space, "whiten": 0.0, "gamma": "auto"}
    # Whitening spreads new samples further than the training samples, so the kernel is made wider.
    usual = _WHITEN_CHANNELS if features.channels or for_each_channel else _WHITEN
    return {**space, "whiten": whitening_for(features, usual), "gamma": "auto" if whiten == 0 else "wide"}


def classifier_for(features: FeatureSet, for_each_channel: bool = False, /, **settings: Any) -> TextureSVC:
    return TextureSVC(**{**_svm_settings(features, settings.get("whiten"), for_each_channel), **settings})


def regressor_for(
    features: FeatureSet, for_each_channel: bool = False, /, **settings: Any
) -> TextureRegressor:
    return TextureRegressor(**{**_space_settings(features, for_each_channel), **settings})


def npls_for(features: FeatureSet, **settings: Any) -> "NPLS":
    """Return N-PLS that scales all features but a lone AMT spectrum, whose entries are comparable as they are."""
    from .npls import NPLS

    return NPLS(**{"scale": not is_one_spectrum(features), **_space_settings(features), **settings})


class TexturePipeline(Pipeline):
    """When `set_params` changes the features, the estimator's defaults follow, except those that are ``fixed``."""

    def __init__(
        self,
        steps: Any,
        *,
        transform_input: Any = None,
        memory: Any = None,
        verbose: bool = False,
        fixed: Sequence[str] = (),
    ) -> None:
        super().__init__(steps, transform_input=transform_input, memory=memory, verbose=verbose)
        self.fixed = fixed

    def set_params(self, **params: Any) -> Self:
        old_defaults = self._defaults()
        old = self.steps[-1][1]
        if isinstance(params.get("features"), str | list | tuple) and params["features"] != "passthrough":
            first = self.steps[0][1]
            params["features"] = as_transformer(params["features"], channel_axis_of(first), ndim_of(first))
        super().set_params(**params)
        name, estimator = self.steps[-1]
        for setting in self._defaults():  # one default may depend on those before it
            chosen = setting in self.fixed or f"{name}__{setting}" in params
            current = getattr(estimator, setting)
            # A new estimator follows in what it leaves open, and the old one in what was the old features' default.
            is_open = np.array_equal(current, old_defaults[setting]) if estimator is old else current is None
            if is_open and not chosen:
                setattr(estimator, setting, self._defaults()[setting])
        return self

    @available_if(lambda self: hasattr(self[-1], "predict_interval"))  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any) -> Any:
        return self[-1].predict_interval(self[:-1].transform(X))

    def _defaults(self) -> dict[str, Any]:
        first, estimator = self.steps[0][1], self.steps[-1][1]
        features = None
        has_channels = False
        if isinstance(first, OwnTransformer) and len(self.steps) == 2:
            with suppress(ValueError):  # a wrong setting is for `fit` to refuse, and leaves both as they are
                features, has_channels = first.feature_set(), channel_axis_of(first) is not None
        if isinstance(estimator, TextureSVC):
            return _svm_settings(features, estimator.whiten, has_channels)
        return _space_settings(features, has_channels) if isinstance(estimator, TextureRegressor) else {}


def make_classifier(
    features: Any, *, channel_axis: int | None = None, ndim: int = 2, **settings: Any
) -> Pipeline:
    """A scikit-learn pipeline of features and an SVM, as a part for pipelines of your own.

    It has no guard and learns from no degraded copies. The model that the commands use is `ImageClassifier`.

    Parameters
    ----------
    features : transformer, name, or a list of them
        Several are concatenated, with equal weight for each. Any set with ordinal features is whitened.
    channel_axis : int, optional
        For the transformer, if the images have channels.
    ndim : int
        For the transformer: 3 if the samples are volumes.
    **settings
        For `TextureSVC`, such as ``probability=True`` for ``predict_proba``.

    Returns
    -------
    sklearn.pipeline.Pipeline
        With the steps "features" and "svm". A grid search may change or swap the first; the second follows.

    Examples
    --------
    >>> make_classifier("ranklet", C=10)["svm"].C
    10
    """
    transformer = as_transformer(features, channel_axis, ndim)
    svm = classifier_for(transformer.feature_set(), channel_axis_of(transformer) is not None, **settings)
    return TexturePipeline([("features", transformer), ("svm", svm)], fixed=tuple(settings))


def make_regressor(
    features: Any, *, channel_axis: int | None = None, ndim: int = 2, **settings: Any
) -> Pipeline:
    """A scikit-learn pipeline of features and kernel regression, as a part for pipelines of your own.

    It has no guard and learns from no degraded copies. The model that the commands use is `ImageRegressor`.

    Parameters
    ----------
    features : transformer, name, or a list of them
        Several are concatenated, with equal weight for each.
    channel_axis : int, optional
        For the transformer, if the images have channels.
    ndim : int
        For the transformer: 3 if the samples are volumes.
    **settings
        For `TextureRegressor`.

    Returns
    -------
    sklearn.pipeline.Pipeline
        With the steps "features" and "regressor". A grid search may change or swap the first; the second follows.
        It also has ``predict_interval``.

    Examples
    --------
    >>> make_regressor("glcm", log=False)["regressor"].log
    False
    """
    transformer = as_transformer(features, channel_axis, ndim)
    regressor = regressor_for(transformer.feature_set(), channel_axis_of(transformer) is not None, **settings)
    return TexturePipeline([("features", transformer), ("regressor", regressor)], fixed=tuple(settings))


def tune(svm: TextureSVC, X: Array, y: np.ndarray, folds: np.ndarray) -> tuple[dict[str, float], float]:
    """Return the C and gamma, on a grid round the model's own, that are right most often; and their accuracy.

    Among equals, those nearest the model's own win.
    """
    gamma = svm.problem(X, y)[1].gamma if svm.gamma == "scale" else svm.plain_gamma(X, y)
    moves = sorted(product(range(-2, 2), range(-3, 2)), key=lambda move: abs(move[0]) + abs(move[1]))
    grid = [{"C": svm.C * 10.0**c, "gamma": gamma * 4.0**g} for c, g in moves]
    bare = TextureSVC(scaling="none", solver=svm.solver)

    def count_right(test: np.ndarray) -> np.ndarray:
        """Count a fold's right answers at each point of the grid. Its space is fitted once for all of them."""
        if len(np.unique(y[~test])) < 2:
            return np.zeros(len(grid), int)
        space, Z = fit_space(X[~test], y[~test], svm.get_params())
        tested = space.place(X[test])
        weights = svm.class_weights(y[~test], np.ones(len(Z)))

        def right_at(point: dict[str, float]) -> int:
            predicted = clone(bare).set_params(**point).fit(Z, y[~test], weights).predict(tested)
            return int((to_host(predicted) == y[test]).sum())

        return np.array(list(steps(right_at, grid, 1 if len(Z) > 2 * BUNDLE_ROWS else len(grid))))

    right = np.sum([count_right(folds == fold) for fold in np.unique(folds)], axis=0)
    return grid[int(right.argmax())], float(right.max() / len(y))
