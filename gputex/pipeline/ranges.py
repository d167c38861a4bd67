"""Finding one intensity range for all the files of a job."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.core.messages import inform, warn
from gputex.features.common.intensities import Range
from gputex.features.family import Family, ranged_parts
from gputex.features.inputs import to_batch
from gputex.features.ranges import checked_range, extremes, widened
from gputex.io.images import open_pages
from gputex.io.page import EIGHT_BITS, Channel, Page

from .units import Unit, strip_rows


class Reading(NamedTuple):
    file: str
    depth: str
    low: float = np.inf
    high: float = -np.inf


@dataclass(frozen=True)
class Survey:
    """Reads the depth of each page of a unit, and with ``pixels`` its extremes. A file that fails is passed over."""

    folder: Path
    channel: Channel
    pixels: bool

    def __call__(self, unit: Unit) -> list[Reading]:
        readings, part = [], unit.part
        for name in unit.files:
            with (
                suppress(ValueError, OSError, MemoryError),
                open_pages(self.folder / name, self.channel, part.first, part.bookmark) as pages,
            ):
                readings += [
                    Reading(
                        name, page.depth, *(page_extremes(page, part.top, part.bottom) if self.pixels else ())
                    )
                    for page in islice(pages, part.pages)
                ]
        return readings


def page_extremes(page: Page, top: int = 0, bottom: int | None = None) -> tuple[float, float]:
    step = strip_rows(page.shape[1], 1)
    stop = min(bottom or page.shape[0], page.shape[0])
    strips = [extremes(to_batch(page.window(slice(y, min(y + step, stop))))) for y in range(top, stop, step)]
    return min(low for low, _ in strips), max(high for _, high in strips)


class Intensities(NamedTuple):
    depths: tuple[str, ...] = ()
    measured: bool = False
    """Whether a range came from the pixels, so that it must be stored with the result."""


def settle_ranges(
    features: Family,
    given: object,
    trained_on: Sequence[str] | None,
    survey: Callable[[bool, bool], Iterator[Reading]],
) -> Intensities:
    """Give every family that needs a range the job's. ``trained_on`` holds a model's depths.

    ``survey(pixels, sample)`` reads headers or pixels, of all files or of a few.
    """
    families = ranged_parts(features)
    chosen = checked_range(given)
    if chosen and not families:
        raise ValueError(
            "--value-range is for glcm and amt features; the others depend on the pixels' order alone"
        )
    for family in families:
        family.value_range = chosen or checked_range(family.value_range)
    if all(family.value_range == "image" for family in families):
        return Intensities()

    examples = {reading.depth: reading.file for reading in survey(False, False)}
    if (
        trained_on
        and not chosen
        and (other := next((depth for depth in examples if depth not in trained_on), None))
    ):
        raise ValueError(
            f"{examples[other]} is {other}, but the model was trained on {' and '.join(trained_on)} images; "
            "give --value-range with the range of these files that matches the training range"
        )
    if isinstance(chosen, tuple):
        _doubt(chosen, survey(True, True))
    unsettled = [family for family in families if family.value_range is None]
    if unsettled and len(examples) > 1:
        mixture = " and ".join(f"{file} is {depth}" for depth, file in examples.items())
        raise ValueError(
            f"the files differ in depth: {mixture}; convert them to one depth, or give --value-range"
        )
    measured = bool(unsettled) and any(depth != EIGHT_BITS for depth in examples)
    found = _common_range(survey(True, False)) if measured else (0.0, 255.0)
    for family in unsettled:
        family.value_range = found
    return Intensities(tuple(sorted(examples)), measured)


def _doubt(given: tuple[float, float], readings: Iterable[Reading]) -> None:
    """Warn of a range that a typical image mostly lies outside, or hardly fills."""
    if spans := [(low, high) for _, _, low, high in readings if low < high]:
        low, high = np.median(spans, axis=0)
        shared = min(high, given[1]) - max(low, given[0])
        if shared < (high - low) / 2 or shared < (given[1] - given[0]) / 8:
            warn(
                f"A typical image runs from {low:g} to {high:g}, "
                f"which fits --value-range {given[0]:g},{given[1]:g} badly."
            )


def _common_range(readings: Iterable[Reading]) -> Range:
    by_file: dict[str, tuple[float, float]] = {}
    for file, _, low, high in readings:
        if low <= high:
            known = by_file.get(file, (low, high))
            by_file[file] = min(low, known[0]), max(high, known[1])
    lows, highs = np.array(list(by_file.values()) or [(0.0, 1.0)]).T
    low, high = widened(float(lows.min()), float(highs.max()))
    inform(f"The intensity range of these files is {low!r} to {high!r}; --value-range replaces it.")
    if np.median(highs - lows) < (high - low) / 4 and by_file:
        widest = list(by_file)[int(np.maximum(highs - np.median(highs), np.median(lows) - lows).argmax())]
        warn(
            f"Most images use under a quarter of that range, as one hot pixel can cause; {widest} reaches furthest. "
            f"A typical one runs from {np.median(lows):g} to {np.median(highs):g}. Consider --value-range."
        )
    return low, high
