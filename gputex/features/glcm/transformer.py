"""`gputex.glcm_features` for scikit-learn."""

from dataclasses import dataclass

from gputex.features.docstrings import documented
from gputex.features.transformer import FamilyTransformer

from .settings import GLCMSettings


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
