"""Dividing a job's files into units of work. The division depends on the files alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.core.batch import Box
from gputex.io.images.formats import open_sources

from .listing import Listing

PART_PIXELS = 1 << 23
"""The most pixels that are read at once from a file that allows less."""

_MOST_FILES = 128
_MOST_BYTES = 2 << 20


class Part(NamedTuple):
    """Some pages of a file, or some rows of one page."""

    first: int = 0
    pages: int | None = None
    bookmark: int = 0
    top: int = 0
    bottom: int | None = None

    def strips(self, shape: tuple[int, ...], step: int) -> list[Box]:
        """Its rows of a page of this shape, ``step`` at a time."""
        stop = min(self.bottom or shape[0], shape[0])
        return [np.s_[top : min(top + step, stop), :] for top in range(self.top, stop, step)]


class Unit(NamedTuple):
    """Several whole files, or a part of one."""

    files: tuple[str, ...]
    masks: tuple[tuple[Path, ...], ...] | None
    part: Part = Part()

    @property
    def split_file(self) -> str | None:
        """The file of which it is only a part, if any."""
        return None if self.part == Part() else self.files[0]

    def paths(self, folder: Path) -> list[Path]:
        return [folder / name for name in self.files] + [path for paths in self.masks or () for path in paths]


def strip_rows(width: int, tile: int) -> int:
    return max(1, PART_PIXELS // (width * tile)) * tile


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # reading it will fail too, and name the cause
        return 0


def _parts(path: Path, tile: int | None) -> Iterator[Part]:
    held: Part | None = None
    pixels = 0
    with open_sources(path) as pages:
        for number, page in enumerate(pages):
            height, width = page.shape
            in_strips = tile is not None and page.streams and height > strip_rows(width, tile)
            if held and (in_strips or pixels >= PART_PIXELS):
                yield held._replace(pages=number - held.first)
                held = None
            if in_strips and tile:
                rows = strip_rows(width, tile)
                yield from (
                    Part(number, 1, page.bookmark, top, top + rows)
                    for top in range(0, height - tile + 1, rows)
                )
            elif held:
                pixels += height * width
            else:
                held, pixels = Part(number, None, page.bookmark), height * width
    if held:
        yield held


def divide(listing: Listing, tile: int | None) -> list[Unit]:
    """Large TIFF files are split; with a ``tile``, their pages too."""

    def unit(files: list[str], part: Part = Part()) -> Unit:
        masks = None if listing.masks is None else tuple(listing.masks[name] for name in files)
        return Unit(tuple(files), masks, part)

    units: list[Unit] = []
    files: list[str] = []
    held = 0
    for name in listing.names:
        size = _size(listing.folder / name)
        if files and (len(files) == _MOST_FILES or held + size > _MOST_BYTES):
            units.append(unit(files))
            files, held = [], 0
        try:
            large_tiff = size > _MOST_BYTES and name.lower().endswith((".tif", ".tiff", ".btf"))
            parts = list(_parts(listing.folder / name, tile)) if large_tiff else []
        except (ValueError, OSError):  # as above
            parts = []
        if len(parts) > 1:
            units += [unit([name], part) for part in parts]
        else:
            files.append(name)
            held += size
    return [*units, unit(files)] if files else units
