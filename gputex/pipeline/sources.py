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
from gputex.io.masks.reading import MaskPages, open_mask

from .quantiles import Sketch, sketch_of
from .units import Part, Unit, strip_rows
from .workers import Workers


class Summary(NamedTuple):
    """Of one page, or a part of one."""

    file: str
    depth: str
    shape: tuple[int, int]
    low: float = np.inf
    high: float = -np.inf
    sketches: Sequence[Sketch] = ()


@dataclass(frozen=True)
class _Summariser:
    """Reads the depth of each page of a unit, and with ``pixels`` its intensities. A file that fails is passed over."""

    folder: Path
    channel: Channel
    pixels: bool

    under_masks: bool = False

    def __call__(self, unit: Unit) -> list[Summary]:
        summaries, part = [], unit.part
        for k, name in enumerate(unit.files):
            with (
                suppress(ValueError, OSError, MemoryError),
                open_sources(
                    self.folder / name, part.first, part.bookmark, look_beside=unit.look_beside
                ) as pages,
                open_mask(unit.masks[k] if unit.masks and self.under_masks else None, part.first) as mask,
            ):
                summaries += [self._summary(name, page, mask, part) for page in islice(pages, part.pages)]
        return summaries

    def _summary(self, name: str, page: ImageSource, mask: MaskPages | None, part: Part) -> Summary:
        if not self.pixels:
            return Summary(name, page.depth, page.shape)
        grey, objects = as_grey(page, self.channel), mask.reader_for(page) if mask else None
        spans, sketches = [], []
        for strip in part.strips(page.shape, strip_rows(page.shape[1], 1)):
            image = grey.read(strip).within(objects(strip) != 0) if objects else grey.read(strip)
            spans.append(extremes(image))
            sketches.append(sketch_of(image))
        return Summary(
            name,
            page.depth,
            page.shape,
            min(low for low, _ in spans),
            max(high for _, high in spans),
            sketches,
        )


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

    def pixels_under_masks(self) -> Iterator[Summary]:
        """Nothing if the job has no masks."""
        return self._summaries([unit for unit in self.units if unit.masks], True, "range", under_masks=True)

    def some_pixels(self) -> Iterator[Summary]:
        """Those of a few dozen files at most, from all over the job."""
        few = [unit._replace(files=unit.files[:4]) for unit in self.units[:: len(self.units) // 8 + 1]]
        return self._summaries(few, True, "range")

    def _summaries(
        self, units: Sequence[Unit], pixels: bool, stage: str, under_masks: bool = False
    ) -> Iterator[Summary]:
        results = self.workers.map(_Summariser(self.folder, self.channel, pixels, under_masks), units)
        return chain.from_iterable(self.workers.counted(stage, results, [len(unit.files) for unit in units]))
