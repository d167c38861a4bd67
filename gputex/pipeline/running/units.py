"""Dividing a job's files into units of work. The division depends on the files alone."""

import hashlib
import math
from collections.abc import Iterable, Sequence

from gputex.io.files import stamp
from gputex.io.images.suffixes import TIFF, WITH_HEADER, suffix_of
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Unit, parts_of, statuses_of
from gputex.pipeline.inputs.scene import View
from gputex.pipeline.plan.first_pass import FirstPass

_MOST_FILES = 128
_MOST_BYTES = 2 << 20

UNITS_FOR_A_GPU = 8
_PIXELS_FOR_A_GPU = 1 << 22
"""Up to so many units are joined for a GPU, while they hold no more than so many pixels."""


def _may_stream(case: Case) -> bool:
    suffixes = (*TIFF, *WITH_HEADER, ".npy", ".jp2")
    return case.ndim == 2 and not case.series and suffix_of(case.name) in suffixes


def _split(case: Case, tile: int | None, view: View) -> list[Unit]:
    """Return a unit for each part of a case, or none if it is read in one piece."""
    try:
        parts = list(parts_of(case.path, tile, view.regridding))
    except (ValueError, OSError):  # reading it will fail too, and name the cause
        return []
    versions = tuple(map(stamp, case.files()))
    return [Unit((case,), part, versions) for part in parts] if parts[1:] else []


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
        if size > _MOST_BYTES and _may_stream(case) and (parts := _split(case, tile, view)):
            units += (part._replace(state=_digest(statuses)) for part in parts)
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
