"""The estimators that the commands use, set up for given features."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from ..features.families import as_transformer
from ..features.transformer import TextureTransformer
from .svm import TextureSVC


def classifier_for(features: TextureTransformer, **settings: Any) -> TextureSVC:
    """An SVM that scales these features' histograms as blocks, and gives their families equal weight."""
    defaults = {"blocks": features.scaling_blocks(), "feature_weights": features.family_weights()}
    return TextureSVC(**{**defaults, **settings})


def make_classifier(
    features: TextureTransformer | str | Sequence[TextureTransformer | str], **settings: Any
) -> Pipeline:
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
    transformer = as_transformer(features).set_params(flatten=True)
    return Pipeline([("features", transformer), ("svm", classifier_for(transformer, **settings))])
