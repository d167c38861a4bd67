"""The one rule for intensity ranges. A guessed range ruins co-occurrence and AMT features without a sign."""

import math
from typing import Any

import numpy as np

from gputex.backends.batches import Batch, run
from gputex.core.arrays import array_module, to_host

from .common.intensities import Range, own_ranges


def depth_of(dtype: np.dtype[np.generic]) -> str:
    if dtype.kind == "f":
        return "floating-point"
    return f"{'signed ' if dtype.kind == 'i' else ''}{8 * dtype.itemsize}-bit"


def checked_range(value_range: Any) -> Range | None:
    if value_range is None or (isinstance(value_range, str) and value_range == "image"):
        return None if value_range is None else "image"
    try:
        low, high = map(float, [value_range] if isinstance(value_range, str) else value_range)
    except (TypeError, ValueError):
        raise ValueError(f'value_range must be None, "image" or (low, high), not {value_range!r}') from None
    if not (low < high and math.isfinite(high - low)):
        raise ValueError(f"value_range must be finite, with low below high, not {value_range!r}")
    return low, high


def extremes(batch: Batch) -> tuple[float, float]:
    """The lowest and the highest finite value inside the masks; (inf, -inf) if there is none."""
    backend = "numpy" if array_module(batch.images) is np else "cupy"
    found = run(batch, lambda chosen, *chunk: own_ranges(chosen.xp, *chunk), backend, 1, ordinal=False)
    lows, highs = to_host(found).reshape(-1, 2).T
    return float(lows.min()), float(highs.max())


def range_for(batch: Batch, value_range: Any) -> Range:
    """The range given, or else the only one that the images' dtype can mean."""
    if given := checked_range(value_range):
        return given
    dtype = batch.images.dtype
    if dtype in (np.uint8, np.bool_):
        return 0.0, 255.0 if dtype == np.uint8 else 1.0
    low, high = extremes(batch)
    if dtype.kind == "f" and low >= 0 and high <= 1:
        return 0.0, 1.0
    raise ValueError(
        f"the intensity range of {dtype.name} images cannot be guessed; these run from {low:g} to {high:g}. "
        'Pass value_range=(low, high), or value_range="image" to use each image\'s own range'
    )


def widened(low: float, high: float) -> tuple[float, float]:
    """Extremes as a valid range, even if all pixels are equal or there are none."""
    return (low, high) if low < high else (low, low + max(1.0, abs(low))) if low == high else (0.0, 1.0)
