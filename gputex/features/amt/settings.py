"""The settings of the angle measure technique."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from gputex.core.checks import LONGEST
from gputex.core.settings import OneOf, WholeNumber, WholeNumbers
from gputex.features.settings import RangedSettings


@dataclass(eq=False, repr=False)
class AMTSettings(RangedSettings):
    family, title, position = "amt", "AMT", 2
    references = """
        .. [1] J. Brondum, "Two-dimensional angle measure technique for image texture analysis". An undated
           manuscript.
        .. [2] R. Andrle (1994), "The angle measure technique: a new method for characterizing the complexity of
           geomorphic lines", Mathematical Geology 26(1), 83–97.
    """

    mode: Annotated[
        int,
        WholeNumber(
            "0: along the image unfolded row by row. 1: A and B opposite each other, averaged over the directions β. "
            "2: the same for each β. 3: for each angle γ between A and B, averaged over β.",
            0,
            3,
        ),
    ] = 3
    scales: Annotated[
        Sequence[int], WholeNumbers("The distances s of A and B from the origin O.", "scale", 1, LONGEST)
    ] = tuple(range(1, 31))
    _: KW_ONLY
    samples: Annotated[
        int | None,
        WholeNumber(
            "Origins for each scale and angle, shared evenly among the β (rounded up).",
            1,
            10**7,
            none_means="all",
        ),
    ] = 1000
    seed: Annotated[
        int, WholeNumber("The origins depend on it, the scale, the angles and the mask alone.", 0, 2**64 - 1)
    ] = 0
    directions: Annotated[int, WholeNumber("β and γ go in steps of 180° divided by this.", 1, 180)] = 4
    border: Annotated[
        str,
        OneOf("Keep O, A and B inside the image, or mirror it about its edge pixels.", ("inside", "reflect")),
    ] = "inside"
    step: Annotated[str, OneOf("How s is measured.", ("euclidean", "chessboard"))] = "euclidean"
    geometry: Annotated[
        str,
        OneOf(
            "The circle, in Mode 0 only, is Andrle's: A and B lie on the curve at distance s from O.",
            ("linear", "circle"),
        ),
    ] = "linear"
