"""Dividing a job's files into units of work. The division depends on the files alone."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence

from gputex.io.files import stamp
from gputex.io.images.formats import open_sources
from gputex.io.images.suffixes import TIFF, WITH_HEADER, suffix_of
from gputex.io.outlines.formats import is_outline_file
from gputex.pipeline.inputs import parts
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Part, Unit, pixel_weight, statuses_of
from gputex.pipeline.inputs.view import View
from gputex.pipeline.plan.first_pass import FirstPass

_MOST_FILES = 128
_MOST_BYTES = 2 << 20

UNITS_FOR_A_GPU = 8
_PIXELS_FOR_A_GPU = 1 << 22
"""Up to so many units are joined for a GPU, while they hold no more than so many pixels."""


def _may_stream(case: Case) -> bool:
    suffixes = (*TIFF, *WITH_HEADER, ".npy", ".jp2")
    return case.ndim == 2 and not case.series and suffix_of(case.name) in suffixes


def _parts_of(case: Case, tile: int | None, view: View) -> Iterator[Part]:
    """Yield a flat file's pages in runs of a bounded size. With a ``tile``, divide a large page into strips too."""
    held: Part | None = None
    pixels = 0
    has_picture_mask = any(not is_outline_file(path) for mask in case.masks for path in mask.candidates)
    with open_sources(case.path, look_beside=case.has_side_cars) as pages:
        for number, page in enumerate(pages):
            frame = view.frame(page)
            rows = frame.content[0]
            # A mask that is a picture is resampled whole, which each strip would do anew.
            streams = frame.source.streams and not (frame.regridding and has_picture_mask)
            step = frame.strip_rows(tile) if tile and streams else rows.stop
            in_strips = rows.stop - rows.start > step
            if held and (in_strips or pixels >= parts.PART_PIXELS):
                yield held._replace(pages=number - held.first)
                held = None
            if in_strips and tile:
                for top in range(rows.start, rows.stop - tile + 1, step):
                    yield Part(number, 1, page.bookmark, top * (top > rows.start), top + step)
            else:
                pixels = pixels * bool(held) + math.prod(frame.source.shape) * pixel_weight(page)
                held = held or Part(number, None, page.bookmark)
    if held:
        yield held


def _split(case: Case, tile: int | None, view: View) -> list[Unit]:
    """Return a unit for each part of a case, or none if it is read in one piece."""
    try:
        found = list(_parts_of(case, tile, view))
    except (ValueError, OSError):  # reading it will fail too, and name the cause
        return []
    versions = tuple(map(stamp, case.files()))
    return [Unit((case,), part, versions) for part in found] if found[1:] else []


def _digest(statuses: object) -> str:
    return hashlib.sha256(repr(statuses).encode()).hexdigest()


def divide(cases: Iterable[Case], tile: int | None, view: View = View()) -> list[Unit]:
    """Return the units of a job. Small files share one; large ones are split, and with a ``tile`` their pages too."""
    units: list[Unit] = []
    waiting: list[Case] = []
    waiting_statuses: list[object] = []
    held = 0

    def close_unit() -> None:
        if waiting:
            units.append(Unit(tuple(waiting), state=_digest(waiting_statuses)))
        waiting.clear()
        waiting_statuses.clear()

    for case in map(Case.for_workers, cases):
        statuses = statuses_of(case.image_files())
        size = math.prod(case.source.shape) if case.source else sum([status[0] for status in statuses])
        if len(waiting) == _MOST_FILES or held + size > _MOST_BYTES:
            close_unit()
            held = 0
        if size > _MOST_BYTES and _may_stream(case) and (split := _split(case, tile, view)):
            units += (part._replace(state=_digest(statuses)) for part in split)
        else:
            waiting.append(case)
            waiting_statuses.append(statuses)
            held += size
    close_unit()
    return units


def joined_for_gpu(units: Sequence[Unit], first_pass: FirstPass) -> list[Unit]:
    """Return the units with those of small files joined, so that each launch serves more of them."""
    pages = first_pass.of_few_cases().headers
    pixels = max((math.prod(page.shape) for page in pages), default=1)
    joined: list[Unit] = []
    room = 0
    for unit in units:
        cases = joined[-1].cases + unit.cases if room and unit.cases[1:] else ()
        if cases and len(cases) * pixels <= _PIXELS_FOR_A_GPU:
            joined[-1] = Unit(cases, state=_digest([joined[-1].state, unit.state]))
            room -= 1
        else:
            joined.append(unit)
            room = UNITS_FOR_A_GPU - 1 if unit.cases[1:] else 0
    return joined
