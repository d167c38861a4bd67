"""Writing a file so that it appears whole or not at all, and noticing that a file was written or replaced."""

import os
import secrets
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

Stamp: TypeAlias = tuple[int, int] | None

_READING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
"""The flags with which a file is read. Without O_NONBLOCK, a pipe would block when it is opened."""


@contextmanager
def replacing_path(path: Path, scratch: Path | None = None, *, durable: bool = True) -> Iterator[Path]:
    """Give a temporary path, in ``scratch`` or beside ``path``, whose file becomes ``path`` if the block succeeds."""
    target = Path(os.path.realpath(path))
    start = f".gputex-{zlib.crc32(os.fsencode(target.name)):08x}"
    temporary = (scratch or target.parent) / f"{start}-{secrets.token_hex(8)}.tmp"
    for left_by_killed_run in target.parent.glob(f"{start}-*.tmp") if durable and not scratch else ():
        left_by_killed_run.unlink(missing_ok=True)
    try:
        yield temporary
        if durable:
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, scratch: Path | None = None, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Give an open temporary file that becomes ``path`` if the block succeeds."""
    with replacing_path(path, scratch, durable=durable) as temporary, temporary.open("x+b") as file:
        yield file


class FileChanged(OSError):
    """A file changed while it was read. That is no fault of its contents, so another try may succeed."""


def stamp(path: str | Path) -> Stamp:
    """Return a file's size and time of change, the same on every machine that shares it; None if it is not there."""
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
