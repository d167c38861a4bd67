"""Dividing a job's files into units of work. The division depends on the files alone."""

from collections.abc import Iterable

from gputex.io.images.suffixes import TIFF, WITH_HEADER, suffix_of
from gputex.io.stamps import stamp
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Unit, parts_of
from gputex.pipeline.inputs.scene import View

_MOST_FILES = 128
_MOST_BYTES = 2 << 20


def _may_stream(case: Case) -> bool:
    return (
        case.ndim == 2 and not case.series and suffix_of(case.name) in (*TIFF, *WITH_HEADER, ".npy", ".jp2")
    )


def _split(case: Case, tile: int | None, view: View) -> list[Unit]:
    """Nothing if the case is read in one piece."""
    try:
        parts = list(parts_of(case.path, tile, view.regridding))
    except (ValueError, OSError):  # reading it will fail too, and name the cause
        return []
    versions = tuple(map(stamp, case.files()))
    return [Unit((case,), part, versions) for part in parts] if parts[1:] else []


def divide(cases: Iterable[Case], tile: int | None, view: View = View()) -> list[Unit]:
    """Small files share a unit. Large ones that can be read in parts are split; with a ``tile``, their pages too."""
    units: list[Unit] = []
    waiting: list[Case] = []
    held = 0
    for case in map(Case.for_workers, cases):
        stamps = filter(None, map(stamp, case.image_files()))  # a file that is gone fails later
        size = sum(file_stamp[0] for file_stamp in stamps)
        if waiting and (len(waiting) == _MOST_FILES or held + size > _MOST_BYTES):
            units.append(Unit(tuple(waiting)))
            waiting, held = [], 0
        if size > _MOST_BYTES and _may_stream(case) and (parts := _split(case, tile, view)):
            units += parts
        else:
            waiting.append(case)
            held += size
    return [*units, Unit(tuple(waiting))] if waiting else units
