"""The rows of a table that name a slice of a DICOM series, and mean only that slice."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gputex.io.images.suffixes import NIFTI, NRRD, suffix_of
from gputex.io.masks.volumes import is_one_picture

from .table import refuse


class NamedSlice(NamedTuple):
    name: str
    page: int


class Slices(NamedTuple):
    """What a job can make of them."""

    named: Callable[[str], NamedSlice | None] = lambda _: None
    """By a cell."""

    may_stand_alone: bool = False
    """Whether it reads files, and is not bound to volumes."""

    are_pages: bool = False
    """Whether it takes volumes as pages."""

    def standing_alone(
        self, cells: Mapping[int, str], places: Mapping[str, Mapping[int, Any]], masks: Mapping[int, Path]
    ) -> dict[int, str]:
        """The slices with a flat mask, or with a box and no mask. They are flat images, by their own names."""
        if not self.may_stand_alone or "slice" in places or any(places.get("page", {}).values()):
            return {}
        named = {
            row: found.name
            for row in (masks or places.get("height", {}))
            if (found := self.named(cells[row]))
        }
        return {row: name for row, name in named.items() if not masks or is_one_picture(masks[row])}

    def pages(
        self, cells: Mapping[int, str], files: Mapping[int, str], given: Mapping[int, int]
    ) -> dict[int, int]:
        """Of these rows, if they name several slices of one series, or say that each file is its own page 0."""
        if not self.are_pages or any(given.values()):
            return {}
        named = {row: found for row in files if (found := self.named(cells[row]))}
        if not given:
            if len({named_slice.name for named_slice in named.values()}) <= len(
                {files[row] for row in named}
            ):
                return {}
            others = (row for row in files if row not in named)
            whole = [
                row for row in others if self.named(files[row]) or suffix_of(files[row]) in (*NIFTI, *NRRD)
            ]
            refuse([f"row {row}: it names a whole volume, and other rows single slices" for row in whole])
        return {row: named_slice.page for row, named_slice in named.items()}
