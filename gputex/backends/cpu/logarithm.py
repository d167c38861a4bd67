"""A natural logarithm that the compiler can vectorise, which the C library's is not."""

import numpy as np

from .jit import helper

_SQRT_HALF = int(np.float64(np.sqrt(0.5)).view(np.int64))
_LN2 = float(np.log(2))


@helper
def log(x: float) -> float:
    """ln x to float64 precision for a positive normal x; finite at 0, so that 0·log(0) is 0.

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
