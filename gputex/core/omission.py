"""The pixels of every page that a job leaves out: its margins, and those that hold a fill value."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from .errors import InputError
from .messages import argument, dimensions

NO_FILL = "none"
NO_MARGINS = (0, 0, 0, 0)


class Omission(NamedTuple):
    crop: tuple[int, ...] | None = None
    """The pixels to leave out at the top, bottom, left and right. With `NO_MARGINS` even a data bar is kept."""

    nodata: float | str | None = None
    """The value of the pixels that have no data; or `NO_FILL`, to say that a flat collar is a part of the scene."""

    @staticmethod
    def checked(crop: Any, nodata: Any) -> "Omission":
        if crop is not None:
            margins = tuple(crop) if isinstance(crop, Iterable) else ()
            if len(margins) != 4 or not all(
                isinstance(side, Integral) and int(side) >= 0 for side in margins
            ):
                raise InputError(
                    f"{argument('crop')} takes the pixels to leave out at the top, bottom, left and right, "
                    f"as in {argument('crop', (0, 64, 0, 0))}; not {crop!r}"
                )
            crop = tuple(map(int, margins))
        if isinstance(nodata, Real) and not isinstance(nodata, bool):
            # No feature takes a value that is not finite, whatever is said here.
            return Omission(crop, float(nodata) if math.isfinite(nodata) else None)
        if nodata not in (None, NO_FILL):
            raise InputError(f"{argument('nodata')} takes a number or {NO_FILL}, not {nodata!r}")
        return Omission(crop, nodata)

    def content(self, shape: tuple[int, ...], data_bar: int = 0) -> tuple[slice, ...]:
        """Return the box that is left of a page, or of a volume, whose lowest rows are a data bar."""
        *depth, height, width = shape
        top, bottom, left, right = self.crop or NO_MARGINS
        bottom = max(bottom, data_bar)
        if top + bottom >= height or left + right >= width:
            raise InputError(f"{argument('crop', self.crop)} leaves nothing of {dimensions(shape)} pixels")
        return (
            *(slice(0, length) for length in depth),
            slice(top, height - bottom),
            slice(left, width - right),
        )

    def description(self) -> dict[str, Any]:
        """Return the settings that were given, to store as JSON. They are also the arguments of a recipe."""
        return {name: value for name, value in self._asdict().items() if value is not None}

    @staticmethod
    def described_in(settings: Mapping[str, Any]) -> "Omission":
        return Omission.checked(settings.get("crop"), settings.get("nodata"))
