"""The luma of colour, (299 R + 587 G + 114 B) / 1000, which is a whole number of thousandths."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .arrays import Array, array_module

_CACHED_PIXELS = 1 << 16


def _strips(planes: Array) -> Iterator[Any]:
    """Yield the indices of some rows at a time, so that on the host their temporaries stay in the cache."""
    height = planes.shape[-2]
    step = max(1, _CACHED_PIXELS * height // max(planes.size, 1)) if array_module(planes) is np else height
    return (np.s_[..., top : top + step, :] for top in range(0, height, step))


def _weighted(colours: Array) -> Array:
    total = colours[..., 0, :, :] * np.int32(299)
    total += colours[..., 1, :, :] * np.int32(587)
    total += colours[..., 2, :, :] * np.int32(114)
    return total


def luma_of(colours: Array, *, in_thousandths: bool = False) -> Array:
    """Return the (..., H, W) luma, as float64 or int32 thousandths, of (..., 3, H, W) integers of up to 16 bits."""
    out = array_module(colours).empty(colours[..., 0, :, :].shape, np.int32 if in_thousandths else np.float64)
    for rows in _strips(out):
        out[rows] = _weighted(colours[rows]) if in_thousandths else _weighted(colours[rows]) / 1000
    return out


def are_all_grey(colours: Array) -> bool:
    """Return whether the three channels of (3, H, W) are equal. One pixel settles it for most colour pictures."""
    middle = colours[:, colours.shape[1] // 2, colours.shape[2] // 2].tolist()
    return min(middle) == max(middle) and all(
        (colours[rows][1:] == colours[rows][0]).all() for rows in _strips(colours)
    )


def thousandths_of(planes: np.ndarray) -> np.ndarray | None:
    """Return float64 planes as int32 thousandths if they hold only whole ones, as a luma does; or else None."""
    out = np.empty(planes.shape, np.int32)
    for rows in (np.s_[..., :1, :8], *_strips(planes)):
        with np.errstate(invalid="ignore", over="ignore"):
            out[rows] = np.rint(planes[rows] * 1000)
        if not (out[rows] / 1000 == planes[rows]).all():
            return None
    return out
