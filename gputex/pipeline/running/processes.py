"""Running a job's units in processes of their own.

Reading a small file is mostly Python, which only one thread of a process runs at a time.
"""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from multiprocessing import current_process
from typing import Any

from gputex.backends.threads import Result, Task, in_order, one_blas_thread
from gputex.core.errors import BackendError
from gputex.pipeline.inputs.parts import Unit

from .workers import OtherProcesses, Workers

_FILES_FOR_A_PROCESS = 3000
"""Fewer do not repay the second that it takes to start."""

_FILES_IN_A_UNIT = 64
"""The units of larger files have fewer, and threads serve those well."""

_work: list[Callable[[Any], Any]] = []


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _start(work: bytes, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the job's own process hears it, and ends this one
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    _work.append(pickle.loads(work))
    one_blas_thread()


def _run(task: Any) -> Any:
    return _work[0](task)


class LocalProcesses(OtherProcesses):
    def __init__(self, workers: Workers, count: int) -> None:
        super().__init__(workers.resources)
        self.count, self.at_end = count, workers.at_end

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        from joblib.externals.loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(self.count, initializer=_start, initargs=(pickle.dumps(work), os.getpid()))
        self.at_end.callback(pool.shutdown, kill_workers=True)
        try:
            yield from in_order(partial(pool.submit, _run), tasks, lambda: 2 * self.count)
        except BrokenExecutor as error:
            raise BackendError(
                "a worker process was killed, perhaps for lack of memory; run the job again to resume"
            ) from error
        finally:
            pool.shutdown(kill_workers=True)


def suited_to(units: Sequence[Unit], backend: str, workers: Workers) -> Workers:
    """Processes for very many small files on this machine's cores; otherwise the job's own workers."""
    files = sum(len(unit.cases) for unit in units if len(unit.cases) >= _FILES_IN_A_UNIT)
    count = min(workers.threads, files // _FILES_FOR_A_PROCESS)
    is_suited = type(workers) is Workers and backend == "cpu" and count >= max(workers.threads // 4, 2)
    return LocalProcesses(workers, count) if is_suited and not current_process().daemon else workers
