"""Finding the files, masks and DICOM slices that a label table's cells name."""

import hashlib
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import NIFTI, NRRD, suffix_of
from gputex.io.masks.volumes import is_one_picture, names_its_structures

from .sheets import is_frame, path_of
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


Known = TypeVar("Known")

_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how our tables spell a name that is not UTF-8


def _spellings(cell: str) -> Iterator[str]:
    """What a cell may mean, however its slashes, spaces and accents are written."""
    unescaped = _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), cell)
    for text in (cell, unescaped, cell.strip(), cell.strip().replace("\\", "/")):
        if text and "\0" not in text and len(text) < 1024:
            yield from (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))


def _name_in(folder: Path, cell: str) -> str | None:
    found = filter(os.path.exists, (folder / name for name in _spellings(cell)))
    return next((Path(os.path.relpath(path, folder)).as_posix() for path in found), None)


def image_named(files: DicomFiles, cell: str) -> str | None:
    """The name of a file in the folder. Any slice of a DICOM series, and its folder, stand for its first slice."""
    if (name := _name_in(files.folder, cell)) is None:
        return None
    return files.first_slice(name) if (files.folder / name).is_file() else files.series_under(name)


def slice_finder(files: DicomFiles) -> Callable[[str], NamedSlice | None]:
    @cache
    def pages(first: str) -> dict[str, int]:
        series = files.series_of(first)
        numbers = {name: k for k, name in enumerate(series)}
        return {name: numbers[original] for name, original in files.originals(series).items()}

    def named(cell: str) -> NamedSlice | None:
        if not (name := _name_in(files.folder, cell)) or not (files.folder / name).is_file():
            return None
        return NamedSlice(name, pages(series[0])[name]) if (series := files.series_of(name)) else None

    return cache(named)


def stored_slice_finder(series: Iterable[Sequence[str]]) -> Callable[[str], NamedSlice | None]:
    """The same from the series that a table of features lists."""
    return partial(
        known_as, {name: NamedSlice(name, k) for slices in series for k, name in enumerate(slices)}
    )


def known_as(known: Mapping[str, Known], cell: str) -> Known | None:
    """As `image_named`, but without looking at any folder, from all the names that each file goes by."""
    return next((known[name] for name in map(posixpath.normpath, _spellings(cell)) if name in known), None)


def mask_named(folders: Sequence[Path], cell: str) -> Path | None:
    """In the first of the folders that has it."""
    paths = (folder / name for folder in folders for name in _spellings(cell))
    return next((path.absolute() for path in paths if os.path.isfile(path)), None)  # noqa: PTH113


def mask_number(cell: str) -> int:
    """A `Place.mask` that any table which names the mask alike gives it."""
    name = posixpath.normpath(unicodedata.normalize("NFC", cell.strip().replace("\\", "/")))
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:6]) + 1


class Lookup(NamedTuple):
    """How the cells that name files are resolved."""

    folder: Path
    image: Callable[[str], str | None]
    mask: Callable[[str], Path | None] | None
    """None if masks play no part."""

    has_structures: Callable[[Iterable[Path]], bool]
    """Whether the job's objects have names, given the masks that the table lists."""

    slices: Slices = Slices()

    @staticmethod
    def among(
        files: DicomFiles, table: Any, mask_folder: Path | None = None, masks: Sequence[str] = ()
    ) -> "Lookup":
        """A mask's path starts at the folder of masks, at that of the images, or at the table's."""
        folders = list(filter(None, (mask_folder, files.folder, path_of(table).parent)))

        def has_structures(listed: Iterable[Path]) -> bool:
            in_folder = (mask_folder / name for name in masks) if mask_folder else ()
            return any(map(names_its_structures, list(listed) or in_folder))

        def image(cell: str) -> str | None:
            found = image_named(files, cell)
            if found is None and is_frame(table) and cell:  # a program's paths start at its current folder
                return image_named(files, str(Path(cell).absolute()))
            return found

        return Lookup(files.folder, cache(image), cache(partial(mask_named, folders)), has_structures)

    @staticmethod
    def in_stored(table: Path, known: Mapping[str, str], with_masks: bool, with_structures: bool) -> "Lookup":
        """For a table of features, whose files need not be there any more."""
        return Lookup(
            table, partial(known_as, known), Path if with_masks else None, lambda _: with_structures
        )
