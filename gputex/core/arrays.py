"""Arrays that may live on the host or on a GPU."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""

Module: TypeAlias = Any
"""``numpy`` or ``cupy``."""


def array_module(array: object) -> Module:
    """The module that ``array`` belongs to. CuPy is never imported for the answer."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy is not None and isinstance(array, getattr(cupy, "ndarray", ())) else np


def to_host(array: Array) -> Array:
    return array if array_module(array) is np else array.get()


def to_module(xp: Module, array: Array) -> Array:
    """``array`` as an array of ``xp``, copied only if it lives on the other side."""
    return to_host(array) if xp is np else xp.asarray(array)


def on_device_of(array: Array) -> AbstractContextManager[object]:
    """Makes the GPU that holds ``array`` the current one, if any does."""
    return nullcontext() if array_module(array) is np else array.device
