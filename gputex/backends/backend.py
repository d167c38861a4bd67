"""The backends that run on the host. A `Primitive` picks its version by the backend's name."""

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from gputex.core.arrays import Array, Module, to_module
from gputex.core.luma import luma_of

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
        """Return the (n, H, W) luma of (n, 3, H, W) colours, as `gputex.core.luma` defines it."""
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
