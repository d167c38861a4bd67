"""The settings of IBSI features."""

from dataclasses import dataclass
from typing import Annotated, Any

from gputex.core.settings import Interval, OneOf, PositiveNumber, WholeNumber
from gputex.features.settings import FamilySettings

MOST_LEVELS = 2000
"""With this limit, a level and a number of neighbours fit 16 bits together."""


@dataclass(eq=False, repr=False, kw_only=True)
class IBSISettings(FamilySettings):
    family, title = "ibsi", "IBSI"
    references = """
        .. [1] A. Zwanenburg and others (2020), "The Image Biomarker Standardization Initiative: standardized
           quantitative radiomics for high-throughput image-based phenotyping", Radiology 295(2), 328–338.
           :DOI:`10.1148/radiol.2020191145`
    """

    levels: Annotated[
        int | None,
        WholeNumber(
            "The number of levels between each sample's own extremes. With none, the values are the levels.",
            2,
            MOST_LEVELS,
            none_means="none",
        ),
    ] = 32
    bin_width: Annotated[
        float | None,
        PositiveNumber("Instead, levels of this width, from the low end of the range that is kept."),
    ] = None
    keep_range: Annotated[
        Any, Interval("Drop the values outside this range. Either end may be infinite.")
    ] = None
    outliers: Annotated[
        float | None, PositiveNumber("Then drop those more than so many standard deviations from the mean.")
    ] = None
    aggregation: Annotated[
        str,
        OneOf(
            "Average the features of the directions, or merge their matrices. With 2d or 2.5d a volume is taken slice "
            "by slice, and its slices' features are averaged, or their matrices merged.",
            ("merged", "averaged", "2d-averaged", "2d-merged", "2.5d-averaged", "2.5d-merged"),
        ),
    ] = "merged"
