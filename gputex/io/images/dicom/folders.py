"""The DICOM series among a job's files."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise, starmap
from pathlib import Path

from gputex.core.errors import InputError
from gputex.io.images.source import ImageError
from gputex.io.images.suffixes import is_dicom_file

from .headers import Header, read_header
from .series import Stack, are_parts, copy_key, fill_space, find_series


def _pattern(name: str) -> str:
    """Return a file's name without its serial number or identifier."""
    return re.sub(r"[\da-f.-]*\d[\da-f.-]*", "0", posixpath.basename(name).lower())


class DicomFiles:
    """The DICOM files under a folder, each of whose headers is read at most once. Names are relative to the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._headers: dict[str, Header | None] = {}
        self._series: dict[str, dict[str, tuple[str, ...]]] = {}

    def header(self, name: str) -> Header | None:
        """Return a file's header; None for another kind of file, or a damaged one, whose reading names the cause."""
        if name not in self._headers:
            self._headers[name] = None
            with suppress(ImageError):
                if is_dicom_file(self.folder, name):
                    self._headers[name] = read_header(self.folder / name)
        return self._headers[name]

    def headers_read(self) -> list[Header]:
        return list(filter(None, self._headers.values()))

    def holds_structures(self, name: str) -> bool:
        return bool((header := self.header(name)) and header.kind == "structures")

    def series_of(self, name: str) -> tuple[str, ...]:
        """Return the files of a slice's series, in the order of its pages; none for any other file."""
        header = self.header(name)
        if header is None or not header.may_be_slice:
            return ()
        return self._series_in(posixpath.dirname(name)).get(name, ())

    def originals(self, series: Iterable[str]) -> dict[str, str]:
        """Return, for each file of a series, the one that is read: itself, unless it is a copy."""
        firsts: dict[object, str] = {}
        return {
            name: firsts.setdefault(copy_key(header) if (header := self.header(name)) else name, name)
            for name in series
        }

    def first_slice(self, name: str) -> str:
        """Return the name by which a file's rows go: that of the first slice of its series, or else its own."""
        return (self.series_of(name) or [name])[0]

    def series_under(self, directory: str) -> str | None:
        """Return the first slice of the one series in a folder and its sub-folders; or else its one DICOM image."""
        folders = [self._name(Path(folder)) for folder, _, _ in os.walk(self.folder / directory)]
        found = {files[0] for folder in folders for files in self._series_in(folder).values()}
        if not found:
            found = {self._name(header.path) for folder in folders for header in self._pictures_in(folder)}
        if len(found) > 1:
            kind = "DICOM series or images" if any(map(self.header, found)) else "runs of numbered slices"
            raise InputError(f"{self.folder / directory} holds {len(found)} {kind}; name a slice of one")
        return next(iter(found), None)

    def parted(self, names: Iterable[str]) -> list[list[str]]:
        """Return the groups of volumes that seem parts of one, as when a disc's folders hold only so many files."""
        by_series = defaultdict(list)
        for name in names:
            if (header := self.header(name)) and header.series and header.frames:
                by_series[header.series, header.patient].append(name)
        several = (volumes for volumes in by_series.values() if volumes[1:])
        return [
            volumes
            for volumes in several
            if any(starmap(are_parts, pairwise(filter(fill_space, map(self._frames, volumes)))))
        ]

    def _frames(self, name: str) -> Stack:
        headers = filter(None, map(self.header, self.series_of(name) or [name]))
        return [frame for header in headers for frame in header.frames]

    def _name(self, path: Path) -> str:
        name = Path(os.path.relpath(path, self.folder)).as_posix()
        return "" if name == "." else name

    def _names_in(self, directory: str) -> list[str]:
        names = sorted(name for name in os.listdir(self.folder / directory) if not name.startswith("."))  # noqa: PTH208
        return [posixpath.join(directory, name) for name in names]

    def _pictures_in(self, directory: str) -> list[Header]:
        headers = map(self.header, self._names_in(directory))
        return [header for header in headers if header and header.kind == "pictures"]

    def _unreadable_in(self, directory: str) -> list[str]:
        names = self._names_in(directory)
        return [name for name in names if not self.header(name) and (self.folder / name).is_file()]

    def _series_in(self, directory: str) -> dict[str, tuple[str, ...]]:
        if directory not in self._series:
            found = [
                [posixpath.join(directory, path.name) for path in paths]
                for paths in find_series(self._pictures_in(directory))
            ]
            # A lost slice at either end leaves no gap, so a damaged file counts to the series that it is named like.
            damaged = {name: _pattern(name) for name in self._unreadable_in(directory)} if found else {}
            self._series[directory] = {}
            for files in found:
                patterns = set(map(_pattern, files)) if damaged else set()
                lost = (name for name, pattern in damaged.items() if pattern in patterns)
                self._series[directory] |= dict.fromkeys(files, (*files, *lost))
        return self._series[directory]
