"""Finding the image files in a folder, and accounting for everything else in it."""

import errno
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gputex.core.errors import InputError
from gputex.io.images.formats import driver_for_bare_samples
from gputex.io.images.npy import holds_planes
from gputex.io.images.side_cars import is_side_car
from gputex.io.images.suffixes import (
    READABLE,
    is_dicom,
    names_an_image,
    start_of,
    stem_of,
    suffix_of,
    why_unreadable,
)

from .failures import Failure, cause_of

_SYSTEM_NAMES = (
    "__MACOSX",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
)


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


class _Search:
    def __init__(self, folder: Path, masks_for: Path | None, stacks: bool) -> None:
        self.found, self._masks_for = Found(folder), masks_for
        self._most_axes = 3 if masks_for or stacks else 2
        self._root = Path(os.path.realpath(folder))
        self._visited: set[Path] = set()
        self._linked_folders: deque[str] = deque()
        self._linked_files: list[str] = []

    def run(self) -> Found:
        """Links are followed last, so that whatever lies in the folder itself is found under its own name."""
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
            if entry.is_symlink():
                self._linked_folders.append(name)
            else:
                self._walk(f"{name}/")
        elif not entry.is_file():
            if entry.is_symlink() and not Path(entry).exists() and (names_an_image(name) or not suffix):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        elif (
            suffix in READABLE
            or driver_for_bare_samples(Path(entry))
            or is_dicom(name, start_of(Path(entry)))
        ):
            self.found.names.append(name)
            if entry.is_symlink():
                self._linked_files.append(name)
        elif cause := why_unreadable(entry.name, start_of(Path(entry))):
            self.found.failures.append(Failure(name, cause))
        else:
            (self.found.side_cars if is_side_car(entry.name) else self.found.others).append(name)

    def _drop_links_to_other_classes(self) -> None:
        names = set(self.found.names)
        for name in self._linked_files:
            if (real := self._real(name)).is_relative_to(self._root):
                target = real.relative_to(self._root).as_posix()
                if target in names and "/" in target and target.partition("/")[0] != name.partition("/")[0]:
                    self.found.links.append(name)
        self.found.names = list(names - set(self.found.links))

    def _drop_arrays_that_are_no_images(self) -> None:
        arrays = {name for name in self.found.names if suffix_of(name) == ".npy"}
        if arrays:
            beside_images = self._masks_for is not None and self._masks_for.samefile(self.found.folder)
            stems = {stem_of(name) for name in self.found.names if name not in arrays and not beside_images}
            dropped = {
                name
                for name in arrays
                if stem_of(name) in stems or not holds_planes(self.found.folder / name, self._most_axes)
            }
            self.found.names = [name for name in self.found.names if name not in dropped]
            self.found.others += sorted(dropped)


def find_images(source: Path, masks_for: Path | None = None, *, stacks: bool = False) -> Found:
    """The images in a folder and its sub-folders, by sorted name; or the one file that is named.

    If they are the masks for the images of a folder, or ``stacks`` are wanted, more arrays count.
    """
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
