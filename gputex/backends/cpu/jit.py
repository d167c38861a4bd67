"""How every CPU kernel is compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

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


def fusing(function: Function) -> Function:
    """A kernel that may fuse a multiplication with an addition, and that meets no NaN."""
    return _compile(function, fastmath={"contract", "nnan", "nsz"})


def summing(function: Function) -> Function:
    """A kernel whose float sums may be vectorised. Their order still depends on their length alone."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


class _Announcer(event.Listener):
    """Says once that kernels are being compiled; Numba sends no event for one found in its cache."""

    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            logging.getLogger("gputex").info("Compiling CPU kernels for this machine; later runs reuse them.")

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
