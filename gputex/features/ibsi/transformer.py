"""`gputex.ibsi_features` for scikit-learn."""

from dataclasses import dataclass

from gputex.features.docstrings import documented
from gputex.features.transformer import FamilyTransformer

from .settings import IBSISettings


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
