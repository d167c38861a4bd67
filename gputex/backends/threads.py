"""Spreading tasks over threads, with no pool that outlives a call (so forking stays safe)."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from gputex.core.errors import InputError
from gputex.core.messages import argument

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 4096
_local = threading.local()


def thread_count(n_jobs: int | None) -> int:
    """Return the threads for ``n_jobs``. None or -1 means every core that affinity and container quota allow."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"{argument('n_jobs')} must be a non-zero whole number, not {n_jobs!r}")
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS)
    return max(1, _cores(os.getpid()) + 1 + (n_jobs or -1))


@cache
def _cores(process: int) -> int:
    """Count the cores once in each process, since reading a container's quota takes longer than a small image."""
    from joblib import cpu_count

    return int(cpu_count())


def _mark_worker() -> None:
    _local.worker = True


def usable(threads: int) -> int:
    """Return how many of these threads a call may use. From within a task, it starts no more."""
    return 1 if threads == 1 or getattr(_local, "worker", False) else threads


def run_tasks(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Call ``work`` on every task, and return the results in the tasks' order."""
    if len(tasks) <= 1 or usable(threads) == 1:
        return list(map(work, tasks))
    with ThreadPoolExecutor(min(threads, len(tasks)), initializer=_mark_worker) as pool:
        return list(pool.map(work, tasks))


def in_order(submit: Callable[[Task], Any], tasks: Iterable[Task], ahead: Callable[[], int]) -> Iterator[Any]:
    """Submit tasks and yield their results in order. Few futures are held, so memory does not grow with the job."""
    pending: deque[Any] = deque()
    try:
        for task in tasks:
            pending.append(submit(task))
            if len(pending) > ahead():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def mapped(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int, ahead: int
) -> Iterator[Result]:
    """Yield ``work`` of each task in order, from new threads. If it is left early, nobody waits for what still runs."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order(lambda task: pool.submit(work, task), tasks, lambda: ahead)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def one_blas_thread() -> Any:
    """Return a context that limits BLAS to one thread, so that ours do not crowd the cores and no sum varies."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")
