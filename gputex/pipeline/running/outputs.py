"""A job's output: checking it before any work, and keeping finished units beside it until it is whole."""

import hashlib
import json
import os
import shutil
import stat
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol, Self, TypeVar

import filelock
import numpy as np

from gputex.backends.threads import Task
from gputex.core.errors import InputError, UnforeseenError
from gputex.core.messages import inform
from gputex.io import tables
from gputex.io.files import replacing
from gputex.io.images.suffixes import READABLE, suffix_of
from gputex.io.maps.recognising import was_written_here
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.inputs.parts import statuses_of

from .workers import Workers


def checked_output(
    output: PathLike, suffixes: Sequence[str] = (), inputs: Iterable[PathLike | None] = ()
) -> Path:
    """Refuse an output that could not be written, or would replace an input or a read-only file.

    Its name stays as it was given, and so says what format it has even if it is a link.
    """
    path = Path(output).absolute()
    if suffixes and suffix_of(path.name) not in suffixes:
        raise InputError(f"the output's name must end in {' or '.join(suffixes)}: {output}")
    try:
        status = path.stat()  # a link to itself, or too long a name, raises too
    except FileNotFoundError:
        Path(os.path.realpath(path)).parent.mkdir(parents=True, exist_ok=True)
        return path
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"the output must be a file, and {output} is not")
    for other in filter(None, inputs):
        with suppress(OSError):
            if os.path.samestat(status, os.stat(other)):  # noqa: PTH116
                raise InputError(f"the output {output} would replace one of the inputs")
    if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"the output {output} would replace a read-only file")
    return path


def checked_by_product(
    path: PathLike, inputs: Iterable[PathLike | None] = (), is_own: Callable[[Path], bool] = was_written_here
) -> Path:
    """Check an output that the user has not named. It may replace only a file that gputex is known to have written."""
    target = checked_output(path, inputs=inputs)
    if target.exists() and not is_own(target):
        raise InputError(
            f"the output would replace {path}, which gputex did not write; move it, or choose another output"
        )
    return target


def checked_model_output(output: PathLike, inputs: Iterable[PathLike | None]) -> Path:
    if suffix_of(Path(output).name) in (*READABLE, *tables.SUFFIXES, ".xlsx"):
        raise InputError(f"{output} is the name of an image or a table; call the model NAME.gputex")
    return checked_output(output, inputs=inputs)


def fingerprint(*parts: object, files: Iterable[str | Path] = ()) -> str:
    """Return a name that changes with ``parts``, and whenever one of the files is written or replaced."""
    stamps = [(str(path), *status) for path in files for status in statuses_of([path])]
    return hashlib.sha256(json.dumps([parts, stamps], default=str).encode()).hexdigest()[:32]


def _write_npz(file: BinaryIO, arrays: dict[str, np.ndarray]) -> None:
    """Write what `numpy.savez` does, without its copy of each array."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                array = np.ascontiguousarray(array)
                np.lib.format.write_array_header_1_0(entry, np.lib.format.header_data_from_array_1_0(array))
                entry.write(array.ravel().view(np.uint8).data)


class Storable(Protocol):
    """A unit's result, as a checkpoint keeps it."""

    @property
    def worth_retrying(self) -> bool: ...

    def to_arrays(self) -> dict[str, np.ndarray]: ...

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self: ...


Kept = TypeVar("Kept", bound=Storable)


class Checkpoint:
    """A hidden folder beside an output, which keeps the finished units so that a job can resume."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.resumed = False
        self._closed = False
        self._saving = threading.Condition()
        self._savers = 0
        target = Path(os.path.realpath(output))
        name = os.fsencode(target.name)  # the limit on a name counts bytes
        digest = hashlib.sha256(name).hexdigest()[:16]
        short = target.name if len(name) <= 200 else f"{target.name[:40]}-{digest}"
        self.folder = target.with_name(f".{short}.gputex")

    def writing(self) -> AbstractContextManager[BinaryIO]:
        """Open the output, which appears only if the block succeeds."""
        return replacing(self.output, self.folder)

    def save(self, key: str, rows: Storable) -> None:
        """Store a unit's rows, from any thread; but not if they are worth retrying, or if the job has ended."""
        with self._saving:
            if rows.worth_retrying or self._closed:
                return
            self._savers += 1
        try:
            # ZIP has checksums, so a unit that a power cut left incomplete is found out without syncing each one.
            with replacing(self.folder / f"{key}.npz", durable=False) as file:
                _write_npz(file, rows.to_arrays())
        finally:
            with self._saving:
                self._savers -= 1
                self._saving.notify_all()

    def close(self) -> None:
        with self._saving:
            self._closed = True
            self._saving.wait_for(lambda: not self._savers)

    def load(self, key: str, kind: type[Kept]) -> Kept | None:
        try:
            with (self.folder / f"{key}.npz").open("rb") as file, np.load(file) as stored:
                return kind.from_arrays(dict(stored))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def reload(self, key: str, kind: type[Kept]) -> Kept:
        """Return rows that are known to have been saved, and raise if they are gone."""
        if (rows := self.load(key, kind)) is None:
            raise InputError("the job's hidden folder was changed while it ran; run it again")
        return rows

    def resume(
        self,
        keys: Sequence[str],
        tasks: Sequence[Task],
        work: Callable[[Task], Kept],
        kind: type[Kept],
        workers: Workers,
    ) -> Iterator[Kept]:
        """Yield each task's rows: those stored under its key, or else new ones, which are stored as they come."""
        stored = self._keep_only(set(keys))
        self.resumed = True
        if stored:
            inform(f"Resuming: {len(stored)} of {len(keys)} batches were already done.")

        def compute(numbers: list[int]) -> Iterator[Kept]:
            return workers.map_and_keep(
                work, [tasks[k] for k in numbers], lambda k, rows: self.save(keys[numbers[k]], rows)
            )

        fresh = compute([k for k, key in enumerate(keys) if key not in stored])
        for k, key in enumerate(keys):
            rows = self.load(key, kind) if key in stored else next(fresh)
            yield next(compute([k])) if rows is None else rows

    def _keep_only(self, wanted: set[str]) -> set[str]:
        """Delete the units of other settings or files, and return the keys of the rest."""
        for path in self.folder.glob("*.npz"):
            if path.stem not in wanted:
                path.unlink()
        return {path.stem for path in self.folder.glob("*.npz")}


@contextmanager
def claim(output: Path) -> Iterator[Checkpoint]:
    """Lock an output, and give its checkpoint. That outlives the block only if it holds units that a rerun can use."""
    checkpoint = Checkpoint(output)
    checkpoint.folder.mkdir(exist_ok=True)
    lock = filelock.FileLock(checkpoint.folder / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"another run is writing {output}; wait for it, or choose another output") from None
    worth_keeping = True
    try:
        for leftover in checkpoint.folder.glob(".*.tmp"):
            leftover.unlink()
        yield checkpoint
        worth_keeping = False
    except UnforeseenError:
        raise
    except ValueError:
        # The same command would fail again. But a slip in resuming is not to cost what an earlier run left.
        worth_keeping = not checkpoint.resumed
        raise
    finally:
        checkpoint.close()
        if not (worth_keeping and any(checkpoint.folder.glob("*.npz"))):
            shutil.rmtree(checkpoint.folder, ignore_errors=True)
        elif checkpoint.resumed:
            inform("The finished batches are kept: the same command will resume from them.")
        lock.release()
