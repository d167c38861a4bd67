"""Quantiles of all the pixels of a job, from a few numbers for each part of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch

_TAIL = np.array([0, 0.001, 0.002, 0.004, 0.006, 0.01, 0.015, 0.025, 0.05, 0.1, 0.2, 0.35])
_EDGES = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
"""Of the stretches of sorted pixels that one number stands for. They are finest where outliers are."""

_MOST_SORTED = 1 << 13


class Sketch(NamedTuple):
    values: Array
    pixels: int


def sketch_of(image: ImageBatch) -> Sketch:
    """Of the finite pixels inside the mask."""
    values = image.planes.ravel() if image.mask is None else image.planes[image.mask]
    count = len(values)
    if count > _MOST_SORTED:  # evenly spaced ones could all lie in a few columns
        values = values[np.random.default_rng(0).integers(count, size=_MOST_SORTED)]
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return Sketch(np.zeros(len(_EDGES) - 1), 0)
    middles = ((_EDGES[:-1] + _EDGES[1:]) / 2 * len(ordered)).astype(int)
    return Sketch(ordered[middles].astype(np.float64), count * len(ordered) // len(values))


def middle_range(sketches: Sequence[Sketch], tail: float) -> tuple[float, float] | None:
    """The range of all pixels but this share at each end; None if there are none."""
    if not any(sketch.pixels for sketch in sketches):
        return None
    values = np.concatenate([sketch.values for sketch in sketches])
    weights = np.outer([sketch.pixels for sketch in sketches], np.diff(_EDGES)).ravel()
    low, high = np.quantile(values, [tail, 1 - tail], method="inverted_cdf", weights=weights)
    return float(low), float(high)
