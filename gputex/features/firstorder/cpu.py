"""The sums of array.py, in two passes over each image's sorted values."""

import numpy as np

from gputex.backends.cpu.jit import kernel
from gputex.core.arrays import Array
from gputex.features.common.array import SortedValues

from . import array


@kernel
def _sum(ordered: Array, counts: Array, levels: Array, out: Array) -> None:
    for image in range(len(ordered)):
        values, (p10, median, p90) = ordered[image, : counts[image]], levels[image]
        shift = from_median = energy = central = central_shift = 0.0
        for value in values:
            x, is_central = float(np.float64(value)), (p10 <= value) & (value <= p90)
            shift, from_median, energy = shift + (x - median), from_median + abs(x - median), energy + x * x
            central, central_shift = central + is_central, central_shift + is_central * (x - median)
        mean, central_mean = median + shift / len(values), median + central_shift / max(central, 1.0)
        first = second = third = fourth = robust = 0.0
        for value in values:
            away = np.float64(value) - mean
            square = away * away
            first = first + abs(away)
            second = second + square
            third = third + square * away
            fourth = fourth + square * square
            robust += ((p10 <= value) & (value <= p90)) * abs(value - central_mean)
        for k, total in enumerate((mean, central, from_median, energy, first, second, third, fourth, robust)):
            out[k, image, 0] = total


def moment_sums(values: SortedValues, p10: np.ndarray, median: np.ndarray, p90: np.ndarray) -> Array:
    if values.ordered.dtype == np.float16:
        return array.moment_sums(np, values, p10, median, p90)
    out = np.empty((9, len(median), 1))
    _sum(values.ordered, values.counts.ravel(), np.hstack([p10, median, p90]), out)
    return out
