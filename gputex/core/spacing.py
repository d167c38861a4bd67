"""The size of a pixel or voxel, and the axes of a volume, at which a job and its model take images.

A volume's axes say where in the patient it points. They are three letters, for z, y and x: towards the right or
left, anterior or posterior, superior or inferior.
"""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from numbers import Real
from typing import Any

from .checks import one_of
from .errors import InputError
from .messages import argument, dimensions

NATIVE = "native"
ORDERS = {"linear": 1, "cubic": 3}
TOLERANCE = 0.1
"""Two lengths are alike if the larger exceeds the smaller by no more than this share."""

_UNITS = {
    1e6: "km",
    1e3: "m meter metre meters metres",
    25.4: "in inch inches",
    10.0: "cm centimeter centimetre",
    1.0: "mm millimeter millimetre millimeters millimetres",
    1e-3: "um µm μm \\u00b5m \\u03bcm micron microns micrometer micrometre micrometers micrometres",
    1e-6: "nm nanometer nanometre nanometers nanometres",
    1e-7: "angstrom angstroms ångström å \\u00c5 \\u212b",
    1e-9: "pm",
}
_PRINTED_UNITS = [(1e6, 1e6, "km"), (100, 1e3, "m"), (0.1, 1.0, "mm"), (1e-4, 1e-3, "µm"), (0, 1e-6, "nm")]
"""From which length on each unit is printed, its mm, and its name."""

_LETTERS = "RLAPSI"
AXIAL = "SPL"
"""The axes in which DICOM stores a usual scan."""


def axes_of(affine: Any) -> str | None:
    """Return the axes of a volume with this affine, the nearest ones if it is oblique; None without an affine."""
    if affine is None:
        return None
    cosines = affine[:3, :3] / (affine[:3, :3] ** 2).sum(axis=0) ** 0.5
    nearest = max(permutations(range(3)), key=lambda along: abs(cosines[along, range(3)]).sum())
    return "".join(_LETTERS[2 * along + int(cosines[along, k] < 0)] for k, along in enumerate(nearest))


def _world_axes(axes: str) -> list[int]:
    return [_LETTERS.find(letter) // 2 for letter in axes]


@dataclass(frozen=True)
class Turn:
    """A new order for the axes of space, some of which are then flipped. By default nothing changes."""

    order: tuple[int, ...] = ()
    """For each new axis, the old one that it was."""

    flipped: tuple[bool, ...] = ()

    @staticmethod
    def between(stored: str | None, wanted: str | None) -> "Turn":
        """Return the turn from a volume's stored axes to the wanted ones. If either is unknown, nothing is turned."""
        if not stored or not wanted:
            return Turn()
        order = tuple(_world_axes(stored).index(axis) for axis in _world_axes(wanted))
        return Turn(order, tuple(stored[k] != letter for k, letter in zip(order, wanted, strict=True)))

    @staticmethod
    def quarters(count: int, ndim: int) -> "Turn":
        """Return so many quarter turns, anticlockwise in the plane of rows and columns, as in ``numpy.rot90``."""
        *leading, rows, columns = range(ndim)
        order = (*leading, columns, rows) if count % 2 else (*leading, rows, columns)
        return Turn(order, (*(False for _ in leading), count % 4 in (1, 2), count % 4 in (2, 3)))

    def __call__(self, array: Any, first: int | None = None) -> Any:
        """Return a turned view of an array whose axes of space begin at ``first``, or else are its last."""
        if not self.order:
            return array
        first = array.ndim - len(self.order) if first is None else first
        after = range(first + len(self.order), array.ndim)
        array = array.transpose(*range(first), *(first + axis for axis in self.order), *after)
        flips = tuple(slice(None, None, -1 if flip else 1) for flip in self.flipped)
        return array[(slice(None),) * first + flips]

    def back(self) -> "Turn":
        order = tuple(self.order.index(axis) for axis in range(len(self.order)))
        return Turn(order, tuple(self.flipped[axis] for axis in order))


def rounded_length(length: float) -> float:
    """Round to the six digits that every format keeps, so that a volume has one grid whichever it is saved in."""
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
    """The length of a voxel's sides in mm; None to take every volume as it is."""

    interpolation: str = "linear"
    tolerant: bool = False
    """Whether a volume is taken as it is if its voxels are nearly cubes of that size."""

    in_slices: bool = False
    """Whether the distance between slices stays."""

    axes: str | None = None
    """The axes to which every sample is turned, for features that tell directions apart."""

    def __post_init__(self) -> None:
        one_of(self.interpolation, argument("interpolation"), tuple(ORDERS))
        if self.size is not None:
            checked_length(self.size)
        are_axes = isinstance(self.axes, str) and sorted(_world_axes(self.axes)) == [0, 1, 2]
        if self.axes is not None and not are_axes:
            raise InputError(f"{self.axes!r} are no axes of a volume")

    def target(self, spacing: tuple[float, ...]) -> tuple[float, ...]:
        """Return the spacing to which a volume of this spacing is resampled."""
        if self.size is None:
            return spacing
        if self.tolerant and are_alike(spacing) and are_alike([geometric_mean(spacing), self.size]):
            return spacing
        return (spacing[0] if self.in_slices else self.size, *[self.size] * (len(spacing) - 1))

    def is_like(self, other: "Resampling") -> bool:
        """Return whether features computed under this resampling and under the other can be compared."""
        if self.size and other.size and self.tolerant and other.tolerant:
            return are_alike([self.size, other.size])
        return self.size == other.size and (not self.size or self.interpolation == other.interpolation)

    def description(self) -> dict[str, Any]:
        """Return the settings to store as JSON."""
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
        """Read a stored `description`. Return None for flat images that are taken as they are."""
        if "spacing" not in settings:
            return None
        if settings["spacing"] == NATIVE:
            return Resampling(axes=settings.get("axes"))
        tolerant = "spacing_tolerance" in settings
        in_slices = "spacing_in_slices" in settings
        size = checked_length(settings["spacing"])
        return Resampling(size, settings["interpolation"], tolerant, in_slices, settings.get("axes"))


def in_millimetres(unit: str) -> float | None:
    """Return the length of a unit by any of its names, or None for a name that is not known."""
    return next((size for size, names in _UNITS.items() if unit.strip().lower() in names.split()), None)


def unit_name(millimetres: float) -> str:
    return _UNITS[millimetres].split()[0]


def length_in(text: str, usual_unit: str = "mm") -> float | None:
    """Return the mm of a length such as "10um" or "0.5", or None if the text is no length."""
    found = re.fullmatch(r"\s*([\d.]+(?:[eE][-+]?\d+)?)(\D*)", text)
    if found and (unit := in_millimetres(found[2].strip() or usual_unit)):
        with suppress(ValueError):
            return float(found[1]) * unit
    return None


def fitting_unit(millimetres: float) -> tuple[float, str]:
    """Return the mm in the unit that suits a length, and that unit's name."""
    fitting = ((size, name) for least, size, name in _PRINTED_UNITS if millimetres >= least)
    return next(fitting, _PRINTED_UNITS[-1][1:])


def spacing_in_words(spacing: Sequence[float]) -> str:
    size, name = fitting_unit(min(spacing))
    return f"{dimensions(f'{length / size:g}' for length in spacing)} {name}"
