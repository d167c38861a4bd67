"""The backends that run on a GPU: ``cupy`` with the plain array code, and ``cuda`` with kernels."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from gputex.core.arrays import Module
from gputex.core.errors import CardLibraryError, CardMemoryError, KernelError
from gputex.core.messages import argument

from .backend import Backend
from .cards import on_this_gpu
from .threads import Result, Task, run_tasks

_STREAMS = 3
"""One batch can go up while a second is computed and a third comes down."""


class _Card(NamedTuple):
    streams: Iterator[Any]
    slots: threading.Semaphore
    queue: threading.Lock
    """Held while a thread collects its slots, so that two never wait for each other's."""

    memory: int


@cache
def _card(cupy: Module, device: int) -> _Card:
    # CuPy pools memory per stream, so new streams for each call would strand what the old ones held.
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(_STREAMS)]
    memory = cupy.cuda.Device().mem_info[1]
    return _Card(itertools.cycle(streams), threading.Semaphore(_STREAMS), threading.Lock(), memory)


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
        """Run the tasks on threads that each have a stream, so that one's copies overlap another's kernels."""

        def on_a_stream(task: Task) -> Result:
            with self.on_a_stream():
                return work(task)

        return run_tasks(on_this_gpu(on_a_stream), tasks, min(self.threads, _STREAMS))

    def on_a_stream(self) -> Any:
        return next(_card(self.xp, self.xp.cuda.Device().id).streams)

    @contextmanager
    def chunk_slot(self, alone: bool) -> Iterator[None]:
        card = _card(self.xp, self.xp.cuda.Device().id)
        with ExitStack() as slots:
            with card.queue:
                for _ in range(_STREAMS if alone else 1):
                    slots.enter_context(card.slots)
            yield

    @contextmanager
    def explaining_faults(self) -> Iterator[None]:
        cuda = self.xp.cuda
        try:
            yield
        except (cuda.compiler.CompileException, cuda.nvrtc.NVRTCError, cuda.driver.CUDADriverError) as error:
            raise KernelError(
                f"one of CuPy's kernels does not compile or run on this card: {error}"
            ) from error
        except CardMemoryError:
            raise
        except MemoryError as error:
            raise CardMemoryError(
                f"a sample does not fit the GPU's memory; {argument('backend', repr('auto'))} gives those to the CPU"
            ) from error
        except Exception as error:
            if type(error).__name__ != "CUBLASError":  # naming the class would load the library
                raise
            raise CardLibraryError(
                f"the GPU cannot multiply matrices ({error}); {argument('backend', repr('auto'))} then uses the CPU"
            ) from error


class CudaBackend(CupyBackend):
    name = "cuda"
    checks_kernels = True

    @property
    def chunk_pixels(self) -> int:  # type: ignore[override]
        """Chunks grow with the card's memory from 8 GB to 32, so that the host has fewer to launch."""
        return min(max(_card(self.xp, self.xp.cuda.Device().id).memory // 2048, 1 << 22), 1 << 24)
