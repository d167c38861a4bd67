"""A stand-in for the ``cupy`` module: NumPy's functions on arrays that do not mix with NumPy's, on one card."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from .arrays import Device, ndarray, on_device, unwrap
from .kernels import RawKernel as RawKernel

__version__ = "14.1.0"


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    function = on_device(original := getattr(np, name))
    if isinstance(original, np.ufunc):
        function.at = on_device(original.at)
    return function


def asarray(a, dtype=None):
    return ndarray(np.asarray(unwrap(a), dtype) if isinstance(a, ndarray) else np.array(a, dtype))


def empty(shape, dtype=float):
    """Filled with rubbish, as recycled device memory is."""
    host = np.empty(shape, dtype)
    host.reshape(-1).view(np.uint8)[:] = 0xA5
    return ndarray(host)


class _NeverRaised(Exception):
    pass


cuda = SimpleNamespace(
    Device=Device,
    Stream=lambda non_blocking: nullcontext(),
    get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
    get_allocator=lambda: None,
    set_allocator=lambda _: None,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
    compiler=SimpleNamespace(CompileException=_NeverRaised),
    nvrtc=SimpleNamespace(NVRTCError=_NeverRaised),
    driver=SimpleNamespace(CUDADriverError=_NeverRaised),
)
lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=on_device(np.lib.stride_tricks.as_strided)))
