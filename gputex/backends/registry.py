"""Which backends can run here, and the choice among them."""

import os
import sys
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from gputex.core.errors import BackendError, InputError, KernelError
from gputex.core.messages import argument

from .backend import Backend
from .threads import Result, Task, thread_count

_CLASSES = {
    "numpy": ("backend", "Backend"),
    "cpu": ("backend", "CpuBackend"),
    "cupy": ("gpu", "CupyBackend"),
    "cuda": ("gpu", "CudaBackend"),
}
NAMES = tuple(_CLASSES)
NO_CUPY = (
    'CuPy is not installed; install the extra for your driver, such as pip install ".[cuda13]" or ".[cuda12]"'
)

_failed_kernels: list[str] = []


class Placement(NamedTuple):
    """Where work runs."""

    backend: str = "auto"
    n_jobs: int | None = None

    def or_else(self, other: "Placement") -> "Placement":
        """With the other's choice wherever this one leaves it open."""
        return Placement(
            other.backend if self.backend == "auto" else self.backend,
            other.n_jobs if self.n_jobs is None else self.n_jobs,
        )


@cache
def _gpu_problem() -> str | None:
    try:
        cupy = import_module("cupy")
        if cupy.cuda.runtime.getDeviceCount() == 0:
            return "CuPy finds no GPU"
        (cupy.arange(2) + 1).get()  # compiles a kernel, so it needs NVRTC too
    except Exception as error:  # the driver, the loader and the compiler each raise their own
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return NO_CUPY
        if isinstance(error, PermissionError):
            return f"CuPy cannot write its cache ({error}); set CUPY_CACHE_DIR to a writable folder"
        return f"CuPy cannot use a GPU ({str(error).strip()}); it needs an NVIDIA driver that fits its CUDA version"
    return None


@cache
def _numba_problem() -> str | None:
    try:
        import_module("numba")
    except (ImportError, OSError) as error:
        return f"Numba does not import ({error}); pip install numba"
    return None


def problem(name: str) -> str | None:
    """Why a backend cannot run and what to do about it; None if it can."""
    return None if name == "numpy" else _numba_problem() if name == "cpu" else _gpu_problem()


@cache
def say_once(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)


def _requested(name: str) -> str:
    source = argument("backend")
    if name == "auto":
        name, source = os.environ.get("GPUTEX_BACKEND") or "auto", "GPUTEX_BACKEND"
    if name not in ("auto", *NAMES):
        raise InputError(f"{source} must be one of auto, {', '.join(NAMES)}, not {name!r}")
    return name


def resolve(name: str = "auto") -> str:
    """The name of the backend that ``name`` stands for on this machine."""
    name = _requested(name)
    if name != "auto":
        if why := problem(name):
            raise BackendError(f"the {name} backend cannot run: {why}")
        return name
    why = problem("cuda") or next(iter(_failed_kernels), None)
    if why is None:
        return "cuda"
    fallback = "numpy" if problem("cpu") else "cpu"
    if why != NO_CUPY:
        say_once(f"Falling back to the {fallback} backend: {why}")
    return fallback


def on_this_gpu(work: Callable[[Task], Result]) -> Callable[[Task], Result]:
    """``work`` on the GPU that this thread has chosen: a new thread would start on the first."""
    cupy = sys.modules.get("cupy")
    if cupy is None or _gpu_problem():
        return work
    device = cupy.cuda.Device().id

    def there(task: Task) -> Result:
        with cupy.cuda.Device(device):
            return work(task)

    return there


def create(name: str = "auto", n_jobs: int | None = None) -> Backend:
    module, class_name = _CLASSES[resolve(name)]
    backend: Backend = getattr(import_module(f".{module}", __package__), class_name)(thread_count(n_jobs))
    return backend


def with_backend(placement: Placement, work: Callable[[Backend], Result]) -> Result:
    """Call ``work`` with a backend. Under "auto", a CUDA kernel that fails its check sends it to the CPU."""
    try:
        return work(create(*placement))
    except KernelError as error:
        if _requested(placement.backend) != "auto":
            raise
        _failed_kernels.append(str(error))
    return work(create(*placement))
