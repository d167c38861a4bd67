"""`gputex.ranklet_features` for scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gputex.features.docstrings import documented
from gputex.features.transformer import FamilyTransformer

from .settings import RankletSettings, usual_windows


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
        """Those that were given, or else the usual ones for ``ndim``."""
        given: Sequence[int] | None = vars(self)["windows"]
        return usual_windows(self.ndim) if given is None else given

    @windows.setter
    def windows(self, given: Sequence[int] | None) -> None:
        self.__dict__["windows"] = given

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As they were given, so that a clone's usual windows still follow its ``ndim``.

        Parameters
        ----------
        deep : bool
            Ignored, since it holds no estimators.
        """
        return {**super().get_params(deep), "windows": vars(self)["windows"]}
