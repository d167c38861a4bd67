"""`gputex.ranklet_features` for scikit-learn."""

from dataclasses import dataclass

from gputex.features.docstrings import documented
from gputex.features.transformer import FamilyTransformer

from .settings import RankletSettings


@documented(RankletSettings)
@dataclass(eq=False, repr=False)
class RankletFeatures(RankletSettings, FamilyTransformer):
    """`gputex.ranklet_features` as a stateless transformer, from a stack or a list of images.

    With ``flatten=False`` it gives (n, windows, 11), or (n, windows, 3, 11) without averaging.

    Parameters
    ----------
    $settings
    $octaves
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
