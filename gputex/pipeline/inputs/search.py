"""Finding a job's image files in a folder or a list, picking among them, and accounting for all other files."""

import errno
import os
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from gputex.core.errors import Failure, InputError, cause_of
from gputex.core.messages import argument, warn
from gputex.io.images.formats import driver_for_bare_samples
from gputex.io.images.npy import holds_planes
from gputex.io.images.suffixes import (
    READABLE,
    is_dicom,
    is_note,
    is_side_car,
    names_an_image,
    start_of,
    stem_of,
    suffix_of,
    why_no_folder,
    why_unreadable,
)
from gputex.io.labels.sheets import readings
from gputex.io.outlines.formats import format_of, is_outline_file
from gputex.io.text import plain

from .images import Images

_SYSTEM_NAMES = (
    "__MACOSX",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
)
_ROWS_LOOKED_AT = 200


@dataclass
class Found:
    folder: Path
    """The folder to which the names are relative."""

    names: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    """Images of formats that are not read, and folders that could not be searched, each with the cause."""

    links: list[str] = field(default_factory=list)
    """The links that were not followed, as they lead to another part of the same search."""

    others: list[str] = field(default_factory=list)
    """The files that are no images."""

    side_cars: list[str] = field(default_factory=list)
    outlines: list[str] = field(default_factory=list)
    """In a search for masks, the files of outlines, also in formats that are not read."""


def _is_image_by_header(name: str, path: Path) -> bool:
    return bool(driver_for_bare_samples(path)) or is_dicom(name, start_of(path))


