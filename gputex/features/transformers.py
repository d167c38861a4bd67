"""The feature families as scikit-learn transformers.

They are apart from their functions because importing scikit-learn takes over a second, which ``extract``,
``predict`` and ``map`` need not wait for. Each is stateless, and takes an (n, H, W) stack or a list of images
of any sizes, masked or not.
"""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from gputex.core.arrays import Array

from .amt.function import AngleMeasure
from .families import Combination, as_family
from .family import Family
from .glcm.function import GreyCooccurrence
from .ordinal.function import Ordinal
from .ranklet.function import Ranklets


class _Transformer(TransformerMixin, BaseEstimator, Family):
    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the settings. Nothing is learnt."""
        self.axes()
        return self

    def transform(self, X: Any) -> Array:
        """(n, features), or with ``flatten=False`` the features with their axes."""
        return super().transform(X)  # defined here so that set_output wraps it

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(self.feature_names(), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags


class RankletFeatures(Ranklets, _Transformer):
    """`gputex.ranklet_features` as a transformer; (n, windows, [3,] 11) with ``flatten=False``."""


class AMTFeatures(AngleMeasure, _Transformer):
    """`gputex.amt` as a transformer; (n, 2, angles, scales) with ``flatten=False``. Mode 0 takes 1-D signals too."""


class GLCMFeatures(GreyCooccurrence, _Transformer):
    """`gputex.glcm_features` as a transformer; (n, distances, 4, statistics) with ``flatten=False``."""


class OrdinalFeatures(Ordinal, _Transformer):
    """`gputex.ordinal_features` as a transformer; (n, 3, 312) with ``flatten=False``."""


class CombinedFeatures(Combination, _Transformer):
    """The flattened features of several families, concatenated."""


def as_transformer(features: Any) -> Any:
    """A new, flattening transformer from a transformer, a family's name, or a list of either."""
    family = as_family(features)
    family.flatten = True
    if isinstance(family, _Transformer):
        return family
    kind = next(kind for kind in _Transformer.__subclasses__() if issubclass(kind, type(family)))
    return kind(**{field.name: getattr(family, field.name) for field in fields(family)})
