"""Dividing a job's files into units of work. The division depends on the files alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_MOST_FILES = 128
_MOST_BYTES = 2 << 20


class Unit(NamedTuple):
    files: tuple[str, ...]


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # reading it will fail too, and name the cause
        return 0


def plan(folder: Path, names: Sequence[str]) -> list[Unit]:
    units: list[Unit] = []
    files: list[str] = []
    held = 0
    for name in names:
        size = _size(folder / name)
        if files and (len(files) == _MOST_FILES or held + size > _MOST_BYTES):
            units.append(Unit(tuple(files)))
            files, held = [], 0
        files.append(name)
        held += size
    return [*units, Unit(tuple(files))]