class _Search:
    def __init__(self, folder: Path, masks_for: Path | None, stacks: bool) -> None:
        self.found = Found(folder)
        self._masks_for = masks_for
        self._most_axes = 3 if masks_for or stacks else 2
        self._root = Path(os.path.realpath(folder))
        self._visited: set[Path] = set()
        self._linked_folders: deque[str] = deque()
        self._linked_files: list[str] = []

    def run(self) -> Found:
        """Search the folder. Links are followed last, so that what lies in the folder is found under its own name."""
        self._walk("")
        while self._linked_folders:
            name = self._linked_folders.popleft()
            real = self._real(name)
            if real in self._visited or self._root.is_relative_to(real):
                self.found.links.append(name)
            else:
                self._walk(f"{name}/")
        self._drop_links_to_other_classes()
        self._drop_arrays_that_are_no_images()
        self.found.names.sort()
        return self.found

    def _real(self, name: str) -> Path:
        return Path(os.path.realpath(self.found.folder / name))

    def _walk(self, prefix: str) -> None:
        if (real := self._real(prefix)) in self._visited:
            return
        self._visited.add(real)
        try:
            with os.scandir(self.found.folder / prefix) as listed:
                entries = sorted(listed, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise
            self.found.failures.append(Failure(prefix, f"the folder cannot be read: {error.strerror}"))
            return
        for entry in entries:
            if not (entry.name.startswith(".") or entry.name in _SYSTEM_NAMES):
                try:
                    self._add(prefix + entry.name, entry)
                except OSError as error:
                    self.found.failures.append(Failure(prefix + entry.name, cause_of(error)))

    def _add(self, name: str, entry: os.DirEntry[str]) -> None:
        suffix = suffix_of(entry.name)
        if entry.is_dir():
            if cause := why_no_folder(entry.path):
                self.found.failures.append(Failure(name, cause))
            elif entry.is_symlink():
                self._linked_folders.append(name)
            else:
                self._walk(f"{name}/")
        elif not entry.is_file():
            if entry.is_symlink() and not Path(entry).exists() and (names_an_image(name) or not suffix):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        elif suffix in READABLE or _is_image_by_header(name, Path(entry)):
            self.found.names.append(name)
            if entry.is_symlink():
                self._linked_files.append(name)
        elif cause := why_unreadable(entry.name, start := start_of(Path(entry))):
            self.found.failures.append(Failure(name, cause))
        elif is_side_car(entry.name) or is_note(entry.name, start):
            self.found.side_cars.append(name)
        else:
            is_outlines = self._masks_for is not None and format_of(Path(entry))
            (self.found.outlines if is_outlines else self.found.others).append(name)

    def _drop_links_to_other_classes(self) -> None:
        names = set(self.found.names)
        for name in self._linked_files:
            if (real := self._real(name)).is_relative_to(self._root):
                target = real.relative_to(self._root).as_posix()
                if target in names and "/" in target and target.partition("/")[0] != name.partition("/")[0]:
                    self.found.links.append(name)
        self.found.names = list(names - set(self.found.links))

    def _drop_arrays_that_are_no_images(self) -> None:
        found = self.found
        if arrays := {name for name in found.names if suffix_of(name) == ".npy"}:
            beside_images = self._masks_for is not None and self._masks_for.samefile(found.folder)
            stems = {stem_of(name) for name in found.names if name not in arrays and not beside_images}
            alone = (name for name in arrays if stem_of(name) not in stems)
            dropped = arrays - {name for name in alone if holds_planes(found.folder / name, self._most_axes)}
            found.names = [name for name in found.names if name not in dropped]
            found.others += sorted(dropped)


def find_images(source: Path, masks_for: Path | None = None, *, stacks: bool = False) -> Found:
    """Return the images in a folder and its sub-folders, by sorted name; or the one file that is named.

    If they are the masks for the images of a folder, or ``stacks`` are wanted, NumPy files with three axes count too.
    """
    if source.is_file() and masks_for and is_outline_file(source):
        return Found(source.parent, outlines=[source.name])
    if source.is_dir() and (cause := why_no_folder(source)):
        raise InputError(f"{source}: {cause}")
    if source.is_file():
        return Found(source.parent, [source.name])
    if not source.is_dir():
        raise InputError(f"there is no file or folder {source}")
    return _Search(source, masks_for, stacks).run()


def found_among(folder: Path, names: Sequence[str]) -> Found:
    """Return the named files of a folder in their order. Those that are not there are failures."""
    found = Found(folder)
    for name in names:
        if os.path.exists(f"{folder}/{name}"):  # noqa: PTH110
            found.names.append(name)
        else:
            found.failures.append(Failure(name, "there is no such file"))
    return found


def _matches(name: str, pattern: str) -> bool:
    """Whether a pattern fits any run of whole parts of a path, in any letter case. So a folder picks all below it."""
    pattern = pattern.replace("\\", "/").removeprefix("./").replace("**/", "*/").removeprefix("*/").strip("/")
    return fnmatchcase(plain(f"/{name}/"), plain(f"*/{pattern}/*"))


class Selection(NamedTuple):
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    @staticmethod
    def of(images: Images) -> "Selection":
        return Selection(images.include, images.exclude)

    def picks(self, name: str) -> bool:
        if self.include and not any(_matches(name, pattern) for pattern in self.include):
            return False
        return not any(_matches(name, pattern) for pattern in self.exclude)

    def spells_out(self, name: str, doubtful: str) -> bool:
        """Whether a pattern that includes the file names its doubtful suffix or folder, and so calls it an image."""
        return any(_matches(name, pattern) and plain(doubtful) in plain(pattern) for pattern in self.include)

    def warn_of_idle_patterns(self, names: Collection[str]) -> None:
        for option, patterns in self._asdict().items():
            for pattern in patterns:
                if not any(_matches(name, pattern) for name in names):
                    warn(f"{argument(option, repr(pattern))} matches no file.")


def _named_in_table(table: object) -> set[str]:
    rows = (row for sheet in readings(table) for row in sheet.rows[:_ROWS_LOOKED_AT])
    cells = (cell.strip().replace("\\", "/") for row in rows for cell in row)
    return set(filter(names_an_image, cells))


def folder_for(images: Images, mask_folders: Sequence[Path], needs_folder_classes: bool) -> Path:
    """Return the deepest folder that holds all the listed files, or one above it where the other inputs start there.

    A part of a collection, such as one class, must find the same masks and labels as the whole does.
    """
    deepest = Path(images.root)
    named = set() if images.labels is None else _named_in_table(images.labels)
    is_one_class = needs_folder_classes and all(Path(path).parent == deepest for path in images.listed)

    def fit(folder: Path) -> tuple[int, int, bool]:
        way = deepest.relative_to(folder)
        is_mirrored = any((masks / way).is_dir() for masks in mask_folders)
        found = sum(os.path.isfile(folder / name) for name in named)  # noqa: PTH113
        return found, len(way.parts) * is_mirrored, is_one_class and folder == deepest.parent

    return max([deepest, *deepest.parents], key=fit)


def names_from(folder: Path, paths: Sequence[str]) -> list[str]:
    """Return the absolute paths as names from the folder."""
    if listed_folder := next(filter(os.path.isdir, paths), None):
        raise InputError(f"a list takes files, and {listed_folder} is a folder")
    start = len(str(folder).rstrip(os.sep)) + 1
    return [path[start:].replace(os.sep, "/") for path in paths]


def check_class_folders(folder: Path, names: Sequence[str]) -> None:
    """Refuse listed files that lie below the classes' sub-folders, since any stray file moves a list's folder."""
    if deep := next((name for name in names if name.count("/") > 1), None):
        raise InputError(
            f"the listed files do not lie in neighbouring folders, so their classes are not clear: from {folder}, "
            f"one is {deep}. Give the classes with {argument('labels')}"
        )
