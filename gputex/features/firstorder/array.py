"""The statistics of section 3.3 of the IBSI's manual."""

from collections.abc import Callable, Sequence

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.features.common.array import SortedValues, sum_before_zeros

NAMES = (
    *("mean", "var", "skew", "kurt", "median", "min", "p10", "p90", "max", "iqr", "range"),
    *("mad", "rmad", "medad", "cov", "qcod", "energy", "rms", "size"),
)


def _ratio(xp: Module, top: Array, bottom: Array) -> Array:
    """Divide, giving 0 where the top is 0, as for a region of one value, and otherwise NaN where the bottom is 0."""
    return xp.where(top == 0, 0.0, top / xp.where(bottom == 0, np.nan, bottom))


def moment_sums(xp: Module, values: SortedValues, p10: Array, median: Array, p90: Array) -> Array:
    """Return (9, n, 1): the mean, the number of central values (from ``p10`` to ``p90``), and seven sums.

    They are the sums of the distance from the median, of the square, of the distance from the mean and its next three
    powers, and of the central values' distance from their own mean.
    """

    def sums(terms: Callable[[Array], Sequence[Array]]) -> Array:
        """Sum each of the terms over the values. The pixels outside the mask are NaN, and add nothing."""
        pieces = (xp.where(x == x, xp.stack(terms(x)), 0.0) for x in values.pieces(np.nan))
        return sum(sum_before_zeros(xp, piece)[:, :, None] for piece in pieces)

    def first_terms(x: Array) -> list[Array]:
        is_central = (p10 <= x) & (x <= p90)
        return [x - median, abs(x - median), x * x, is_central * 1.0, is_central * (x - median)]

    shift, from_median, energy, central, central_shift = sums(first_terms)
    mean = median + shift / (values.last + 1.0)
    central_mean = median + central_shift / xp.maximum(central, 1)

    def second_terms(x: Array) -> list[Array]:
        away = x - mean
        robust = ((p10 <= x) & (x <= p90)) * abs(x - central_mean)
        square = away * away
        return [abs(away), square, square * away, square * square, robust]

    return xp.stack([mean, central, from_median, energy, *sums(second_terms)])


def statistics(
    xp: Module, images: Array, mask: Array | None, pixel_size: float, sums_of: Callable[..., Array]
) -> Array:
    """Return the (n, 19) statistics, which are NaN for an empty mask. ``sums_of`` is a backend's `moment_sums`."""
    values = SortedValues(xp, images, mask)
    count = values.last + 1.0
    below, above, fractions = values.around((0, 10, 25, 50, 75, 90, 100))
    low, p10, p25, median, p75, p90, high = (below + (above - below) * fractions).T[:, :, None]
    mean, central, from_median, energy, *second_sums = sums_of(values, p10, median, p90)
    mad, variance, third, fourth, robust = (total / count for total in second_sums)
    deviation = xp.sqrt(variance)
    skewness = _ratio(xp, third, variance * deviation)
    kurtosis = _ratio(xp, fourth, variance * variance) - 3.0 * (variance > 0)
    found = [mean, variance, skewness, kurtosis, median, low, p10, p90, high, p75 - p25, high - low]
    found += [mad, _ratio(xp, robust * count, central), from_median / count]
    found += [_ratio(xp, deviation, mean), _ratio(xp, p75 - p25, p75 + p25)]
    found += [energy, xp.sqrt(energy / count), count * pixel_size]
    return xp.where(values.counts > 0, xp.concatenate(found, axis=1), np.nan)
