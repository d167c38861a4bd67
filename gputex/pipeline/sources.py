"""A first pass over a job's files, for what must be known before any feature is computed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gputex.core.channels import Channel, numbered_channel
from gputex.features.ranges import extremes
from gputex.io.images.channels import channel_names, find_channels
from gputex.io.images.formats import first_and_all, open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import ImageSource
from gputex.io.masks.reading import Mask, open_mask, read_under

from .quantiles import Sketch, sketch_of
from .units import Part, Unit, strip_rows
from .workers import Workers

Wanted: TypeAlias = Literal["headers", "channels", "pixels", "pixels under masks"]


class Summary(NamedTuple):
    """Of one page, or a part of one. If its pixels were read, of one channel."""

    file: str
    depth: str
    shape: tuple[int, ...]
    low: float = np.inf
    high: float = -np.inf
    sketches: Sequence[Sketch] = ()
    place: int = 0
    """That channel's, among the job's."""

    channels: tuple[tuple[int, str], ...] = ()
    """The number and the name of each of the job's, if they were asked for."""

    spacing: tuple[float, ...] | None = None
    """Of a volume whose file gives it."""

    axes: str | None = None
    """Of a volume with a place in the world."""


@dataclass(frozen=True)
class _Summariser:
    """Reads each page of a unit as far as is wanted. A file that fails is passed over."""

    folder: Path
    channel: Channel
    wanted: Wanted

    def __call__(self, unit: Unit) -> list[Summary]:
        summaries, part, masks = [], unit.part, unit.masks if self.wanted == "pixels under masks" else None
        for k, name in enumerate(unit.files):
            opening = open_sources(
                self.folder / name,
                part.first,
                part.bookmark,
                look_beside=unit.look_beside,
                assembly=unit.assembly(k),
            )
            with suppress(ValueError, OSError, MemoryError), opening as sources:
                first, pages = first_and_all(islice(sources, part.pages))
                with open_mask(
                    next(iter(masks[k].each().values())) if masks else None, first, part.first
                ) as mask:
                    summaries += [own for page in pages for own in self._of_page(name, page, mask, part)]
        return summaries

    def _of_page(self, name: str, page: ImageSource, mask: Mask | None, part: Part) -> list[Summary]:
        header = Summary(name, page.depth, page.shape)
        if self.wanted == "headers":
            lattice = page.lattice() if len(page.shape) == 3 and page.lattice else None
            return [header._replace(spacing=lattice.spacing, axes=page.axes) if lattice else header]
        if self.wanted == "channels":
            names = channel_names(page)
            numbers = find_channels(page, self.channel) if isinstance(self.channel, tuple) else names
            return [header._replace(channels=tuple((k, names.get(k, numbered_channel(k))) for k in numbers))]
        grey, objects, found = as_grey(page, self.channel), mask.reader_for(page) if mask else None, []
        for strip in part.strips(page.shape, strip_rows(page, 1)):
            image = read_under(grey, objects, strip)
            found.append([(*extremes(channel), sketch_of(channel)) for channel in image.each_channel()])
        by_channel = (zip(*strips, strict=True) for strips in zip(*found, strict=True))
        return [
            header._replace(low=min(lows), high=max(highs), sketches=sketches, place=place)
            for place, (lows, highs, sketches) in enumerate(by_channel)
        ]


@dataclass(frozen=True)
class Sources:
    """The units of a job, and the workers that can read them."""

    folder: Path
    units: Sequence[Unit]
    channel: Channel
    workers: Workers

    @property
    def ndim(self) -> int:
        return (self.units[0].assembly(0).ndim if self.units else None) or 2

    def headers(self) -> Iterator[Summary]:
        return self._summaries(self.units, "headers")

    def channels(self) -> Iterator[Summary]:
        """Of the pages that have those that are asked for."""
        return self._summaries(self.units, "channels")

    def pixels(self) -> Iterator[Summary]:
        return self._summaries(self.units, "pixels")

    def pixels_under_masks(self) -> Iterator[Summary]:
        """Nothing if the job has no masks."""
        return self._summaries([unit for unit in self.units if unit.masks], "pixels under masks")

    def some_pixels(self) -> Iterator[Summary]:
        """Those of a few dozen files at most, from all over the job."""
        few = [unit._replace(files=unit.files[:4]) for unit in self.units[:: len(self.units) // 8 + 1]]
        return self._summaries(few, "pixels")

    def _summaries(self, units: Sequence[Unit], wanted: Wanted) -> Iterator[Summary]:
        results = self.workers.map(_Summariser(self.folder, self.channel, wanted), units)
        stage = "range" if wanted.startswith("pixels") else "headers"
        return chain.from_iterable(self.workers.counted(stage, results, [len(unit.files) for unit in units]))
