"""The mean, the deviation and some percentiles of the pixels inside a mask."""

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.core.checks import Range
from gputex.features.common.intensities import lows_and_spans
from gputex.features.common.sums import ordered_sum

PERCENTILES = (10, 30, 50, 70, 90)
NAMES = ("mean", "std", *(f"p{percentile}" for percentile in PERCENTILES))

_PIECE = 1 << 16
"""Pixels of an image that are turned into float64 at once."""


def _in_order(xp: Module, images: Array, mask: Array | None) -> Array:
    """(n, pixels): each image's values, sorted, with those outside the mask replaced by ones that come last."""
    values = images.view(np.uint8) if images.dtype == bool else images
    if mask is not None:
        limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)
        values = xp.where(mask, values, values.dtype.type(limits.max))
    # NumPy's stable sort of narrow integers is a radix sort.
    return xp.sort(
        values.reshape(len(values), -1), axis=1, kind="stable" if values.dtype.itemsize == 1 else None
    )


def statistics(xp: Module, images: Array, mask: Array | None, value_range: Range) -> Array:
    """(n, 7); NaN for an empty mask. All is taken from sorted values, so the pixels' arrangement changes no bit."""
    n, ordered = len(images), _in_order(xp, images, mask)
    counts = xp.full((n, 1), ordered.shape[1]) if mask is None else mask.reshape(n, -1).sum(axis=1)[:, None]
    lows, spans = (values[:, None] for values in lows_and_spans(xp, images, mask, value_range))

    def at(places: Array) -> Array:
        return xp.where(counts > 0, ordered[xp.arange(n)[:, None], places].astype(np.float64), lows)

    last = xp.maximum(counts - 1, 0)
    places, hundredths = last * xp.asarray(PERCENTILES) // 100, last * xp.asarray(PERCENTILES) % 100
    below, above = at(places), at(xp.minimum(places + 1, last))
    percentiles = (below - lows) / spans + (above - below) / spans * (hundredths / 100)

    # The median lies within one deviation of the mean, so sums about it lose nothing when they are subtracted.
    middle, sums, squares = at(last // 2), 0.0, 0.0
    for start in range(0, ordered.shape[1], _PIECE):
        piece = ordered[:, start : start + _PIECE].astype(np.float64)
        if mask is not None:
            piece = xp.where(xp.arange(start, start + piece.shape[1]) < counts, piece, middle)
        piece -= middle
        piece /= spans
        sums, squares = (
            sums + ordered_sum(xp, piece)[:, None],
            squares + ordered_sum(xp, piece * piece)[:, None],
        )
    shift = sums / (last + 1)
    deviation = xp.sqrt(xp.maximum(squares / (last + 1) - shift * shift, 0.0))
    values = xp.concatenate([(middle - lows) / spans + shift, deviation, percentiles], axis=1)
    return xp.where(counts > 0, values, np.nan)
