"""Seeded inputs that are awkward in every way that matters to a kernel."""

import numpy as np

DTYPES = ["?", "u1", "i1", "u2", "i2", ">u2", "u4", "i4", "u8", "i8", "f2", "f4", ">f4", "f8", "g"]


def awkward_image(random, shape, dtype):
    """Ties, extremes, and neighbouring values that any narrowing cast would merge."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    native = dtype.newbyteorder("=")
    if dtype.kind == "f":
        info, one = np.finfo(native), native.type(1)
        tiny = info.smallest_subnormal
        special = [-np.inf, info.min, -tiny, -0.0, 0.0, tiny, 2 * tiny, one, one + info.eps, info.max, np.inf]
        ordinary = random.normal(size=shape).astype(native)
    else:
        info = np.iinfo(native)
        special = [info.min, info.min + 1, 0, 1, info.max // 2, info.max // 2 + 1, info.max - 1, info.max]
        ordinary = random.integers(info.min, info.max, shape, native, endpoint=True)
    picked = np.array(special, native)[random.integers(len(special), size=shape)]
    return np.where(random.random(shape) < random.choice([0.1, 0.5, 1.0]), picked, ordinary).astype(dtype)


def scattered(random, array):
    """The same values in another memory layout."""
    choice = random.integers(4)
    if choice == 0:
        return np.asfortranarray(array)
    if choice == 1:
        return array[..., ::-1, :].copy()[..., ::-1, :]
    return np.repeat(array, 2, axis=-1)[..., ::2] if choice == 2 else array


def holed_mask(random, shape, holes=0.02):
    return random.random(shape) > holes
