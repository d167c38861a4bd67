"""The grey levels of array.py, in one pass."""

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.core.arrays import Array
from gputex.core.checks import Range
from gputex.features.common.intensities import lows_and_spans

from . import array

_EVERYWHERE = np.empty((1, 0), bool)


@helper
def _level(value: float, low: float, span: float, levels: int) -> int:
    share = (np.float64(value) - low) * levels / span
    return int(np.int32(min(share, levels - 1.0) if share > 0 else 0.0))


@kernel
def _quantise(
    images: Array, masks: Array, lows: Array, spans: Array, levels: int, table: Array, out: Array
) -> None:
    """Bytes go through a table, unless that is empty."""
    for image in range(len(images)):
        values, inside, row = images[image], masks[min(image, len(masks) - 1)], out[image]
        low, span = lows[image], spans[image]
        for byte in range(len(table)):
            table[byte] = _level(byte, low, span, levels)
        if len(table):
            for i in range(len(values)):
                row[i] = table[np.uint8(values[i])]
        else:
            for i in range(len(values)):
                row[i] = _level(values[i], low, span, levels)
        for i in range(len(inside)):
            row[i] = row[i] if inside[i] else levels


def grey_levels(images: Array, mask: Array | None, levels: int, bins: int, value_range: Range) -> Array:
    if images.dtype in (np.float16, np.bool_):
        return array.grey_levels(np, images, mask, levels, bins, value_range)
    n, out = len(images), np.empty(images.shape, np.uint8 if bins <= 256 else np.uint16)
    masks = _EVERYWHERE if mask is None else mask.reshape(n, -1)
    table = np.empty(256 * (images.dtype == np.uint8), np.uint8)
    _quantise(
        images.reshape(n, -1),
        masks,
        *lows_and_spans(np, images, mask, value_range),
        levels,
        table,
        out.reshape(n, -1),
    )
    return out
