"""`gputex.firstorder_features` for scikit-learn."""

from dataclasses import dataclass

from gputex.features.docstrings import documented
from gputex.features.transformer import FamilyTransformer

from .settings import FirstOrderSettings


@documented(FirstOrderSettings)
@dataclass(eq=False, repr=False)
class FirstOrderFeatures(FirstOrderSettings, FamilyTransformer):
    """`gputex.firstorder_features` as a stateless transformer, from a stack or a list of images to (n, 19).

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
    >>> FirstOrderFeatures().feature_names()[:3]
    ['firstorder_mean', 'firstorder_var', 'firstorder_skew']
    """
