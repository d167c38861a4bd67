"""The machine's GPUs: whether they work, and which one a thread uses.

Making a card the current one opens a context on it, which takes some hundred megabytes. So nothing here touches a
card that nobody chose, not even to go back to it.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec

from .threads import Result, Task

NO_CUPY = (
    'CuPy is not installed; install the extra for your driver, such as pip install ".[cuda13]" or ".[cuda12]"'
)

_reserved: ContextVar[int | None] = ContextVar("reserved", default=None)


def _explained(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
        return NO_CUPY
    if isinstance(error, PermissionError):
        return f"CuPy cannot write its cache ({error}); set CUPY_CACHE_DIR to a writable folder"
    return (
        f"CuPy cannot use a GPU ({str(error).strip()}); it needs an NVIDIA driver that fits its CUDA version"
    )


def _counted() -> int:
    return int(import_module("cupy").cuda.runtime.getDeviceCount())


def is_cupy_installed() -> bool:
    """Found without importing it, which takes most of a second."""
    return sys.modules["cupy"] is not None if "cupy" in sys.modules else find_spec("cupy") is not None


def card_count() -> int:
    return 0 if driver_problem() else _counted()


@cache
def driver_problem() -> str | None:
    """Why there is no GPU, found without using one."""
    try:
        version = import_module("cupy").__version__
        if tuple(map(int, version.split(".")[:2])) < (14, 1):
            return f"CuPy {version} sorts wrongly when memory is short; install 14.1 or later"
        return None if _counted() else "CuPy finds no GPU"
    except Exception as error:  # the driver and the loader each raise their own
        return _explained(error)


@cache
def gpu_problem() -> str | None:
    """Why no kernel can run, found by running one."""
    if why := driver_problem():
        return why
    try:
        import_module("cupy").arange(2).get()
    except Exception as error:  # and so does the compiler
        return _explained(error)
    return None


def _use(card: int) -> None:
    cupy = import_module("cupy")
    if cupy.cuda.Device().id != card:
        cupy.cuda.Device(card).use()


def on_this_gpu(work: Callable[[Task], Result]) -> Callable[[Task], Result]:
    """``work``, for a thread of our own, on the GPU that this thread has chosen: a new one starts on the first."""
    if sys.modules.get("cupy") is None or _reserved.get() is not None or driver_problem():
        return work
    card = import_module("cupy").cuda.Device().id

    def there(task: Task) -> Result:
        _use(card)
        return work(task)

    return there


@contextmanager
def reserving(card: int) -> Iterator[None]:
    """While other processes compute the features, this one leaves the GPUs alone until `use_reserved_card`."""
    token = _reserved.set(card)
    try:
        yield
    finally:
        _reserved.reset(token)


def use_reserved_card() -> None:
    if (card := _reserved.get()) is not None:
        import_module("cupy").cuda.Device(card).use()
