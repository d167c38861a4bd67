"""Which backends can run here, and the choice among them."""

import os
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Module
from gputex.core.batch import ImageBatch
from gputex.core.errors import BackendError, CardLibraryError, CardMemoryError, InputError, KernelError
from gputex.core.messages import argument

from . import cards
from .backend import Backend, CpuBackend, CudaBackend, CupyBackend
from .threads import Result, thread_count

_CLASSES = {kind.name: kind for kind in (Backend, CpuBackend, CupyBackend, CudaBackend)}
NAMES = tuple(_CLASSES)
ON_GPU = ("cupy", "cuda")

_failed_kernels: list[str] = []


class Placement(NamedTuple):
    """Where work runs."""

    backend: str = "auto"
    n_jobs: int | None = None
    home: Module = None
    """The array module that gets the results; by default that of the images."""

    asked: str | None = None
    """What the user asked for, if ``backend`` is what a job has settled on."""

    def home_for(self, images: ImageBatch) -> Module:
        return self.home or images.xp

    def or_else(self, other: "Placement") -> "Placement":
        """Return this placement with the other's choice wherever this one leaves it open."""
        return self._replace(
            backend=other.backend if self.backend == "auto" else self.backend,
            n_jobs=other.n_jobs if self.n_jobs is None else self.n_jobs,
        )


@cache
def _numba_problem() -> str | None:
    try:
        import_module("numba")
    except (ImportError, OSError) as error:
        return f"Numba does not import ({error}); pip install numba"
    return None


def problem(name: str) -> str | None:
    """Return why a backend cannot run and what to do about it; None if it can run."""
    return None if name == "numpy" else _numba_problem() if name == "cpu" else cards.gpu_problem()


@cache
def say_once(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)


def requested(name: str) -> str:
    source = argument("backend")
    if name == "auto":
        source = "GPUTEX_BACKEND"
        name = os.environ.get(source) or "auto"
    if name not in ("auto", *NAMES):
        raise InputError(f"{source} must be one of auto, {', '.join(NAMES)}, not {name!r}")
    return name


def _host_backend() -> str:
    return "numpy" if problem("cpu") else "cpu"


def host_backend() -> Backend:
    """Return the fastest backend that needs no GPU, with one thread."""
    return _CLASSES[_host_backend()](1)


def resolve(name: str = "auto") -> str:
    """Return the name of the backend that ``name`` stands for on this machine."""
    name = requested(name)
    if name != "auto":
        if why := problem(name):
            raise BackendError(f"the {name} backend cannot run: {why}")
        return name
    why = problem("cuda") or next(iter(_failed_kernels), None)
    if why is None:
        return "cuda"
    fallback = _host_backend()
    if why != cards.NO_CUPY:
        say_once(f"Falling back to the {fallback} backend: {why}")
    return fallback


def create(name: str = "auto", n_jobs: int | None = None) -> Backend:
    return _CLASSES[resolve(name)](thread_count(n_jobs))


def with_backend(placement: Placement, work: Callable[[Backend], Result]) -> Result:
    """Call ``work`` with a backend.

    Under "auto", a kernel that fails its check or to compile sends this work and all later work to the CPU. A card
    that is too full, for a sample or for cuBLAS, sends only this work.
    """
    try:
        backend = create(placement.backend, placement.n_jobs)
        with backend.explaining_faults():
            return work(backend)
    except (KernelError, CardLibraryError, CardMemoryError) as error:
        if requested(placement.asked or placement.backend) != "auto":
            raise
        if isinstance(error, KernelError):
            _failed_kernels.append(str(error))
            resolve()  # which says so
        elif isinstance(error, CardMemoryError):
            say_once("Some samples do not fit the GPU's memory, so they are computed on the CPU.")
        else:
            say_once(f"Some of the work is done on the CPU, since cuBLAS failed: {error.__cause__}")
    return work(create(_host_backend(), placement.n_jobs))


def as_task(placement: Placement, work: Callable[[Placement], Result], *, stays_on_card: bool) -> Result:
    """Run one task of a job on a stream of its own. With ``stays_on_card``, its features do not come down."""

    def on_a_stream(backend: Backend) -> Result:
        with backend.on_a_stream():
            return work(placement._replace(backend=backend.name, home=backend.xp if stays_on_card else np))

    return with_backend(placement, on_a_stream)
