"""How every CPU kernel is compiled, and the small tools that kernels share."""

import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from gputex.core.messages import inform

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    # Kernels allocate nothing, so they need no reference counting (_nrt): the caller brings the scratch.
    options = {"nogil": True, "error_model": "numpy", "_nrt": False, **options}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the package's folder nor HOME is writable
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    return _compile(function)


def helper(function: Function) -> Function:
    """Compile a part of a kernel, which is inlined into it."""
    return _compile(function, forceinline=True)


def finite(function: Function) -> Function:
    """Compile a kernel that meets no NaN, so that its minima and maxima are single instructions.

    No kernel may reorder or fuse float operations. Numba optimises a function anew inside each caller, and which
    copy runs depends on whether it came from the cache, so the last bit would change from one run to the next.
    """
    return _compile(function, fastmath={"nnan", "nsz"})


class _Announcer(event.Listener):
    """Says once that kernels are being compiled; Numba sends no event for one found in its cache."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("gputex."):
            self.said = True
            inform("Compiling CPU kernels for this machine; later runs reuse them.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kept_by_thread(make: Callable[..., Any]) -> Callable[..., Any]:
    """Remember a thread's last few results of ``make``. A kernel must leave them fit for its next call."""
    local = threading.local()

    @wraps(make)
    def kept(*args: Any) -> Any:
        if "make" not in vars(local):
            local.make = lru_cache(maxsize=4)(make)
        return local.make(*args)

    return kept


@helper
def tally(cells: np.ndarray, length: int, table: np.ndarray) -> None:
    """Add 1 to the flat ``table`` at each of the first ``length`` unsigned cells."""
    one = np.uint64(1)  # an unsigned index needs no test for its sign
    for quad in range(length // 4):
        i = np.uint64(4 * quad)
        a, b, c, d = cells[i], cells[i + one], cells[i + one + one], cells[i + one + one + one]
        table[a] += 1
        table[b] += 1
        table[c] += 1
        table[d] += 1
    for rest in range(length - length % 4, length):
        table[cells[np.uint64(rest)]] += 1


_SQRT_HALF = int(np.float64(np.sqrt(0.5)).view(np.int64))
_LN2 = float(np.log(2))


@helper
def log(x: float) -> float:
    """Return ln x to float64 precision for a positive normal x. It is finite at 0, so that 0·log(0) is 0.

    x = 2ᵉ·m with m within a factor √2 of 1, and ln m = 2·atanh(z) for z = (m − 1)/(m + 1).
    As |z| < 0.172, the series' eleventh term is below 2⁻⁵⁵ of its first.
    """
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF) >> 52
    m = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (m - 1) / (m + 1)
    w = z * z
    tail = 1 / 11 + w * (1 / 13 + w * (1 / 15 + w * (1 / 17 + w * (1 / 19))))
    series = 1 + w * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w * tail))))
    return np.int32(exponent) * _LN2 + 2 * z * series
