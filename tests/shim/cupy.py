"""A stand-in for the ``cupy`` module. A test checks that the real one has every name offered here."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from .arrays import Device, ndarray, on_device, unwrap
from .kernels import RawKernel as RawKernel

FUNCTIONS = """
    arctan arctan2 clip einsum expm1 take
    abs add arange argsort ascontiguousarray bincount broadcast_to concatenate cumsum exp flatnonzero floor full
    isfinite isnan log maximum minimum ones sign sort sqrt stack where zeros
""".split()  # noqa: SIM905
globals().update({name: on_device(getattr(np, name)) for name in FUNCTIONS})


def asarray(a, dtype=None):
    return ndarray(np.asarray(unwrap(a), dtype) if isinstance(a, ndarray) else np.array(a, dtype))


def empty(shape, dtype=float):
    """Filled with rubbish, as recycled device memory is."""
    host = np.empty(shape, dtype)
    host.reshape(-1).view(np.uint8)[:] = 0xA5
    return ndarray(host)


def Stream(non_blocking=False):
    return nullcontext()


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1, memGetInfo=lambda: (1 << 30, 1 << 30)),
)
lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=on_device(np.lib.stride_tricks.as_strided)))


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0)
