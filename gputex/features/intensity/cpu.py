"""The statistics of array.py for integers of up to 16 bits, by counting instead of sorting."""

from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kept_by_thread, kernel
from gputex.core.arrays import Array
from gputex.core.checks import Range
from gputex.core.keys import ordered_integers
from gputex.features.common.intensities import lows_and_spans

from . import array

_PERCENTILES = array.PERCENTILES
_EVERYWHERE = np.empty((1, 0), np.uint8)
_COPIES = 4
"""The table of high bytes has this many copies, since increments of one address wait for each other."""


@helper
def _find(counts: Array, rank: int) -> tuple[int, int]:
    """Return the cell that holds this rank, and the rank within it."""
    cell = 0
    while rank >= counts[cell]:
        rank, cell = rank - counts[cell], cell + 1
    return cell, rank


@helper
def _count_high_bytes(keys: Array, inside: Array, coarse: Array) -> None:
    shift, whole = 8 * (keys.itemsize - 1), 0 if len(inside) else len(keys) // _COPIES * _COPIES
    coarse[:] = 0
    for i in range(0, whole, _COPIES):
        for copy in range(_COPIES):
            coarse[copy, np.uint64(keys[np.uint64(i + copy)] >> shift)] += 1
    for i in range(whole, len(keys)):
        coarse[i & _COPIES - 1, np.uint64(keys[i] >> shift)] += inside[i] if len(inside) else 1
    for copy in range(1, _COPIES):
        for cell in range(256):
            coarse[0, cell] += coarse[copy, cell]


@helper
def _add_low_bytes(keys: Array, inside: Array, rows: Array, fine: Array, found: Array) -> None:
    """Turn the high bytes in ``found``, and the ranks within them, into whole keys.

    Each of those bytes gets a row of ``fine``; all others share row 0.
    """
    rows[:], fine[:], cells = 0, 0, fine.flat
    for k in range(len(found)):
        rows[found[k, 0]] = k + 1
    if len(inside):
        for i in range(len(keys)):
            fine[rows[np.uint64(keys[i] >> 8)], np.uint8(keys[i])] += inside[i]
    else:
        for i in range(len(keys)):
            cells[(np.uint64(rows[np.uint64(keys[i] >> 8)]) << np.uint64(8)) + np.uint8(keys[i])] += 1
    for k in range(len(found)):
        found[k, 0] = 256 * found[k, 0] + _find(fine[rows[found[k, 0]]], found[k, 1])[0]


@helper
def _moments(keys: Array, inside: Array, counts: Array, middle: int) -> tuple[int, int]:
    """Return the sums of the distances from ``middle``, and of their squares."""
    total = squares = 0
    if keys.itemsize == 1:
        for key in range(256):
            total, squares = total + counts[key] * key, squares + counts[key] * key * key
    else:
        for i in range(len(keys)):
            value: Any = keys[i] if not len(inside) or inside[i] else np.uint16(0)
            square: Any = np.uint32(np.uint32(value) * np.uint32(value))
            total, squares = total + value, squares + square
    away = total - counts.sum() * middle
    return away, squares - (total + away) * middle


@kernel
def _summarise(
    images: Array, masks: Array, lows: Array, spans: Array, scratch: tuple[Array, ...], out: Array
) -> None:
    coarse, rows, fine, found = scratch
    for image in range(len(images)):
        keys, inside, low, span = images[image], masks[min(image, len(masks) - 1)], lows[image], spans[image]
        _count_high_bytes(keys, inside, coarse)
        last = coarse[0].sum() - 1
        if last < 0:
            out[image] = np.nan
            continue
        for k in range(len(found)):
            found[k, 0], found[k, 1] = _find(
                coarse[0], min(last * _PERCENTILES[k >> 1] // 100 + (k & 1), last)
            )
        if keys.itemsize == 2:
            _add_low_bytes(keys, inside, rows, fine, found)
        for k in range(len(_PERCENTILES)):
            below, above, fraction = found[2 * k, 0], found[2 * k + 1, 0], last * _PERCENTILES[k] % 100 / 100
            out[image, 2 + k] = (below - low) / span + (above - below) / span * fraction
        middle = found[len(_PERCENTILES) - 1, 0]
        total, squares = _moments(keys, inside, coarse[0], middle)
        shift = total / (last + 1)
        out[image, 0] = (middle - low) / span + shift / span
        out[image, 1] = np.sqrt(max(squares / (last + 1) - shift * shift, 0.0)) / span


@kept_by_thread
def _scratch() -> tuple[np.ndarray, ...]:
    wanted = 2 * len(_PERCENTILES)
    coarse = np.empty((_COPIES, 256), np.int64)
    fine = np.empty((1 + wanted, 256), np.int32)
    return coarse, np.empty(256, np.uint8), fine, np.empty((wanted, 2), np.int64)


def statistics(images: np.ndarray, mask: np.ndarray | None, value_range: Range) -> Array:
    if images.dtype.kind == "f" or images.dtype.itemsize > 2 or images[0].size >= 1 << 31:
        return array.statistics(np, images, mask, value_range)
    n = len(images)
    lows, spans = lows_and_spans(np, images, mask, value_range)
    lows = lows - (np.iinfo(images.dtype).min if images.dtype.kind == "i" else 0)
    masks = _EVERYWHERE if mask is None else mask.view(np.uint8).reshape(n, -1)
    out = np.empty((n, len(array.NAMES)))
    _summarise(ordered_integers(np, images).reshape(n, -1), masks, lows, spans, _scratch(), out)
    return out
