"""The mean, the deviation and some percentiles of the pixels inside a mask."""

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.core.checks import Range
from gputex.features.common.array import SortedValues, sum_before_zeros
from gputex.features.common.intensities import lows_and_spans

PERCENTILES = (10, 30, 50, 70, 90)
NAMES = ("mean", "std", *(f"p{percentile}" for percentile in PERCENTILES))


def statistics(xp: Module, images: Array, mask: Array | None, value_range: Range) -> Array:
    """Return the (n, 7) statistics in the order of `NAMES`, which are NaN for an empty mask."""
    values = SortedValues(xp, images, mask)
    lows, spans = (ends[:, None] for ends in lows_and_spans(xp, images, mask, value_range))
    below, above, fractions = values.around(PERCENTILES)
    percentiles = (below - lows) / spans + (above - below) / spans * fractions

    # The median lies within one deviation of the mean, so sums about it lose nothing when they are subtracted.
    middle = values.at(values.last // 2)
    sums = squares = 0.0
    for piece in values.pieces(middle):
        piece -= middle
        piece /= spans
        sums += sum_before_zeros(xp, piece)[:, None]
        squares += sum_before_zeros(xp, piece * piece)[:, None]
    shift = sums / (values.last + 1)
    deviation = xp.sqrt(xp.maximum(squares / (values.last + 1) - shift * shift, 0.0))
    found = xp.concatenate([(middle - lows) / spans + shift, deviation, percentiles], axis=1)
    return xp.where(values.counts > 0, found, np.nan)
