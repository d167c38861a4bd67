"""`gputex.intensity_features` for scikit-learn."""

from dataclasses import dataclass

from gputex.features.docstrings import documented
from gputex.features.transformer import FamilyTransformer

from .settings import IntensitySettings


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
