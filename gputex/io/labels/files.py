"""The files that a table's cells name."""

import hashlib
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from gputex.io.images.dicom.folders import DicomFiles

from .slices import NamedSlice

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
