"""What a label table says about each file or sample."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gputex.core.places import Place

Key: TypeAlias = tuple[str, tuple[Any, ...]]
"""A file, relative to the images' folder, and the values in the columns that tell its samples apart."""


class Entry(NamedTuple):
    row: int
    value: str | tuple[float, ...]
    """The class, or the targets."""

    group: str | None


@dataclass(frozen=True)
class Labels:
    places: tuple[str, ...]
    """The columns that tell a file's samples apart: none, some of those of `Place`, or "structure"."""

    entries: dict[Key, Entry]
    keys: Mapping[int, Key] = field(default_factory=dict)
    """The key of each row, by the row's number."""

    others: Sequence[tuple[str, Mapping[int, str]]] = ()
    """For a table that is not labelled, each of its further columns: the header, and the cells by row."""

    masks: Mapping[str, Mapping[int, Path]] = field(default_factory=dict)
    """For a table with a column of masks, each file's masks by their `Place.mask`."""

    mask_cells: Mapping[int, str] = field(default_factory=dict)
    """The cells that name the masks, by their `Place.mask`."""

    idle: Collection[str] = ()
    """Columns of whole numbers that pick no samples, though their names suggest it."""

    single_slices: Collection[str] = ()
    """The DICOM slices that stand for themselves, and not for their series."""

    structure_cells: Mapping[int, str] = field(default_factory=dict)
    """The names of structures as they were typed, by row."""

    skipped: Mapping[str, int] = field(default_factory=dict)
    """The number of rows that were left out, by the reason."""

    labelled: bool = True
    """Whether the table has classes or targets. If not, it only lists the samples, and every value is empty."""

    path: Path = Path()
    targets: tuple[str, ...] = ()

    @property
    def has_boxes(self) -> bool:
        return "height" in self.places

    def boxes(self) -> dict[str, list[Place]]:
        """Return each file's boxes, one for each of its rows."""
        found = defaultdict(list)
        for file, place in self.keys.values() if self.has_boxes else ():
            found[file].append(Place(**dict(zip(self.places, place, strict=True))))
        return found

    @property
    def files(self) -> list[str]:
        return sorted({file for file, _ in self.entries})
