"""Stand-in device arrays, as strict as CuPy's: they never mix with host arrays or turn into them."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np


class Device(nullcontext):
    id = 0
    mem_info = (4 << 30, 4 << 30)


def wrap(value):
    """CuPy gives arrays where NumPy gives scalars."""
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return type(value)(map(wrap, value)) if type(value) in (list, tuple) else value


def unwrap(value):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: a host array met a device array")
    return type(value)(map(unwrap, value)) if type(value) in (list, tuple) else value


def on_device(function):
    def call(*args, **keywords):
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(args), **{name: unwrap(value) for name, value in keywords.items()}))

    return call


class ndarray:
    __array_ufunc__ = None
    __hash__ = None
    device = Device()

    def __init__(self, host):
        if host.dtype.kind not in "biufc" or not host.dtype.isnative or host.dtype == np.longdouble:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        self._host = host

    def __array__(self, *args, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data)

    def get(self):
        return self._host.copy()

    def set(self, host):
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        self._host[...] = host

    def item(self):
        return self._host.item()

    def __repr__(self):
        return f"device {self._host!r}"


ATTRIBUTES = ["shape", "dtype", "ndim", "size", "flags", "strides", "T"]
METHODS = "all any argmax astype copy max mean min ravel reshape sum swapaxes transpose view".split()  # noqa: SIM905
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_OTHER = "eq ne lt le gt ge neg invert abs getitem setitem len bool int float".split()  # noqa: SIM905

for _name in ATTRIBUTES:
    setattr(ndarray, _name, property(lambda self, name=_name: wrap(getattr(self._host, name))))
for _name in METHODS + [
    f"__{n}__" for n in _OTHER + [side + a for a in _ARITHMETIC for side in ("", "r", "i")]
]:
    setattr(ndarray, _name, on_device(getattr(np.ndarray, _name)))
ndarray.__iter__ = lambda self: map(wrap, self._host)
