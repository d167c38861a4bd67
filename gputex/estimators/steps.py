"""Long fits in short steps, which show progress, share the cores, and stop when they are told to."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

from gputex.backends.cards import on_this_gpu
from gputex.backends.threads import Result, Task, in_order

Report: TypeAlias = Callable[[str, int, int], None]


class _Watch(NamedTuple):
    stopped: threading.Event
    report: Report | None = None
    stage: str = "fitting"
    threads: int | None = None
    """Steps may use this many threads, and BLAS is held to one. With None, they use as many as BLAS has."""


_UNWATCHED = _Watch(threading.Event())
_watch = ContextVar("watch", default=_UNWATCHED)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _watching(**changes: Any) -> Iterator[None]:
    token = _watch.set(_watch.get()._replace(**changes))
    try:
        yield
    finally:
        _watch.reset(token)


def stage(name: str) -> Any:
    """Return a context in which progress is reported under this name."""
    return _watching(stage=name)


def reached(done: int, total: int) -> None:
    """Report progress. This is also where a fit ends that has been stopped."""
    watch = _watch.get()
    if watch.stopped.is_set():
        raise CancelledError
    if watch.report and total:
        watch.report(watch.stage, done, total)


@contextmanager
def _threads(count: int, **changes: Any) -> Iterator[Callable[..., Future[Any]]]:
    """Yield a ``submit`` for a pool of threads. On leaving, nobody waits: what still runs ends at its next step."""
    pool = ThreadPoolExecutor(count)

    def submit(work: Callable[[Task], Result], task: Task) -> Future[Result]:
        with _watching(**changes):
            return pool.submit(copy_context().run, on_this_gpu(work), task)

    try:
        yield submit
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def watched(fit: Callable[[], Result], threads: int, report: Report | None) -> Result:
    """Run a fit in the background, so that a signal is heard at once even during a long call of a library.

    Its threads take whole steps and BLAS gets one, so that no bit of the result depends on their number.
    """
    stopped = threading.Event()
    with _blas().limit(limits=1), _threads(1, stopped=stopped, report=report, threads=threads) as submit:
        try:
            return submit(lambda _: fit(), None).result()  # type: ignore[no-any-return]
        finally:
            stopped.set()


def steps(
    work: Callable[[Task], Result], tasks: Sequence[Task], most_at_once: int = 4096
) -> Iterator[Result]:
    """Run ``work`` on every task, yield the results in order, and report each as progress."""
    threads = min(len(tasks), most_at_once)
    if threads > 1:
        allowed = _watch.get().threads or max((blas["num_threads"] for blas in _blas().info()), default=1)
        threads = min(threads, allowed)
    reached(0, len(tasks))
    results = _side_by_side(work, tasks, threads) if threads > 1 else _in_turn(work, tasks)
    for done, result in enumerate(results, 1):
        reached(done, len(tasks))
        yield result


def spread(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """Run matrix products too short to report on a watched fit's threads. Outside one, BLAS spreads them itself."""
    listed = list(tasks)
    threads = min(len(listed), _watch.get().threads or 1)
    return _side_by_side(work, listed, threads) if threads > 1 else map(work, listed)


def _in_turn(work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    for task in tasks:
        with _watching(report=None if len(tasks) > 1 else _watch.get().report):
            result = work(task)
        yield result


def _side_by_side(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> Iterator[Result]:
    held = nullcontext() if _watch.get().threads else _blas().limit(limits=1)
    with held, _threads(threads, report=None, threads=1) as submit:
        yield from in_order(partial(submit, work), tasks, lambda: 2 * threads)
