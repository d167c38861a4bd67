"""The settings of ranklet features."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from gputex.core.errors import InputError
from gputex.core.settings import Flag, WholeNumbers
from gputex.features.settings import FamilySettings

WINDOWS, VOLUME_WINDOWS = (4, 6, 8, 10, 12, 14, 26), (4, 6, 8)
LARGEST_IN_VOLUMES = 32


def usual_windows(ndim: int) -> tuple[int, ...]:
    return WINDOWS if ndim == 2 else VOLUME_WINDOWS


class _EvenNumbers(WholeNumbers):
    def numbers(self, value: Any, name: str) -> tuple[int, ...]:
        numbers = super().numbers(value, name)
        if odd := [number for number in numbers if number % 2]:
            raise InputError(f"{name}: a window must be even, so that it splits into halves; {odd[0]} is odd")
        return numbers


WINDOW_SETTING = _EvenNumbers(
    f"The sides of the crops, which are even, and in a volume at most {LARGEST_IN_VOLUMES}.",
    "window",
    2,
    256,
    unless_given="4,6,8,10,12,14,26, or in a volume 4,6,8",
)


@dataclass(eq=False, repr=False)
class RankletSettings(FamilySettings):
    family, title, position = "ranklet", "Ranklets", 1
    references = """
        .. [1] M. Masotti and R. Campanini (2008), "Texture classification using invariant ranklet features",
           Pattern Recognition Letters 29(14), 1980–1986.
    """

    windows: Annotated[Sequence[int] | None, WINDOW_SETTING] = None
    _: KW_ONLY
    average: Annotated[
        bool,
        Flag("Average the orientations, which makes the features invariant to quarter turns and flips."),
    ] = True
