"""The feature families as scikit-learn transformers.

They are apart from their families because importing scikit-learn takes over a second, which ``extract``,
``predict`` and ``map`` need not wait for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError

from gputex.backends.registry import Placement
from gputex.core.arrays import Array

from .catalogue import family_class, transformer_class
from .requests import (
    OwnTransformer,
    as_feature_set,
    as_samples,
    channel_axis_of,
    channels_in,
    compute_samples,
    for_numbered_channels,
    ndim_of,
    placement_of,
)
from .sets import FeatureSet
from .settings import FamilySettings


@dataclass(eq=False, repr=False, kw_only=True)
class Transformer(TransformerMixin, BaseEstimator, OwnTransformer):
    flatten: bool = True
    channel_axis: int | None = None
    backend: str = "auto"
    n_jobs: int | None = None

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the settings. Nothing is learnt, but with ``channel_axis`` the number of channels, for the names.

        Parameters
        ----------
        X : images, optional
        y : optional
            Ignored.
        """
        features, axis = self.feature_set(), channel_axis_of(self)
        if axis is not None and X is not None:
            self.n_channels_ = channels_in(as_samples(features, X, axis))
        return self

    def transform(self, X: Any) -> Array:
        """(n, features), or with ``flatten=False`` the features with their axes.

        Parameters
        ----------
        X : (n, H, W) array, or with ``ndim=3`` (n, D, H, W); or a list of images of any sizes
            Masked arrays bring their own masks.
        """
        features, axis = self.feature_set(), channel_axis_of(self)
        samples = as_samples(features, X, axis)
        if axis is not None:
            if (count := channels_in(samples)) != getattr(self, "n_channels_", count):
                raise ValueError(f"the images have {count} channels, but those of fit had {self.n_channels_}")
            features = for_numbered_channels(features, count)
        values = compute_samples(features, samples, self.placement())
        return values if self.flatten else values.reshape(len(values), *features.shape)

    def feature_names(self) -> list[str]:
        """The name of each column, as in the tables that ``extract`` writes."""
        return self._for_all_channels().names

    def feature_shape(self) -> tuple[int, ...]:
        """The shape of one image's features with ``flatten=False``."""
        return self._for_all_channels().shape

    def _for_all_channels(self) -> FeatureSet:
        if channel_axis_of(self) is None:
            return self.feature_set()
        if not hasattr(self, "n_channels_"):
            raise NotFittedError(
                "with channel_axis, the features depend on the number of channels; call fit(X) first"
            )
        return for_numbered_channels(self.feature_set(), self.n_channels_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """`feature_names` as an array.

        Parameters
        ----------
        input_features : optional
            Ignored.
        """
        return np.array(self.feature_names(), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags


@dataclass(eq=False, repr=False)
class FamilyTransformer(FamilySettings, Transformer):
    """That of one family, whose settings it inherits too."""

    def feature_set(self) -> FeatureSet:
        return FeatureSet((family_class(self.family).from_arguments(vars(self)),))


@dataclass(eq=False, repr=False)
class CombinedFeatures(Transformer):
    """The features of several transformers, side by side."""

    families: Sequence[Transformer]

    def feature_set(self) -> FeatureSet:
        return as_feature_set(self.families)

    def placement(self) -> Placement:
        return placement_of(list(self.families), super().placement())


def as_transformer(features: Any, channel_axis: int | None = None, ndim: int = 2) -> Transformer:
    """A new, flattening transformer for whatever users pass as ``features``."""
    if isinstance(features, Transformer) and ndim in (2, ndim_of(features)):
        given = {} if channel_axis is None else {"channel_axis": channel_axis}
        return cast(Transformer, clone(features).set_params(flatten=True, **given))
    chosen = as_feature_set(features) if ndim == 2 else as_feature_set(features).with_ndim(ndim)
    parts = [transformer_class(family.family).from_arguments(vars(family)) for family in chosen.families]
    transformer = parts[0] if len(parts) == 1 else CombinedFeatures(parts)
    placement = placement_of(features, Placement())
    return cast(
        Transformer,
        transformer.set_params(
            backend=placement.backend,
            n_jobs=placement.n_jobs,
            channel_axis=channel_axis_of(features) if channel_axis is None else channel_axis,
        ),
    )
