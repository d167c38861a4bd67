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
from gputex.features.amt.settings import AMTSettings
from gputex.features.contrast.settings import ContrastSettings
from gputex.features.firstorder.settings import FirstOrderSettings
from gputex.features.glcm.settings import GLCMSettings
from gputex.features.ibsi.settings import IBSISettings
from gputex.features.intensity.settings import IntensitySettings
from gputex.features.ordinal.settings import OrdinalSettings
from gputex.features.ranklet.settings import RankletSettings, usual_windows

from .docstrings import documented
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
from .settings import FamilySettings, family_class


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
        features = self.feature_set()
        axis = channel_axis_of(self)
        if axis is not None and X is not None:
            self.n_channels_ = channels_in(as_samples(features, X, axis))
        return self

    def transform(self, X: Any) -> Array:
        """Return the (n, features) of the images, or with ``flatten=False`` the features with their axes.

        Parameters
        ----------
        X : (n, H, W) array, or with ``ndim=3`` (n, D, H, W); or a list of images of any sizes
            Masked arrays bring their own masks.
        """
        features = self.feature_set()
        axis = channel_axis_of(self)
        samples = as_samples(features, X, axis)
        if axis is not None:
            if (count := channels_in(samples)) != getattr(self, "n_channels_", count):
                raise ValueError(f"the images have {count} channels, but those of fit had {self.n_channels_}")
            features = for_numbered_channels(features, count)
        values = compute_samples(features, samples, self.placement())
        return values if self.flatten else values.reshape(len(values), *features.shape)

    def feature_names(self) -> list[str]:
        """Return the name of each column, as in the tables that ``extract`` writes."""
        return self._for_all_channels().names

    def feature_shape(self) -> tuple[int, ...]:
        """Return the shape of one image's features with ``flatten=False``."""
        return self._for_all_channels().shape

    def _for_all_channels(self) -> FeatureSet:
        if channel_axis_of(self) is None:
            return self.feature_set()
        if not hasattr(self, "n_channels_"):
            raise NotFittedError(
                "with channel_axis, the features depend on the number of channels; call fit(X) first"
            )
        return for_numbered_channels(self.feature_set(), self.n_channels_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return `feature_names` as an array.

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
    """The transformer of one family, whose settings it inherits too."""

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
    """Return a new, flattening transformer for whatever users pass as ``features``."""
    if isinstance(features, Transformer) and ndim in (2, ndim_of(features)):
        given = {} if channel_axis is None else {"channel_axis": channel_axis}
        return cast(Transformer, clone(features).set_params(flatten=True, **given))
    chosen = as_feature_set(features) if ndim == 2 else as_feature_set(features).with_ndim(ndim)
    kinds = FamilyTransformer.__subclasses__()
    classes = {kind.family: kind for kind in kinds if kind.__module__ == __name__}
    parts = [classes[family.family].from_arguments(vars(family)) for family in chosen.families]
    transformer = parts[0] if len(parts) == 1 else CombinedFeatures(parts)
    placement = placement_of(features, Placement())
    axis = channel_axis_of(features) if channel_axis is None else channel_axis
    transformer.set_params(backend=placement.backend, n_jobs=placement.n_jobs, channel_axis=axis)
    return transformer


@documented(AMTSettings)
@dataclass(eq=False, repr=False)
class AMTFeatures(AMTSettings, FamilyTransformer):
    """`gputex.amt` as a stateless transformer, from a stack or a list of images. Mode 0 takes 1-D signals too.

    With ``flatten=False`` it gives (n, 2, angles, scales).

    Parameters
    ----------
    $settings
    $octaves
    $ndim
    $flatten
    $sample_channels
    $placement

    References
    ----------
    $references

    Examples
    --------
    >>> import numpy as np
    >>> AMTFeatures(mode=1, scales=(1, 2, 3)).transform([np.eye(40), np.eye(50)]).shape
    (2, 6)
    """


@documented(FirstOrderSettings)
@dataclass(eq=False, repr=False)
class FirstOrderFeatures(FirstOrderSettings, FamilyTransformer):
    """`gputex.firstorder_features` as a stateless transformer, from a stack or a list of images to (n, 19).

    Parameters
    ----------
    $settings
    $octaves
    $ndim
    $flatten
    $sample_channels
    $placement

    References
    ----------
    $references

    Examples
    --------
    >>> FirstOrderFeatures().feature_names()[:3]
    ['firstorder_mean', 'firstorder_var', 'firstorder_skew']
    """


@documented(GLCMSettings)
@dataclass(eq=False, repr=False)
class GLCMFeatures(GLCMSettings, FamilyTransformer):
    """`gputex.glcm_features` as a stateless transformer, from a stack or a list of images.

    With ``flatten=False`` it gives (n, distances, 4, statistics).

    Parameters
    ----------
    $settings
    $octaves
    $ndim
    $flatten
    $sample_channels
    $placement

    References
    ----------
    $references

    Examples
    --------
    >>> import numpy as np
    >>> GLCMFeatures(levels=8).transform([np.eye(40), np.eye(50)]).shape
    (2, 52)
    """


@documented(IBSISettings)
@dataclass(eq=False, repr=False, kw_only=True)
class IBSIFeatures(IBSISettings, FamilyTransformer):
    """`gputex.ibsi_features` as a stateless transformer, from a stack or a list of images to (n, 95).

    Parameters
    ----------
    $settings
    $octaves
    $ndim
    $flatten
    $sample_channels
    $placement

    References
    ----------
    $references

    Examples
    --------
    >>> IBSIFeatures().feature_names()[:2]
    ['ibsi_cm_joint_max', 'ibsi_cm_joint_avg']
    """


@documented(ContrastSettings)
@dataclass(eq=False, repr=False)
class ContrastFeatures(ContrastSettings, FamilyTransformer):
    """`gputex.contrast_features` as a stateless transformer, from a stack or a list of images to (n, 11).

    Parameters
    ----------
    $octaves
    $ndim
    $flatten
    $sample_channels
    $placement

    References
    ----------
    $references

    Examples
    --------
    >>> ContrastFeatures().feature_names()[:3]
    ['contrast_strength', 'contrast_skewness', 'contrast_kurtosis']
    """


@documented(IntensitySettings)
@dataclass(eq=False, repr=False)
class IntensityFeatures(IntensitySettings, FamilyTransformer):
    """`gputex.intensity_features` as a stateless transformer, from a stack or a list of images to (n, 7).

    Parameters
    ----------
    $settings
    $octaves
    $ndim
    $flatten
    $sample_channels
    $placement

    References
    ----------
    $references

    Examples
    --------
    >>> IntensityFeatures().feature_names()[:3]
    ['intensity_mean', 'intensity_std', 'intensity_p10']
    """


@documented(OrdinalSettings)
@dataclass(eq=False, repr=False)
class OrdinalFeatures(OrdinalSettings, FamilyTransformer):
    """`gputex.ordinal_features` as a stateless transformer, from a stack or a list of images.

    With ``flatten=False`` it gives (n, 3, 312).

    Parameters
    ----------
    $octaves
    $ndim
    $flatten
    $sample_channels
    $placement

    References
    ----------
    $references

    Examples
    --------
    >>> import numpy as np
    >>> OrdinalFeatures().transform([np.eye(40), np.eye(50)]).shape
    (2, 936)
    """


@documented(RankletSettings)
@dataclass(eq=False, repr=False)
class RankletFeatures(RankletSettings, FamilyTransformer):
    """`gputex.ranklet_features` as a stateless transformer, from a stack or a list of images.

    With ``flatten=False`` it gives (n, windows, 11), or (n, windows, 3, 11) without averaging.

    Parameters
    ----------
    $settings
    $octaves
    $ndim
    $flatten
    $sample_channels
    $placement

    References
    ----------
    $references

    Examples
    --------
    >>> import numpy as np
    >>> RankletFeatures(windows=(4, 8)).transform([np.eye(40), np.eye(50)]).shape
    (2, 22)
    """

    @property  # type: ignore[misc]
    def windows(self) -> Sequence[int] | None:
        """The windows that were given, or else the usual ones for ``ndim``."""
        given: Sequence[int] | None = vars(self)["windows"]
        return usual_windows(self.ndim) if given is None else given

    @windows.setter
    def windows(self, given: Sequence[int] | None) -> None:
        self.__dict__["windows"] = given

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters as they were given, so that a clone's usual windows still follow its ``ndim``.

        Parameters
        ----------
        deep : bool
            Ignored, since it holds no estimators.
        """
        return {**super().get_params(deep), "windows": vars(self)["windows"]}
