"""The settings of first-order features."""

from dataclasses import dataclass
from typing import Annotated, Any

from gputex.core.settings import Interval, PositiveNumber
from gputex.features.settings import FamilySettings


@dataclass(eq=False, repr=False, kw_only=True)
class FirstOrderSettings(FamilySettings):
    family, title = "firstorder", "First order"
    references = """
        .. [1] A. Zwanenburg and others (2020), "The Image Biomarker Standardization Initiative", Radiology 295(2),
           328–338. :DOI:`10.1148/radiol.2020191145`
    """

    keep_range: Annotated[
        Any, Interval("Drop the values outside this range. Beside IBSI features, it is by default theirs.")
    ] = None
    outliers: Annotated[
        float | None, PositiveNumber("Then drop those more than so many standard deviations from the mean.")
    ] = None
