"""A job's finished units, kept in a hidden folder beside its output until that is complete."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np

from gputex.backends.threads import Task
from gputex.core.arrays import Array
from gputex.core.messages import inform
from gputex.io.atomic import replacing

Arrays = dict[str, Array]


def fingerprint(*parts: object, files: Iterable[Path] = ()) -> str:
    """A name that changes with ``parts``, and whenever one of the files is written or replaced."""
    stamps = []
    for path in files:
        with suppress(OSError):
            status = path.stat()
            stamps.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hashlib.sha256(json.dumps([parts, stamps], default=str).encode()).hexdigest()[:32]


class Checkpoint:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.folder = output.with_name(f".{output.name[:200]}.gputex")

    def writing(self) -> AbstractContextManager[BinaryIO]:
        """The output, which appears only when this block ends well."""
        return replacing(self.output, self.folder)

    def save(self, key: str, arrays: Arrays) -> None:
        # ZIP has checksums, so a unit that a power cut left incomplete is found out without syncing each one.
        with replacing(self.folder / f"{key}.npz", durable=False) as file:
            np.savez(file, **arrays)

    def load(self, key: str) -> Arrays | None:
        try:
            with (self.folder / f"{key}.npz").open("rb") as file, np.load(file) as stored:
                return dict(stored)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def resume(
        self, keys: Sequence[str], tasks: Sequence[Task], compute: Callable[[list[Task]], Iterator[Any]]
    ) -> Iterator[tuple[Arrays | None, Any]]:
        """For each task, (its stored arrays, None) or (None, its new result). What no key asks for is deleted."""
        wanted = set(keys)
        for path in self.folder.glob("*.npz"):
            if path.stem not in wanted:
                path.unlink()
        stored = {path.stem for path in self.folder.glob("*.npz")}
        if stored:
            inform(f"Resuming: {len(stored)} of {len(keys)} batches were already done.")
        fresh = compute([task for key, task in zip(keys, tasks, strict=True) if key not in stored])
        for key, task in zip(keys, tasks, strict=True):
            if key not in stored:
                yield None, next(fresh)
            elif (arrays := self.load(key)) is not None:
                yield arrays, None
            else:
                yield None, next(compute([task]))


@contextmanager
def claim(output: Path) -> Iterator[Checkpoint]:
    """Sole use of an output. The checkpoint outlives the block only if that fails with some units done."""
    checkpoint = Checkpoint(output)
    checkpoint.folder.mkdir(exist_ok=True)
    lock = filelock.FileLock(checkpoint.folder / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"another run is writing {output}; wait for it, or choose another output") from None
    finished = False
    try:
        for leftover in checkpoint.folder.glob(".*.tmp"):
            leftover.unlink()
        yield checkpoint
        finished = True
    finally:
        if finished or not any(checkpoint.folder.glob("*.npz")):
            shutil.rmtree(checkpoint.folder, ignore_errors=True)
        else:
            inform("The finished batches are kept: the same command will resume from them.")
        lock.release()
