"""Intensity ranges: the one rule for them, and how they are measured over many pixels."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.chunks import run
from gputex.backends.registry import Placement
from gputex.core.arrays import EIGHT_BITS, Array, depth_of, to_host
from gputex.core.batch import ImageBatch
from gputex.core.checks import Range

from .common.intensities import own_ranges

_TAIL = np.array([0, 0.001, 0.002, 0.004, 0.006, 0.01, 0.015, 0.025, 0.05, 0.1, 0.2, 0.35])
_EDGES = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
"""These bound the stretches of sorted pixels that one quantile stands for. They are finest where outliers are."""

_MOST_SORTED = 1 << 13
_OUTLIERS = ((0.005, 8), (0.02, 64))
"""Outliers are this share of the pixels at each end, if without them the range is this many times narrower."""


class EightBitLuma(np.ndarray):
    """The float luma of 8-bit colour, whose type says that it runs from 0 to 255.

    Its views and copies keep that type. What is computed from it is a plain array, whose range is unknown.
    """

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


def depth_in(pixels: Array) -> str:
    """Return the depth of the file that an array stands for."""
    is_luma = isinstance(pixels, EightBitLuma) and pixels.dtype.kind == "f"
    return EIGHT_BITS if is_luma else depth_of(pixels.dtype)


def extremes(batch: ImageBatch) -> tuple[float, float]:
    """Return the lowest and the highest finite value inside the mask; (inf, -inf) if there is none."""
    in_place = Placement("numpy" if batch.xp is np else "cupy", 1)
    ranges = run(batch, lambda backend, chunk: own_ranges(backend.xp, *chunk.pixels(False)), in_place)
    lows, highs = to_host(ranges).T
    return float(lows.min()), float(highs.max())


def default_range(batch: ImageBatch) -> Range:
    """Return the only range that the images' dtype can mean. Raise a ValueError if there is none."""
    dtype = batch.data.dtype
    if dtype in (np.uint8, np.bool_):
        return 0.0, 255.0 if dtype == np.uint8 else 1.0
    low, high = extremes(batch)
    if dtype.kind == "f" and low >= 0 and high <= 1:
        return 0.0, 1.0
    if depth_in(batch.data) == EIGHT_BITS and low >= 0 and high <= 255:
        return 0.0, 255.0
    raise ValueError(
        f"the intensity range of {dtype.name} images cannot be guessed; these run from {low:g} to {high:g}. "
        'Pass value_range=(low, high), or value_range="image" to use each image\'s own range'
    )


def widened(low: float, high: float) -> tuple[float, float]:
    """Return extremes as a valid range, even if all pixels are equal or there are none."""
    return (low, high) if low < high else (low, low + max(1.0, abs(low))) if low == high else (0.0, 1.0)


class Spread(NamedTuple):
    low: float
    high: float
    quantiles: np.ndarray
    pixels: int


def spread_of(image: ImageBatch) -> Spread:
    """Return the extremes, quantiles and count of the finite pixels inside the mask of one channel on the host."""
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
    """Return the lowest and the highest value of all the spreads; (inf, -inf) if there is none."""
    low = min((spread.low for spread in spreads), default=np.inf)
    high = max((spread.high for spread in spreads), default=-np.inf)
    return low, high


def middle_range(spreads: Sequence[Spread], tail: float = _OUTLIERS[0][0]) -> tuple[float, float] | None:
    """Return the range of all pixels but this share at each end; None if there are no pixels."""
    if not any(spread.pixels for spread in spreads):
        return None
    values = np.concatenate([spread.quantiles for spread in spreads])
    weights = np.outer([spread.pixels for spread in spreads], np.diff(_EDGES)).ravel()
    low, high = np.quantile(values, [tail, 1 - tail], method="inverted_cdf", weights=weights)
    return float(low), float(high)


def robust_range(
    spreads: Sequence[Spread], selected: Callable[[], Sequence[Spread]] = tuple
) -> tuple[float, float]:
    """Return the range of all pixels, less any outliers that would leave the others in a few levels.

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
