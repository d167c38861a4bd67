"""The mask that an image was given, and how it is to be read."""

import math
import os
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from gputex.core.checks import one_of
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.io.images.source import ImageError
from gputex.io.images.suffixes import JPEG, suffix_of
from gputex.io.outlines.formats import is_outline_file

CUT_ADVICE = f"threshold it, as {argument('mask_threshold', 0.5)} does"
_COLUMN = "A label table's column mask can name them"


class MaskChoice(NamedTuple):
    candidates: tuple[Path, ...]
    """The files that may be the image's mask. There should be exactly one."""

    nearest: str | None = None
    """The mask with the most similar name, where there is no candidate."""

    orientation: str | None = None
    """Whether it was drawn on the "upright" or on the "stored" pixels of a turned image, if the user has said."""

    structures: tuple[str, ...] = ()
    """The names or numbers of the objects that are wanted of a volume's mask or of outlines, if not all."""

    key: int = 0
    """If a label table names it, the `Place.mask` of its samples."""

    of_slices: tuple[str, ...] = ()
    """If each candidate is that of one slice of a DICOM series, the name of that slice's file."""

    threshold: float | None = None
    """The value from which on a pixel belongs to the mask's single object, if the user has given one."""

    by_colour: bool = False
    """Whether its numbers are the colours that it shows, even if it has only greys, or a palette."""

    nodata: int = 0
    """The object number that the mask's pixels without data get."""

    ignored: int | None = None
    """A value that counts as having no data."""

    class_field: str | None = None
    """For outlines, the attribute that holds a shape's class, if the user has named it."""

    listed_image: str = ""
    """For a file that has the outlines of many images, its name for this one."""

    class_values: tuple[tuple[str, int], ...] | None = None
    """For outlines that are strokes, labels or the truth: the value with which each class is painted."""

    is_truth: bool = False
    """Whether it only scores. Polygons on a map then say nothing of what lies between them."""

    are_parts: bool = False
    """Whether the candidates together are the mask, as ``a_mask.png`` and ``a_mask_1.png`` are."""

    @property
    def is_outlines(self) -> bool:
        return len(self.candidates) == 1 and is_outline_file(self.candidates[0])

    def the_mask(self) -> Path:
        if not self.candidates:
            hint = f"; the nearest is {self.nearest}" if self.nearest else ""
            raise ImageError(f"there is no mask with its path and stem{hint}. {_COLUMN}")
        if len(self.candidates) > 1 and not self.are_parts:
            shared = os.path.commonpath([path.parent for path in self.candidates])
            names = ", ".join(path.relative_to(shared).as_posix() for path in self.candidates)
            raise ImageError(f"it has several masks: {names}. {_COLUMN}")
        mask = self.candidates[0]
        if suffix_of(mask.name) in JPEG and self.threshold is None:
            raise ImageError(
                f"its mask {mask.name} is a JPEG, which blurs values; save it as PNG, or {CUT_ADVICE}"
            )
        return mask


def checked_mask_options(
    orientation: str | None, structures: Iterable[object], threshold: float | None
) -> MaskChoice:
    """Check what a user says of all masks, and return it as a choice without candidates."""
    if orientation is not None:
        one_of(orientation, argument("mask_orientation"), ("upright", "stored"))
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold < math.inf):
        raise InputError(f"{argument('mask_threshold')} must be a number above 0, not {threshold!r}")
    return MaskChoice((), None, orientation, tuple(map(str, structures)), threshold=threshold)
