"""`gputex.amt` for scikit-learn."""

from dataclasses import dataclass

from gputex.features.docstrings import documented
from gputex.features.transformer import FamilyTransformer

from .settings import AMTSettings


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
