"""Where in the patient a volume's axes point, and turning its voxels so that they point as another's do.

Axes are three letters, for z, y and x: towards the right or left, anterior or posterior, superior or inferior.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

from .errors import InputError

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
