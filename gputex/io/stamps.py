"""Noticing that a file was written or replaced."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

Stamp: TypeAlias = tuple[int, int] | None

_READING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
"""A pipe would otherwise block when it is opened."""


class FileChanged(OSError):
    """Not a fault of its contents, so another try may succeed."""


def stamp(path: str | Path) -> Stamp:
    """None for a file that is not there. It is the same on every machine that shares the file."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _check_unchanged(before: dict[Path, Stamp]) -> None:
    for path, earlier in before.items():
        if stamp(path) != earlier:
            raise FileChanged(f"{path.name} changed while it was read") from None


@contextmanager
def unchanged(*paths: Path) -> Iterator[None]:
    before = {path: stamp(path) for path in paths}
    try:
        yield
    except ValueError:  # a file that is half written looks damaged
        _check_unchanged(before)
        raise
    _check_unchanged(before)


def small_content(path: str, most: int) -> bytes | None:
    """Return all of a regular file of up to ``most`` bytes; None for any other, and if it changed meanwhile."""
    descriptor = os.open(path, _READING)
    try:
        before = os.fstat(descriptor)
        if not stat.S_ISREG(before.st_mode) or before.st_size > most:
            return None
        content = os.read(descriptor, before.st_size)
        after = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    return content if (len(content), before.st_mtime_ns) == (after.st_size, after.st_mtime_ns) else None
