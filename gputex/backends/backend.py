"""The four backends: two on the host, and two on a GPU. A `Primitive` picks its version by the name of one."""

import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from gputex.core.arrays import Array, Module, to_module
from gputex.core.batch import luma_of
from gputex.core.errors import CardLibraryError, CardMemoryError, KernelError
from gputex.core.messages import argument

from .cards import on_this_gpu
from .threads import Result, Task, run_tasks, usable

_copies: dict[tuple[int, int], Array] = {}
_uploading = threading.Lock()


class Backend:
    """The ``numpy`` backend, which runs the plain array code. A backend works only on arrays of its ``xp``."""

    name = "numpy"
    xp: Module = np

    chunk_pixels = 1 << 18
    """Pixels in one task: small images are batched up to this, and large ones cut down to about it."""

    checks_kernels = False
    """Whether a tuned version is compared with its definition before its first use."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads

    def luma_of(self, colours: Array, *, in_thousandths: bool = False) -> Array:
        """Return the (n, H, W) luma of (n, 3, H, W) colours, as `gputex.core.batch` defines it."""
        return luma_of(colours, in_thousandths=in_thousandths)

    def parallelism(self) -> int:
        """Return how many tasks `spread` would run at once."""
        return usable(self.threads)

    def spread(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run tasks on arrays that are already in place."""
        return run_tasks(work, tasks, self.threads)

    def spread_uploads(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run tasks that each begin and end in host memory."""
        return self.spread(work, tasks)

    def on_a_stream(self) -> AbstractContextManager[object]:
        """Return a context for work that begins and ends in host memory, so that it overlaps other threads' work."""
        return nullcontext()

    def chunk_slot(self, alone: bool) -> AbstractContextManager[object]:
        """Return a context that limits how many chunks hold memory at once. With ``alone``, it admits no other."""
        return nullcontext()

    def explaining_faults(self) -> AbstractContextManager[object]:
        """Return a context that turns a GPU's faults into `KernelError`, `CardMemoryError` or `CardLibraryError`."""
        return nullcontext()


class CpuBackend(Backend):
    name = "cpu"

    def luma_of(self, colours: Array, *, in_thousandths: bool = False) -> Array:
        from .cpu import luma

        return luma.luma_of(colours, in_thousandths=in_thousandths)


def items_at_once(xp: Module) -> int:
    """Return how many values the array code takes in one step, such as the keys of one segmented sort."""
    return 1 << 17 if xp is np else 1 << 23


def resident(xp: Module, array: np.ndarray) -> Array:
    """Return a host array that never changes as an array of ``xp``. It goes up to each card only once."""
    if xp is np:
        return array
    key = (id(array), xp.cuda.Device().id)
    with _uploading:
        if key not in _copies:
            copy = to_module(xp, array)
            xp.cuda.get_current_stream().synchronize()  # other streams will read it
            _copies[key] = copy
            weakref.finalize(array, _copies.pop, key)
    return _copies[key]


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
