"""Writing a file so that it appears whole or not at all."""

import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing_path(path: Path, scratch: Path | None = None, *, durable: bool = True) -> Iterator[Path]:
    """A name in ``scratch``, or beside ``path``, for a file that becomes ``path`` if the block ends well."""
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
    """The same, as an open file."""
    with replacing_path(path, scratch, durable=durable) as temporary, temporary.open("x+b") as file:
        yield file
