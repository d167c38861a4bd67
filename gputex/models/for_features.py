"""The estimators that the commands use, set up for given features."""

from typing import TYPE_CHECKING, Any

from sklearn.pipeline import Pipeline

from gputex.features.sets import FeatureSet
from gputex.features.transformer import as_transformer

from .svm.estimator import TextureSVC

if TYPE_CHECKING:
    from .npls.estimator import NPLS


def classifier_for(features: FeatureSet, **settings: Any) -> TextureSVC:
    """An SVM that scales these features' histograms as blocks, and gives their families equal weight."""
    defaults = {"blocks": features.scaling_blocks(), "feature_weights": features.family_weights()}
    return TextureSVC(**{**defaults, **settings})


def regressor_for(features: FeatureSet, **settings: Any) -> "NPLS":
    """N-PLS for these features. All are scaled but a lone AMT spectrum, whose entries are comparable as they are."""
    from .npls.estimator import NPLS

    scale = features.alone is None or features.alone.scaled_for_regression
    defaults = {
        "scale": scale,
        "blocks": features.scaling_blocks(),
        "feature_weights": features.family_weights(),
    }
    return NPLS(**{**defaults, **settings})


def make_classifier(features: Any, **settings: Any) -> Pipeline:
    """The pipeline from images to classes that the commands use.

    Parameters
    ----------
    features : transformer, name, or a list of them
        Several are concatenated, with equal weight for each.
    **settings
        For `TextureSVC`.

    Returns
    -------
    sklearn.pipeline.Pipeline
        With the steps "features" and "svm".

    Examples
    --------
    >>> make_classifier("ranklet", C=10)["svm"].C
    10
    """
    transformer = as_transformer(features)
    return Pipeline(
        [("features", transformer), ("svm", classifier_for(transformer.feature_set(), **settings))]
    )
