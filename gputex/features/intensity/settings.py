"""Intensity features need only a range."""

from dataclasses import dataclass

from gputex.features.settings import RangedSettings


@dataclass(eq=False, repr=False)
class IntensitySettings(RangedSettings):
    family, title = "intensity", "Intensity"
    references = """
        .. [1] R. J. Hyndman and Y. Fan (1996), "Sample quantiles in statistical packages", The American Statistician
           50(4), 361–365. :DOI:`10.1080/00031305.1996.10473566`
    """
