"""The luma of `gputex.core.batch`, in one pass over planar or interleaved colours."""

import numpy as np

from .jit import kernel


@kernel
def _of_planes(colours: np.ndarray, divisor: int, out: np.ndarray) -> None:
    for image in range(len(out)):
        red, green, blue, luma = colours[image, 0], colours[image, 1], colours[image, 2], out[image]
        for i in range(len(luma)):
            total = np.int32(299 * red[i] + 587 * green[i] + 114 * blue[i])
            luma[i] = total if divisor == 1 else total / divisor


@kernel
def _of_triples(colours: np.ndarray, divisor: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        total = np.int32(299 * colours[3 * i] + 587 * colours[3 * i + 1] + 114 * colours[3 * i + 2])
        out[i] = total if divisor == 1 else total / divisor


def luma_of(colours: np.ndarray, *, in_thousandths: bool = False) -> np.ndarray:
    """Return (n, H, W) float64, or int32 thousandths, from (n, 3, H, W) integers of up to 16 bits."""
    n, _, height, width = colours.shape
    out = np.empty((n, height, width), np.int32 if in_thousandths else np.float64)
    divisor = 1 if in_thousandths else 1000
    if colours.strides[1] == colours.itemsize:
        _of_triples(colours.transpose(0, 2, 3, 1).ravel(), divisor, out.ravel())
    else:
        _of_planes(np.ascontiguousarray(colours).reshape(n, 3, -1), divisor, out.reshape(n, -1))
    return out
