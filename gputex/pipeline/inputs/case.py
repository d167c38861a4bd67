"""One input of a job, with all that belongs to it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from gputex.core.messages import argument
from gputex.core.places import Place
from gputex.io.images.source import Assembly, ImageError, ImageSource
from gputex.io.images.suffixes import files_of, suffix_of
from gputex.io.labels.entries import Entry
from gputex.io.masks.choice import MaskChoice
from gputex.io.outlines.formats import parts_of_shapefile

Mode: TypeAlias = Literal["auto", "volume", "slices"]


@dataclass(frozen=True)
class Boxes:
    """The boxes that a label table lists for one file."""

    by_page: Mapping[tuple[int, int], Sequence[Place]]
    """The boxes, keyed by their page and their `Place.mask`."""

    names_pages: bool
    """Whether the table has a column of pages."""

    @staticmethod
    def of(places: Iterable[Place], names_pages: bool) -> "Boxes":
        by_page = defaultdict(list)
        for place in places:
            by_page[place.page, place.mask].append(place)
        return Boxes(dict(by_page), names_pages)

    def check_pages(self, count: int) -> None:
        if count > 1 and not self.names_pages:
            raise ImageError(
                f"it has several pages; give the table of {argument('labels')} a column 'page', from 0"
            )
        if lacking := [page for page, _ in self.by_page if not 0 <= page < count]:
            raise ImageError(f"a box lies on page {lacking[0]}, but its pages are 0 to {count - 1}")


def _joined(folder: Path, name: str) -> str:
    """Join a folder and a name. Only a name with a leading separator or a drive needs the slower `os.path.join`."""
    is_relative = name[0] not in "/\\" and ":" not in name
    return f"{folder}{os.sep}{name}" if is_relative else os.path.join(folder, name)  # noqa: PTH118


class Case(NamedTuple):
    """An image file, a DICOM series or an array. It is a tuple, since a job may hold a million of them."""

    name: str
    """Its path from the job's folder, as tables show it. For a series, that of its first slice."""

    folder: Path = Path()
    series: tuple[str, ...] = ()
    """The names of all its files, if it has several: a series' slices, or an NRRD header and its data."""

    mode: Mode = "auto"
    ndim: int = 2
    has_side_cars: bool = False
    """Whether any of the job's folders holds a side-car file. Otherwise none is looked for."""

    masks: tuple[MaskChoice, ...] = ()
    """Its masks. There are several only if a label table lists them."""

    boxes: Boxes | None = None
    labels: Mapping[tuple[Any, ...], Entry] | None = None
    """Its entries, keyed by the columns that tell its samples apart. With no such column, the one key is empty."""

    patient: object = None
    """What it shares with the cases that must stay in its fold. It is only ever compared, and never shown."""

    shared_mask: str | None = None
    """The name of a mask that ties it to other cases."""

    source: ImageSource | None = None
    """The pixels of an image that is in memory, and has no file."""

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def file(self) -> str:
        """Its path as text, since making a `Path` takes longer than looking at the file."""
        return _joined(self.folder, self.name)

    @property
    def is_series(self) -> bool:
        return bool(self.series) and suffix_of(self.name) != ".nhdr"

    @property
    def is_volume(self) -> bool:
        """Whether the job takes it as a volume, be that whole or as slices."""
        return self.ndim == 3 or self.mode == "slices"

    @property
    def has_regions(self) -> bool:
        """Whether its samples have shapes or sizes of their own, some of which may be too small."""
        return bool(self.masks or self.boxes)

    @property
    def has_outlines(self) -> bool:
        return len(self.masks) == 1 and self.masks[0].is_outlines

    @property
    def assembly(self) -> Assembly:
        return Assembly(self.mode, self.ndim, tuple(self.folder / name for name in self.series))

    def image_files(self) -> list[str]:
        if self.source:
            return []
        return [_joined(self.folder, name) for name in self.series] if self.series else [self.file]

    def files(self) -> list[str]:
        """Return the paths of all files that its rows depend on."""
        paths = self.image_files()
        for mask in self.masks:
            paths += map(str, mask.candidates)
            paths += (str(part) for path in mask.candidates for part in parts_of_shapefile(path).values())
        return [str(file) for path in paths for file in files_of(Path(path))] if self.has_side_cars else paths

    def for_workers(self) -> "Case":
        """Return the case without its labels and its patient, which change no feature."""
        if self.labels is None and self.patient is None:
            return self
        return self._replace(labels=None, patient=None, shared_mask=None)
