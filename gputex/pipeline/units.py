"""Dividing a job's files into units of work. The division depends on the files alone."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gputex.core.batch import Box
from gputex.io.images.formats import open_sources
from gputex.io.images.side_cars import files_of
from gputex.io.images.source import Assembly, ImageSource
from gputex.io.images.suffixes import TIFF, WITH_HEADER, suffix_of
from gputex.io.masks.pairing import MaskChoice
from gputex.io.stamps import FileChanged, Stamp, stamp

from .boxes import Boxes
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
        """Its rows of a page of this shape, or the slices of a volume, ``step`` at a time."""
        stop = min(self.bottom or shape[0], shape[0])
        across = (slice(None),) * (len(shape) - 1)
        return [(slice(top, min(top + step, stop)), *across) for top in range(self.top, stop, step)]


class Unit(NamedTuple):
    """Several whole files, or a part of one."""

    files: tuple[str, ...]
    masks: tuple[MaskChoice, ...] | None
    part: Part = Part()
    look_beside: bool = True
    """False if none of the job's folders holds a side-car file."""

    boxes: tuple[Boxes | None, ...] | None = None
    versions: tuple[Stamp, ...] = ()
    """For a part, those of its `paths` when the file was divided. All parts must see the same."""

    assemblies: tuple[Assembly, ...] = ()
    """For each file, unless all are plain flat images."""

    def assembly(self, k: int) -> Assembly:
        return self.assemblies[k] if self.assemblies else Assembly()

    def each_file(self) -> Iterator["Unit"]:
        for own in (slice(k, k + 1) for k in range(len(self.files))):
            masks, boxes = self.masks and self.masks[own], self.boxes and self.boxes[own]
            yield self._replace(
                files=self.files[own], masks=masks, boxes=boxes, assemblies=self.assemblies[own]
            )

    @property
    def split_file(self) -> str | None:
        """The file of which it is only a part, if any."""
        return None if self.part == Part() else self.files[0]

    @property
    def has_regions(self) -> bool:
        return self.masks is not None or self.boxes is not None

    def paths(self, folder: Path) -> list[str]:
        """All files that its rows depend on. As text, since making a `Path` takes longer than looking at its file."""
        masks = [str(path) for choice in self.masks or () for path in choice.candidates]
        paths = [*(os.path.join(folder, name) for name in self.files), *masks]  # noqa: PTH118
        paths += [str(path) for assembly in self.assemblies for path in assembly.series[1:]]
        return [str(file) for path in paths for file in files_of(Path(path))] if self.look_beside else paths

    @contextmanager
    def unchanged(self, folder: Path) -> Iterator[None]:
        """Round the reading of a part. A change explains any other error, so it replaces that."""
        try:
            yield
        finally:
            if self.versions and self.versions != tuple(map(stamp, self.paths(folder))):
                raise FileChanged(f"{PurePosixPath(self.files[0]).name} changed while it was read")


def pixel_weight(page: ImageSource) -> int:
    """A pixel of many bands counts as that many, since a file may give them only all together."""
    return page.samples if page.samples > 4 else 1


def strip_rows(page: ImageSource, tile: int) -> int:
    return max(1, PART_PIXELS // (math.prod(page.shape[1:]) * pixel_weight(page) * tile)) * tile


def _may_stream(name: str) -> bool:
    return suffix_of(name) in (*TIFF, *WITH_HEADER, ".npy", ".jp2")


def _parts(path: Path, tile: int | None) -> Iterator[Part]:
    held: Part | None = None
    pixels = 0
    with open_sources(path) as pages:
        for number, page in enumerate(pages):
            height, width = page.shape
            in_strips = tile is not None and page.streams and height > strip_rows(page, tile)
            if held and (in_strips or pixels >= PART_PIXELS):
                yield held._replace(pages=number - held.first)
                held = None
            if in_strips and tile:
                rows = strip_rows(page, tile)
                yield from (
                    Part(number, 1, page.bookmark, top, top + rows)
                    for top in range(0, height - tile + 1, rows)
                )
            elif held:
                pixels += height * width * pixel_weight(page)
            else:
                held, pixels = Part(number, None, page.bookmark), height * width * pixel_weight(page)
    if held:
        yield held


def divide(listing: Listing, tile: int | None) -> list[Unit]:
    """Large files that can be read in parts are split; with a ``tile``, their pages too."""
    is_plain = (listing.assemblies.mode, listing.ndim) == ("auto", 2) and not listing.assemblies.series

    def unit(files: list[str], part: Part = Part()) -> Unit:
        masks = None if listing.masks is None else tuple(listing.masks[name] for name in files)
        return Unit(
            tuple(files),
            masks,
            part,
            listing.has_side_cars,
            tuple(map(listing.boxes_of, files)) if listing.boxes else None,
            assemblies=() if is_plain else tuple(map(listing.assembly_of, files)),
        )

    units: list[Unit] = []
    files: list[str] = []
    held = 0
    for name in listing.names:
        # If a file is gone, reading it will name the cause.
        size = sum(
            (stamp(listing.path_of(own)) or (0, 0))[0] for own in listing.assemblies.series.get(name, [name])
        )
        if files and (len(files) == _MOST_FILES or held + size > _MOST_BYTES):
            units.append(unit(files))
            files, held = [], 0
        try:
            large = (
                size > _MOST_BYTES
                and _may_stream(name)
                and listing.ndim == 2
                and name not in listing.assemblies.series
            )
            parts = list(_parts(listing.folder / name, tile)) if large else []
        except (ValueError, OSError):  # reading it will fail too, and name the cause
            parts = []
        if len(parts) > 1:
            versions = tuple(map(stamp, unit([name]).paths(listing.folder)))
            units += [unit([name], part)._replace(versions=versions) for part in parts]
        else:
            files.append(name)
            held += size
    return [*units, unit(files)] if files else units
