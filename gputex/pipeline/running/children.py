"""Child processes that do what they are sent and end with their parent, and the memory that they share with it."""

import mmap
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe, reduction, resource_tracker
from typing import Any, NamedTuple

from gputex.core.blocks import round_up
from gputex.core.errors import BackendError

SLOT_BYTES = 1 << 26
_ALIGNMENT = 64


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _send(connection: Any, item: object) -> None:
    """Send an item. Its arrays go apart from its pickle, which spares this process a copy."""
    buffers: list[pickle.PickleBuffer] = []
    connection.send((pickle.dumps(item, 5, buffer_callback=buffers.append), len(buffers)))
    for buffer in buffers:
        connection.send_bytes(buffer.raw())


def _received(connection: Any) -> Iterator[Any]:
    for pickled, buffers in iter(connection.recv, None):
        yield pickle.loads(pickled, buffers=[connection.recv_bytes() for _ in range(buffers)])


def _serve(connection: Any, parent: int, setting_up: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it, and ends this process
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    setting_up()
    with suppress(EOFError, ConnectionError):
        while True:
            pickled_work, task = connection.recv()
            if pickled_work:
                work = pickle.loads(pickled_work)
            reply: tuple[Any, Exception | None]
            try:
                reply = work(_received(connection) if task is ... else task), None
            except Exception as error:
                reply = None, error
            connection.send(reply)
            if task is ...:  # items that the work has left are not to be taken for tasks
                return


@contextmanager
def _holding_back_interrupts() -> Iterator[None]:
    """Block Ctrl-C in this thread. A child inherits that, and so prints no traceback while it is still importing."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # its start would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Child:
    """A process that takes tasks from any thread, one after another. It does not import the user's script again."""

    def __init__(self, setting_up: Callable[[], object] = tuple) -> None:
        from joblib.externals.loky.backend import get_context

        self._connection, theirs = Pipe()
        self._process = get_context("loky").Process(target=_serve, args=(theirs, os.getpid(), setting_up))
        self._process.daemon = True
        with _holding_back_interrupts():
            self._process.start()
        theirs.close()
        self._known_work = b""
        self._sending = threading.Lock()
        self._receiving = threading.Lock()

    def call(self, pickled_work: bytes, task: object) -> Any:
        """Return the work's result for a task. The work is sent only if it is not the same as last time."""
        with _explaining_death():
            with self._sending:
                self._connection.send((b"" if pickled_work is self._known_work else pickled_work, task))
                self._known_work = pickled_work
                self._receiving.acquire()  # before the next task is sent, so that each caller gets its own reply
            try:
                reply = self._connection.recv()
            finally:
                self._receiving.release()
        return _result(*reply)

    def consume(self, work: Callable[[Iterator[Any]], object], items: Iterable[object]) -> None:
        """Have ``work`` take all the items. That is the last thing that the child does."""
        with _explaining_death():
            self._connection.send((pickle.dumps(work), ...))
        for item in items:
            try:
                _send(self._connection, item)
            except ConnectionError:  # it has stopped listening, and its reply says why
                break
        with suppress(ConnectionError):
            self._connection.send(None)
        with _explaining_death():
            reply = self._connection.recv()
        _result(*reply)

    def close(self) -> None:
        with suppress(ProcessLookupError):
            if self._process.is_alive():
                self._process.terminate()
        self._process.join()


def _result(result: Any, error: Exception | None) -> Any:
    if error:
        raise error
    return result


@contextmanager
def _explaining_death() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise BackendError(
            "a worker process was killed, perhaps for lack of memory; run the job again to resume"
        ) from error


class _Parcel(NamedTuple):
    """A pickle whose arrays lie in a slot."""

    pickled: bytes
    spans: list[tuple[int, int]]


class SlotFull(Exception):
    """The arrays take more than `SLOT_BYTES`."""


class Slots:
    """Memory in which child processes leave arrays for their parent, so that these are neither pickled nor piped.

    It is an anonymous file. That takes no room in /dev/shm, of which Docker gives 64 MB, and it is gone once the last
    process has ended, however that happens. Only the pages that were written use memory. A child gets the slots among
    the arguments with which it is started.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._memory = memoryview(mmap.mmap(descriptor, 0))

    @staticmethod
    def create(count: int) -> "Slots | None":
        """Return so many slots, or None on a system that has no anonymous files or too little address space."""
        try:
            descriptor = os.memfd_create("gputex")
            os.ftruncate(descriptor, count * SLOT_BYTES)
            return Slots(descriptor)
        except (AttributeError, OSError):
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited, (reduction.DupFd(self._descriptor),)

    def __del__(self) -> None:
        os.close(self._descriptor)

    def pack(self, slot: int, value: object) -> _Parcel:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        spans = []
        start = slot * SLOT_BYTES
        for buffer in buffers:
            stop = start + buffer.raw().nbytes
            if stop > (slot + 1) * SLOT_BYTES:
                raise SlotFull
            self._memory[start:stop] = buffer.raw()
            spans.append((start, stop))
            start = round_up(stop, _ALIGNMENT)
        return _Parcel(pickled, spans)

    def unpack(self, parcel: _Parcel) -> Any:
        """Return a parcel's value. Its arrays are views, which last until their slot is packed again."""
        buffers = [self._memory[start:stop] for start, stop in parcel.spans]
        return pickle.loads(parcel.pickled, buffers=buffers)


def _inherited(descriptor: Any) -> Slots:
    return Slots(descriptor.detach())
