"""`gputex.ordinal_features` for scikit-learn."""

from dataclasses import dataclass

from gputex.features.docstrings import documented
from gputex.features.transformer import FamilyTransformer

from .settings import OrdinalSettings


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
