"""The size of voxel or pixel, and the axes, at which a job and its model take files. Importing this costs nothing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from .axes import check_axes
from .checks import one_of
from .errors import InputError
from .messages import argument, dimensions

NATIVE = "native"
ORDERS = {"linear": 1, "cubic": 3}
TOLERANCE = 0.1


def rounded_length(length: float) -> float:
    """To the six digits that every format keeps, so that a volume has one grid whichever it is saved in."""
    return float(f"{length:.6g}")


def checked_length(length: Any) -> float:
    if not isinstance(length, Real) or isinstance(length, bool) or not 0 < float(length) < math.inf:
        raise InputError(f"{argument('spacing')} must be a positive number of millimetres, not {length!r}")
    return float(length)


def are_alike(lengths: Sequence[float]) -> bool:
    return max(lengths) <= min(lengths) * (1 + TOLERANCE) * (1 + 1e-6)


def geometric_mean(lengths: Sequence[float]) -> float:
    return rounded_length(math.prod(lengths) ** (1 / len(lengths)))


@dataclass(frozen=True)
class Resampling:
    size: float | None = None
    """Of a voxel's sides in mm; None to take every volume as it is."""

    interpolation: str = "linear"
    tolerant: bool = False
    """Whether a volume is taken as it is if its voxels are nearly cubes of that size."""

    in_slices: bool = False
    """Whether the distance between slices stays."""

    axes: str | None = None
    """Those to which every sample is turned, for features that tell directions apart."""

    def __post_init__(self) -> None:
        one_of(self.interpolation, argument("interpolation"), tuple(ORDERS))
        if self.size is not None:
            checked_length(self.size)
        if self.axes is not None:
            check_axes(self.axes)

    def target(self, spacing: tuple[float, ...]) -> tuple[float, ...]:
        """The spacing that a volume of this one gets."""
        if self.size is None:
            return spacing
        if self.tolerant and are_alike(spacing) and are_alike([geometric_mean(spacing), self.size]):
            return spacing
        return (spacing[0] if self.in_slices else self.size, *[self.size] * (len(spacing) - 1))

    def is_like(self, other: "Resampling") -> bool:
        """Whether the features of two jobs can be compared."""
        if self.size and other.size and self.tolerant and other.tolerant:
            return are_alike([self.size, other.size])
        return (self.size, self.size and self.interpolation) == (
            other.size,
            other.size and other.interpolation,
        )

    def description(self) -> dict[str, Any]:
        """For JSON."""
        axes = {"axes": self.axes} if self.axes else {}
        if self.size is None:
            return {"spacing": NATIVE, **axes}
        return {
            "spacing": self.size,
            "interpolation": self.interpolation,
            **({"spacing_tolerance": TOLERANCE} if self.tolerant else {}),
            **({"spacing_in_slices": True} if self.in_slices else {}),
            **axes,
        }

    @staticmethod
    def described_in(settings: Mapping[str, Any]) -> "Resampling | None":
        """None for flat images that are taken as they are."""
        if "spacing" not in settings:
            return None
        if settings["spacing"] == NATIVE:
            return Resampling(axes=settings.get("axes"))
        tolerant, in_slices = (name in settings for name in ("spacing_tolerance", "spacing_in_slices"))
        size = checked_length(settings["spacing"])
        return Resampling(size, settings["interpolation"], tolerant, in_slices, settings.get("axes"))


def spacing_in_words(spacing: Sequence[float]) -> str:
    return f"{dimensions(f'{length:g}' for length in spacing)} mm"
