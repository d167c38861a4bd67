"""The backends that run on a GPU: ``cupy`` with the plain array code, and ``cuda`` with kernels."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from gputex.core.arrays import Module

from .backend import Backend
from .registry import on_this_gpu
from .threads import Result, Task, run_tasks

_STREAMS = 3
"""One batch can go up while a second is computed and a third comes down."""


@cache
def _streams(cupy: Module, device: int) -> Iterator[Any]:
    # CuPy pools memory per stream, so new streams for each call would strand what the old ones held.
    return itertools.cycle([cupy.cuda.Stream(non_blocking=True) for _ in range(_STREAMS)])


class CupyBackend(Backend):
    name = "cupy"
    chunk_pixels = 1 << 20

    def __init__(self, threads: int = 1) -> None:
        super().__init__(threads)
        self.xp = import_module("cupy")

    def parallelism(self) -> int:
        return 1

    def spread(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return [work(task) for task in tasks]

    def spread_uploads(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Each task takes a stream. ``cupy.asarray`` stages through pinned memory, so copies overlap compute."""
        streams = _streams(self.xp, self.xp.cuda.Device().id)

        def on_a_stream(task: Task) -> Result:
            with next(streams):
                return work(task)

        return run_tasks(on_this_gpu(on_a_stream), tasks, min(self.threads, _STREAMS))


class CudaBackend(CupyBackend):
    name = "cuda"
    chunk_pixels = 1 << 22
    checks_kernels = True
