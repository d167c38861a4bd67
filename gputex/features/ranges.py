"""The one rule for intensity ranges. A guessed range ruins features without a sign."""

import numpy as np

from gputex.backends.chunks import run
from gputex.backends.registry import Placement
from gputex.core.arrays import to_host
from gputex.core.batch import ImageBatch
from gputex.core.checks import Range

from .common.intensities import own_ranges


def extremes(batch: ImageBatch) -> tuple[float, float]:
    """The lowest and the highest finite value inside the mask; (inf, -inf) if there is none."""
    in_place = Placement("numpy" if batch.xp is np else "cupy", 1)
    lows, highs = to_host(
        run(batch, lambda backend, chunk: own_ranges(backend.xp, *chunk.pixels(False)), in_place)
    ).T
    return float(lows.min()), float(highs.max())


def default_range(batch: ImageBatch) -> Range:
    """The only range that the images' dtype can mean."""
    dtype = batch.data.dtype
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
