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
    """From the axes that a volume has to those that are wanted. If either is unknown, nothing is turned."""

    own: str | None = None
    wanted: str | None = None

    def __call__(self, array: Any, first: int = -3) -> Any:
        """A view. The three axes of space begin at ``first``."""
        if not self.own or not self.wanted:
            return array
        first, order = first % array.ndim, [_lines(self.own).index(line) for line in _lines(self.wanted)]
        steps = (1 if self.own[k] == letter else -1 for k, letter in zip(order, self.wanted, strict=True))
        array = array.transpose(*range(first), *(first + k for k in order), *range(first + 3, array.ndim))
        return array[(slice(None),) * first + tuple(slice(None, None, step) for step in steps)]

    def back(self) -> "Turn":
        return Turn(self.wanted, self.own)
