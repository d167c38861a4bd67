"""A first pass over a job's files, for what must be known before any feature is computed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple, Protocol, TypeVar

from gputex.backends.threads import Result
from gputex.core.arrays import EIGHT_BITS
from gputex.core.channels import ALL, Channel, numbered_channel
from gputex.features.ranges import Spread, spread_of
from gputex.io.images.grey import channel_names, find_channels
from gputex.io.images.source import ImageError, ImageSource
from gputex.io.images.suffixes import JPEG, suffix_of
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Part, Unit, strip_rows
from gputex.pipeline.inputs.scene import open_pages, open_scenes
from gputex.pipeline.inputs.view import View

Fact = TypeVar("Fact")

_MANY_FILES = 1000
_WITHOUT_SPACING = frozenset((*JPEG, ".png", ".bmp", ".gif", ".webp", ".npy"))


class UnitRunner(Protocol):
    def map_units(
        self, stage: str, work: Callable[[Unit], Result], units: Sequence[Unit]
    ) -> Iterator[Result]:
        """Yield the result of ``work`` on each unit, and report the progress under the stage's name."""


class PageHeader(NamedTuple):
    file: str
    depth: str
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    axes: str | None
    """The directions of its axes, if it is a volume with a place in the world."""

    channels: tuple[tuple[int, str], ...]
    """The number and the name of each channel, if several are asked for and the page has them."""


class PageValues(NamedTuple):
    """What the pixels of one channel of a page, or of a part of it, are like."""

    file: str
    channel: int
    """The index of the channel in the job's list of channels."""

    spreads: Sequence[Spread]
    """The spread of the values in each strip."""


def _may_have_spacing(case: Case) -> bool:
    return not case.source and (case.has_side_cars or suffix_of(case.name) not in _WITHOUT_SPACING)


def _channels(page: ImageSource, asked: Channel) -> tuple[tuple[int, str], ...]:
    if asked == ALL or isinstance(asked, tuple):
        with suppress(ImageError):
            names = channel_names(page)
            numbers = find_channels(page, asked) if isinstance(asked, tuple) else names
            return tuple((k, names.get(k, numbered_channel(k))) for k in numbers)
    return ()


def _headers(asked: Channel, case: Case, part: Part) -> Iterator[PageHeader]:
    with open_pages(case, part) as pages:
        for page in pages:
            axes = page.axes if len(page.shape) == 3 else None
            yield PageHeader(case.name, page.depth, page.shape, page.spacing(), axes, _channels(page, asked))


def _values(view: View, under_masks: bool, case: Case, part: Part) -> Iterator[PageValues]:
    with open_scenes(case if under_masks else case._replace(masks=(), boxes=None), view, part) as scenes:
        for scene in scenes:
            strips = map(scene.read_inside, part.strips(scene.shape, strip_rows(scene.source, 1)))
            spreads = [list(map(spread_of, strip.each_channel())) for strip in strips]
            for channel, of_channel in enumerate(zip(*spreads, strict=True)):
                yield PageValues(case.name, channel, of_channel)


def _of_unit(look: Callable[[Case, Part], Iterator[Fact]], unit: Unit) -> list[Fact]:
    """Return what ``look`` finds in a unit's cases. A file that fails is passed over; it names its cause later."""
    found: list[Fact] = []
    for case in unit.cases:
        with suppress(ValueError, OSError, MemoryError):
            found += list(look(case, unit.part))
    return found


@dataclass(frozen=True)
class FirstPass:
    """Answers to questions about a job's files, which are read only as far as each question needs."""

    units: Sequence[Unit]
    runner: UnitRunner
    is_for_map: bool = False
    """Whether the job takes one scene, and keeps its grid."""

    channel: Channel = None

    @property
    def ndim(self) -> int:
        return self.units[0].cases[0].ndim

    @cached_property
    def headers(self) -> list[PageHeader]:
        return self._each_page("headers", partial(_headers, self.channel)) if self.units else []

    def depths(self) -> dict[str, str]:
        """Return each depth that occurs, with a file that has it."""
        return {page.depth: page.file for page in self.headers}

    def eight_bit_example(self) -> str | None:
        """Of very many small files, return one if the first of every unit has 8 bits. The others are not opened."""
        if self.ndim == 3 or sum(len(unit.cases) - 1 for unit in self.units) < _MANY_FILES:
            return None
        firsts = replace(self, units=[unit._replace(cases=unit.cases[:1]) for unit in self.units]).depths()
        return firsts.get(EIGHT_BITS) if len(firsts) == 1 else None

    def values(self, view: View, *, under_masks: bool = False) -> list[PageValues]:
        return self._each_page("range", partial(_values, view, under_masks))

    def of_masked_cases(self) -> "FirstPass":
        return replace(self, units=[unit for unit in self.units if unit.cases[0].masks])

    def of_cases_with_spacing(self) -> "FirstPass":
        """Return a pass without the photographs, whose formats have no spacing. Most jobs then read nothing."""
        units = (unit._replace(cases=tuple(filter(_may_have_spacing, unit.cases))) for unit in self.units)
        kept = [unit for unit in units if unit.cases]
        return self if kept == self.units else replace(self, units=kept)

    def of_few_cases(self) -> "FirstPass":
        """Return a pass over a few dozen cases at most, from all over the job."""
        spread = self.units[:: len(self.units) // 8 + 1]
        return replace(self, units=[unit._replace(cases=unit.cases[:4]) for unit in spread])

    def _each_page(self, stage: str, look: Callable[[Case, Part], Iterator[Fact]]) -> list[Fact]:
        return list(chain.from_iterable(self.runner.map_units(stage, partial(_of_unit, look), self.units)))
