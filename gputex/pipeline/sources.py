"""A first pass over a job's files, for what must be known before any feature is computed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.core.batch import Channel
from gputex.features.ranges import extremes
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import ImageSource

from .units import Part, Unit, strip_rows
from .workers import Workers


class Summary(NamedTuple):
    """Of one page, or a part of one."""

    file: str
    depth: str
    low: float = np.inf
    high: float = -np.inf


@dataclass(frozen=True)
class _Summariser:
    """Reads the depth of each page of a unit, and with ``pixels`` its extremes. A file that fails is passed over."""

    folder: Path
    channel: Channel
    pixels: bool

    def __call__(self, unit: Unit) -> list[Summary]:
        summaries, part = [], unit.part
        for name in unit.files:
            with (
                suppress(ValueError, OSError, MemoryError),
                open_sources(self.folder / name, part.first, part.bookmark) as pages,
            ):
                summaries += [self._summary(name, page, part) for page in islice(pages, part.pages)]
        return summaries

    def _summary(self, name: str, page: ImageSource, part: Part) -> Summary:
        if not self.pixels:
            return Summary(name, page.depth)
        grey = as_grey(page, self.channel)
        strips = part.strips(page.shape, strip_rows(page.shape[1], 1))
        lows, highs = zip(*(extremes(grey.read(strip)) for strip in strips), strict=True)
        return Summary(name, page.depth, min(lows), max(highs))


@dataclass(frozen=True)
class Sources:
    """The units of a job, and the workers that can read them."""

    folder: Path
    units: Sequence[Unit]
    channel: Channel
    workers: Workers

    def headers(self) -> Iterator[Summary]:
        return self._summaries(self.units, False, "headers")

    def pixels(self) -> Iterator[Summary]:
        return self._summaries(self.units, True, "range")

    def some_pixels(self) -> Iterator[Summary]:
        """Those of a few dozen files at most, from all over the job."""
        few = [unit._replace(files=unit.files[:4]) for unit in self.units[:: len(self.units) // 8 + 1]]
        return self._summaries(few, True, "range")

    def _summaries(self, units: Sequence[Unit], pixels: bool, stage: str) -> Iterator[Summary]:
        results = self.workers.map(_Summariser(self.folder, self.channel, pixels), units)
        return chain.from_iterable(self.workers.counted(stage, results, [len(unit.files) for unit in units]))
