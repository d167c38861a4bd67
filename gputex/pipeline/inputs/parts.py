"""The pieces in which files are read: some pages, some rows of a page, or several whole files."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gputex.core.batch import Box
from gputex.core.blocks import whole_box
from gputex.io.files import FileChanged, Stamp, stamp
from gputex.io.images.source import ImageSource

from .case import Case

PART_PIXELS = 1 << 23
"""The most pixels that are read at once from a file that allows less."""


class Part(NamedTuple):
    """Some pages of a file, or some rows of one page."""

    first: int = 0
    pages: int | None = None
    bookmark: int = 0
    top: int = 0
    bottom: int | None = None

    def strips(self, shape: tuple[int, ...], step: int) -> list[Box]:
        """Return boxes for its rows of a page of this shape, or for the slices of a volume, ``step`` at a time."""
        return self.strips_in(whole_box(shape), step)

    def strips_in(self, box: Box, step: int) -> list[Box]:
        start = max(self.top, box[0].start)
        stop = min(self.bottom or box[0].stop, box[0].stop)
        return [(slice(top, min(top + step, stop)), *box[1:]) for top in range(start, stop, step)]


def pixel_weight(page: ImageSource) -> int:
    """Return how many pixels one counts as. Each of many bands counts, since a file may give them only together."""
    return page.samples if page.samples > 4 else 1


def strip_rows(page: ImageSource, tile: int, coarsening: float = 1) -> int:
    """Return the rows of a strip of whole tiles, on a grid whose pixels are so many times as long as the page's."""
    weight = pixel_weight(page) * max(coarsening, coarsening**-2)
    return max(1, int(PART_PIXELS / (math.prod(page.shape[1:]) * weight * tile))) * tile


def statuses_of(paths: Iterable[str | Path]) -> list[tuple[int, int, int]]:
    """Return each file's size and two times, which change if it is written or replaced. A missing file has none."""
    found = []
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            continue
        found.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return found


class Unit(NamedTuple):
    """What a worker takes at once: several whole cases, or a part of one."""

    cases: tuple[Case, ...]
    part: Part = Part()
    versions: tuple[Stamp, ...] = ()
    """For a part, the stamps of its files when the case was divided. All parts must see the same."""

    state: str = ""
    """A digest that changes whenever one of its image files is written or replaced. It dates from the job's start."""

    @property
    def split_case(self) -> str | None:
        """The name of the case of which it is only a part, if any."""
        return None if self.part == Part() else self.cases[0].name

    @property
    def has_regions(self) -> bool:
        return any(case.has_regions for case in self.cases)

    def files(self) -> list[str]:
        return [path for case in self.cases for path in case.files()]

    def other_files(self) -> list[str]:
        """Return those of its `files` that its state leaves out: masks and side-cars."""
        return [path for case in self.cases if case.masks or case.has_side_cars for path in case.files()]

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise if a part's files have changed once it is read. A change explains any other error, and replaces it."""
        try:
            yield
        finally:
            if self.versions and self.versions != tuple(map(stamp, self.files())):
                raise FileChanged(f"{self.cases[0].path.name} changed while it was read")
