"""The size of a pixel or voxel, and the axes of a volume, at which a job and its model take images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from numbers import Real
from typing import Any

from .checks import one_of
from .errors import InputError
from .messages import argument, dimensions

# Where in the patient a volume's axes point, and turning its voxels so that they point as another's do.
#
# Axes are three letters, for z, y and x: towards the right or left, anterior or posterior, superior or inferior.

_LETTERS = "RLAPSI"
AXIAL = "SPL"
"""As DICOM stores a usual scan."""


def axes_of(affine: Any) -> str | None:
    """The nearest, for an oblique volume. None if it has no place in the world."""
    if affine is None:
        return None
    cosines = affine[:3, :3] / (affine[:3, :3] ** 2).sum(axis=0) ** 0.5
    nearest = max(permutations(range(3)), key=lambda along: abs(cosines[along, range(3)]).sum())
    return "".join(_LETTERS[2 * along + int(cosines[along, k] < 0)] for k, along in enumerate(nearest))


def _lines(axes: str) -> list[int]:
    return [_LETTERS.find(letter) // 2 for letter in axes]


def check_axes(axes: Any) -> None:
    if not isinstance(axes, str) or sorted(_lines(axes)) != [0, 1, 2]:
        raise InputError(f"{axes!r} are no axes of a volume")


@dataclass(frozen=True)
class Turn:
    """A new order for the axes of space, some of which are then flipped. By default nothing changes."""

    order: tuple[int, ...] = ()
    """For each new axis, the old one that it was."""

    flipped: tuple[bool, ...] = ()

    @staticmethod
    def between(stored: str | None, wanted: str | None) -> "Turn":
        """From the axes that a volume has to those that are wanted. If either is unknown, nothing is turned."""
        if not stored or not wanted:
            return Turn()
        order = tuple(_lines(stored).index(line) for line in _lines(wanted))
        return Turn(order, tuple(stored[k] != letter for k, letter in zip(order, wanted, strict=True)))

    @staticmethod
    def quarters(count: int, ndim: int) -> "Turn":
        """Anticlockwise in the plane of rows and columns, as ``numpy.rot90`` turns."""
        leading, (rows, columns) = tuple(range(ndim - 2)), (ndim - 2, ndim - 1)
        order = (*leading, columns, rows) if count % 2 else (*leading, rows, columns)
        return Turn(order, (*(False for _ in leading), count % 4 in (1, 2), count % 4 in (2, 3)))

    def __call__(self, array: Any, first: int | None = None) -> Any:
        """A view of an array whose axes of space begin at ``first``, or else are its last."""
        if not self.order:
            return array
        first = array.ndim - len(self.order) if first is None else first
        after = range(first + len(self.order), array.ndim)
        array = array.transpose(*range(first), *(first + axis for axis in self.order), *after)
        return array[
            (slice(None),) * first + tuple(slice(None, None, -1 if flip else 1) for flip in self.flipped)
        ]

    def back(self) -> "Turn":
        order = tuple(self.order.index(axis) for axis in range(len(self.order)))
        return Turn(order, tuple(self.flipped[axis] for axis in order))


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
