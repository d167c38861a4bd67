"""How the values of many pixels are spread, from a few numbers for each part of them; and their robust range."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch

from .ranges import extremes, widened

_TAIL = np.array([0, 0.001, 0.002, 0.004, 0.006, 0.01, 0.015, 0.025, 0.05, 0.1, 0.2, 0.35])
_EDGES = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
"""Of the stretches of sorted pixels that one number stands for. They are finest where outliers are."""

_MOST_SORTED = 1 << 13


_OUTLIERS = ((0.005, 8), (0.02, 64))
"""Outliers are this share of the pixels at each end, if without them the range is this many times narrower."""


class Spread(NamedTuple):
    low: float
    high: float
    quantiles: Array
    pixels: int


def spread_of(image: ImageBatch) -> Spread:
    """That of the finite pixels inside the mask of one channel on the host."""
    values = image.planes.ravel() if image.mask is None else image.planes[image.mask != 0]
    count = len(values)
    if count > _MOST_SORTED:  # evenly spaced ones could all lie in a few columns
        values = values[np.random.default_rng(0).integers(count, size=_MOST_SORTED)]
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return Spread(*extremes(image), np.zeros(len(_EDGES) - 1), 0)
    middles = ((_EDGES[:-1] + _EDGES[1:]) / 2 * len(ordered)).astype(int)
    return Spread(*extremes(image), ordered[middles].astype(np.float64), count * len(ordered) // len(values))


def extremes_of(spreads: Sequence[Spread]) -> tuple[float, float]:
    """The lowest and the highest value; (inf, -inf) if there is none."""
    return min((spread.low for spread in spreads), default=np.inf), max(
        (spread.high for spread in spreads), default=-np.inf
    )


def middle_range(spreads: Sequence[Spread], tail: float = _OUTLIERS[0][0]) -> tuple[float, float] | None:
    """The range of all pixels but this share at each end; None if there are none."""
    if not any(spread.pixels for spread in spreads):
        return None
    values = np.concatenate([spread.quantiles for spread in spreads])
    weights = np.outer([spread.pixels for spread in spreads], np.diff(_EDGES)).ravel()
    low, high = np.quantile(values, [tail, 1 - tail], method="inverted_cdf", weights=weights)
    return float(low), float(high)


def robust_range(
    spreads: Sequence[Spread], selected: Callable[[], Sequence[Spread]] = tuple
) -> tuple[float, float]:
    """The range of all pixels, unless a few of them would leave the others in a few levels.

    Small bright objects are few pixels too, so those that masks have ``selected`` are never cut off.
    """
    low, high = widened(*extremes_of(spreads))
    for tail, factor in _OUTLIERS:
        start, end = middle_range(spreads, tail) or (low, high)
        if 0 < (end - start) * factor < high - low:
            inside = middle_range(selected(), tail) or (start, end)
            start, end = min(start, inside[0]), max(end, inside[1])
            return low if start - low < end - start else start, high if high - end < end - start else end
    return low, high
