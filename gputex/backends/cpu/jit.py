"""How every CPU kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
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
    """A part of a kernel, inlined into it."""
    return _compile(function, forceinline=True)


def finite(function: Function) -> Function:
    """A kernel that meets no NaN, so that its minima and maxima are single instructions.

    No kernel may reorder or fuse float operations. Numba optimises a function anew inside each caller, and which
    copy runs depends on whether it came from the cache, so the last bit would change from one run to the next.
    """
    return _compile(function, fastmath={"nnan", "nsz"})


class _Announcer(event.Listener):
    """Says once that kernels are being compiled; Numba sends no event for one found in its cache."""

    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith("gputex."):
            self.said = True
            inform("Compiling CPU kernels for this machine; later runs reuse them.")

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
