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
    cause = str(error).strip()
    return f"CuPy cannot use a GPU ({cause}); it needs an NVIDIA driver that fits its CUDA version"


def _device_count() -> int:
    return int(import_module("cupy").cuda.runtime.getDeviceCount())


def is_cupy_installed() -> bool:
    """Return whether CuPy is installed, without importing it, which takes most of a second."""
    return sys.modules["cupy"] is not None if "cupy" in sys.modules else find_spec("cupy") is not None


def card_count() -> int:
    return 0 if driver_problem() else _device_count()


@cache
def driver_problem() -> str | None:
    """Return why there is no GPU, or None if there is one. No GPU is used to find out."""
    try:
        version = import_module("cupy").__version__
        if tuple(map(int, version.split(".")[:2])) < (14, 1):
            return f"CuPy {version} sorts wrongly when memory is short; install 14.1 or later"
        return None if _device_count() else "CuPy finds no GPU"
    except Exception as error:  # the driver and the loader each raise their own
        return _explained(error)


@cache
def gpu_problem() -> str | None:
    """Try to run a kernel, and return why none can run; None if it runs."""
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
    """Wrap ``work`` so that it runs on the GPU that this thread has chosen. A new thread starts on the first GPU."""
    if sys.modules.get("cupy") is None or _reserved.get() is not None or driver_problem():
        return work
    card = import_module("cupy").cuda.Device().id

    def there(task: Task) -> Result:
        _use(card)
        return work(task)

    return there


@contextmanager
def reserving(card: int) -> Iterator[None]:
    """Keep this process off the GPUs, while others compute the features, until it calls `use_reserved_card`."""
    token = _reserved.set(card)
    try:
        yield
    finally:
        _reserved.reset(token)


def use_reserved_card() -> None:
    if (card := _reserved.get()) is not None:
        import_module("cupy").cuda.Device(card).use()
