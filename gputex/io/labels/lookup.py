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

from gputex.core.messages import inform
from gputex.io.images.dicom.folders import DicomFiles
from gputex.io.images.suffixes import NIFTI, NRRD, names_an_image, suffix_of
from gputex.io.masks.volumes import is_one_picture, names_its_structures
from gputex.io.text import with_plain_spaces

from .names import FileNames
from .sheets import is_frame, path_of
from .table import refuse

_Value = TypeVar("_Value")

_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how our tables spell a name that is not UTF-8


class NamedSlice(NamedTuple):
    name: str
    page: int


class Slices(NamedTuple):
    """What a job can make of the single DICOM slices that a label table names."""

    named: Callable[[str], NamedSlice | None] = lambda _: None
    """A function that finds the slice that a cell names, if it names one."""

    may_stand_alone: bool = False
    """Whether the job reads files, and is not bound to volumes."""

    are_pages: bool = False
    """Whether the job takes the slices of volumes as pages."""

    def standing_alone(
        self, cells: Mapping[int, str], places: Mapping[str, Mapping[int, Any]], masks: Mapping[int, Path]
    ) -> dict[int, str]:
        """Return, by row, the slices that count as flat images: those with a flat mask, or with a box and no mask."""
        if not self.may_stand_alone or "slice" in places or any(places.get("page", {}).values()):
            return {}
        rows = masks or places.get("height", {})
        named = {row: found.name for row in rows if (found := self.named(cells[row]))}
        return {row: name for row, name in named.items() if not masks or is_one_picture(masks[row])}

    def pages(
        self, cells: Mapping[int, str], files: Mapping[int, str], given: Mapping[int, int]
    ) -> dict[int, int]:
        """Return each row's page, if the rows name several slices of one series, or call each file its own page 0."""
        if not self.are_pages or any(given.values()):
            return {}
        named = {row: found for row in files if (found := self.named(cells[row]))}
        if not given:
            if len({found.name for found in named.values()}) <= len({files[row] for row in named}):
                return {}
            others = {row: file for row, file in files.items() if row not in named}
            whole = [
                row for row, file in others.items() if self.named(file) or suffix_of(file) in NIFTI + NRRD
            ]
            refuse([f"row {row}: it names a whole volume, and other rows single slices" for row in whole])
        return {row: named_slice.page for row, named_slice in named.items()}


def _spellings(cell: str) -> Iterator[str]:
    """Yield the names that a cell may mean, however its slashes, spaces and accents are written."""
    unescaped = _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), cell)
    for text in (cell, unescaped, cell.strip(), with_plain_spaces(cell).replace("\\", "/")):
        if text and "\0" not in text and len(text) < 1024:
            yield from (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))


def _name_in(folder: Path, cell: str) -> str | None:
    found = filter(os.path.exists, (folder / name for name in _spellings(cell)))
    return next((Path(os.path.relpath(path, folder)).as_posix() for path in found), None)


def _image_named(files: DicomFiles, cell: str) -> str | None:
    """Return the name of the file that a cell means. A DICOM series' slices and folder stand for its first slice."""
    if (name := _name_in(files.folder, cell)) is None:
        return None
    return files.first_slice(name) if (files.folder / name).is_file() else files.series_under(name)


def _images_under(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        start = Path(os.path.relpath(parent, folder)).as_posix()
        images = (name for name in names if names_an_image(name) and not name.startswith("."))
        yield from (name if start == "." else f"{start}/{name}" for name in images)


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
    """Return a finder like that of `slice_finder`, for the series that a table of features lists."""
    known = {name: NamedSlice(name, k) for slices in series for k, name in enumerate(slices)}
    return partial(_known_as, known)


def _known_as(known: Mapping[str, _Value], cell: str) -> _Value | None:
    """Return what ``known`` has for any spelling of a cell, without looking at a folder."""
    return next((known[name] for name in map(posixpath.normpath, _spellings(cell)) if name in known), None)


def _mask_named(folders: Sequence[Path], cell: str) -> Path | None:
    """Return the path of the mask that a cell names, in the first of the folders that has it."""
    paths = (folder / name for folder in folders for name in _spellings(cell))
    return next((path.absolute() for path in paths if os.path.isfile(path)), None)  # noqa: PTH113


def mask_number(cell: str) -> int:
    """Return a mask's `Place.mask`, which is the same in every table that names the mask alike."""
    name = posixpath.normpath(unicodedata.normalize("NFC", cell.strip().replace("\\", "/")))
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:6]) + 1


class Lookup(NamedTuple):
    """How the cells that name files are resolved."""

    folder: Path
    image: Callable[[str], str | None]
    mask: Callable[[str], Path | None] | None
    """A function that finds the mask that a cell names; None if masks play no part."""

    has_structures: Callable[[Iterable[Path]], bool]
    """Whether the job's objects have names, given the masks that the table lists."""

    names: Callable[[], FileNames]
    """A function that lists all the images, for cells that `image` does not find."""

    slices: Slices = Slices()
    tile: int | None = None

    def may_name_image(self, cell: str) -> bool:
        return bool(self.image(cell) or self.names().match(cell))

    def for_column(self, cells: Iterable[str]) -> "Lookup":
        """Return the lookup that also finds ids and foreign paths among these cells, where each means just one file."""
        direct = {cell: self.image(cell) for cell in cells}
        if not (lost := [cell for cell, name in direct.items() if not name and cell.strip()]):
            return self
        matched = self.names().matched(lost, filter(None, direct.values()))
        if matched:
            cell, name = next(iter(matched.items()))
            inform(
                f"{len(matched)} of the label table's cells match a file by its end, as {cell} does {name}."
            )
        named = self.slices.named
        return self._replace(
            image=lambda cell: self.image(matched.get(cell, cell)),
            slices=self.slices._replace(named=lambda cell: named(matched.get(cell, cell))),
        )

    @staticmethod
    def among(
        files: DicomFiles, table: Any, mask_folder: Path | None = None, masks: Sequence[str] = ()
    ) -> "Lookup":
        """Return the lookup among files. A mask's path starts at the folder of the masks, the images or the table."""
        folders = list(filter(None, (mask_folder, files.folder, path_of(table).parent)))

        def has_structures(listed: Iterable[Path]) -> bool:
            in_folder = (mask_folder / name for name in masks) if mask_folder else ()
            return any(map(names_its_structures, list(listed) or in_folder))

        def image(cell: str) -> str | None:
            found = _image_named(files, cell)
            if found is None and (own := _name_in(start := path_of(table).parent.absolute(), cell)):
                found = _image_named(files, str(start / own))  # for a DataFrame, that is the current folder
                return found if is_frame(table) or not (found or "").startswith("../") else None
            return found

        names = cache(lambda: FileNames(_images_under(files.folder)))
        return Lookup(files.folder, cache(image), cache(partial(_mask_named, folders)), has_structures, names)

    @staticmethod
    def in_stored(table: Path, known: Mapping[str, str], with_masks: bool, with_structures: bool) -> "Lookup":
        """Return the lookup in a table of features, whose files need not be there any more."""
        mask = Path if with_masks else None
        return Lookup(
            table, partial(_known_as, known), mask, lambda _: with_structures, cache(lambda: FileNames(known))
        )
