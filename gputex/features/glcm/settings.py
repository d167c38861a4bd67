"""The settings of co-occurrence features."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from gputex.core.checks import LONGEST
from gputex.core.settings import Flag, OneOf, WholeNumber, WholeNumbers
from gputex.features.settings import RangedSettings


@dataclass(eq=False, repr=False)
class GLCMSettings(RangedSettings):
    family, title, position = "glcm", "Co-occurrence", 3
    references = """
        .. [1] R. M. Haralick, K. Shanmugam and I. Dinstein (1973), "Textural features for image classification",
           IEEE Transactions on Systems, Man, and Cybernetics 3(6), 610–621. :DOI:`10.1109/TSMC.1973.4309314`
    """

    distances: Annotated[
        Sequence[int],
        WholeNumbers(
            "The offsets at distance d are (0, d), (−d, d), (−d, 0) and (−d, −d); a volume has 13 such.",
            "distance",
            1,
            LONGEST,
        ),
    ] = (1,)
    _: KW_ONLY
    levels: Annotated[
        int,
        WholeNumber(
            "Grey levels to quantise the intensity range into. Values outside it are clipped.", 2, 256
        ),
    ] = 32
    statistics: Annotated[
        str,
        OneOf(
            "Haralick's 13 of the symmetric matrix; or the difference moments of order 2, 3, 5 and 7, the largest "
            "share and the entropy of the unsymmetrised one.",
            ("haralick", "moments"),
        ),
    ] = "haralick"
    average: Annotated[
        bool, Flag("Average each statistic over the directions, which leaves that axis out.")
    ] = False
