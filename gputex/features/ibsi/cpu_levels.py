"""The levels of array_levels.py."""

from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import copy
from gputex.core.arrays import Array

from .array_levels import empty_frame
from .settings import MOST_LEVELS


@helper
def _turned(value: Any, flip: Any, like: Array) -> Any:
    return like.dtype.type(value ^ flip) if value < 0 else value


@kernel
def _extremes(values: Array, kept: Array, flip: Any, out: Array) -> None:
    """(images, 2) for integers; or for the bits of floats, which ``flip`` brings into order.

    The first value that is kept stands in for those that are not, which lets this run in vectors.
    """
    for image in range(len(values)):
        image_values, inside, first = values[image], kept[image], 0
        while first < len(inside) - 1 and not inside[first]:
            first += 1
        low = high = usual = _turned(image_values[first], flip, image_values)
        for i in range(len(image_values)):
            stored = _turned(image_values[i], flip, image_values)
            value = stored if inside[i] else usual
            low, high = min(low, value), max(high, value)
        out[image, 0], out[image, 1] = _turned(low, flip, image_values), _turned(high, flip, image_values)


@kernel
def _quantise(
    values: Array, kept: Array, ends: Array, count: int, low: float, width: float, line: Array, out: Array
) -> None:
    """``values`` and ``kept`` have a row for each image, and ``line`` is scratch for one of its slices."""
    (n, depth, height, pitch), pixels = out.shape, len(line)
    for image in range(n):
        factor, last, high, slices = 1.0, float(MOST_LEVELS), np.inf, values.shape[1] // pixels
        if count:
            low, high = np.float64(ends[image, 0]), np.float64(ends[image, 1])
            factor, last, width = float(count), count - 1.0, high - low
        for z in range(slices):
            slice_values, inside = values[image, z * pixels :], kept[image, z * pixels :]
            for i in range(pixels):
                value = np.float64(slice_values[i])
                level: float = factor * (value - low) / width
                level = level if (level < last) & (value < high) else last
                line[i] = np.int32(level if inside[i] else -1.0) + 1
            first = ((image * depth + z + (depth > slices)) * height + 1) * pitch + 1
            for y in range(height - 2):
                copy(line, y * (pitch - 2), out, first + y * pitch, pitch - 2)


def framed_levels(
    images: Array, kept: Array | None, ndim: int, count: int, low: float, width: float
) -> Array:
    values = images.reshape(len(images), -1)
    values = values.astype(np.float32) if values.dtype in (np.float16, bool) else values
    inside = np.ones(values.shape, bool) if kept is None else kept.reshape(values.shape)
    out = empty_frame(np, images.shape, ndim)
    ends, is_float = np.zeros((len(values), 2), values.dtype), values.dtype.kind == "f"
    if count:
        whole = np.dtype(f"i{values.dtype.itemsize}") if is_float else values.dtype
        _extremes(
            values.view(whole),
            inside,
            whole.type(is_float * ((1 << 8 * whole.itemsize - 1) - 1)),
            ends.view(whole),
        )
    _quantise(values, inside, ends, count, low, width, np.empty(images[0, 0].size, np.uint16), out)
    return out
