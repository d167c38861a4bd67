"""The changes of grey scale and the rotations that ``invariance`` tests under."""

from collections.abc import Callable

import numpy as np

from gputex.core.arrays import EIGHT_BITS, Array
from gputex.core.batch import ImageBatch, joined_channels
from gputex.features.sets import FeatureSet


def _stretch(x: Array) -> Array:
    low, high = np.percentile(x, [1, 99])
    return np.clip((x - low) / (high - low), 0, 1) if high > low else x


def _equalise(x: Array) -> Array:
    _, level, counts = np.unique(x, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) / x.size)[level]


GREY_CHANGES: dict[str, Callable[[Array], Array]] = {
    "contrast": _stretch,
    "gamma": np.sqrt,
    "equalise": _equalise,
}
"""The changes of grey scale, by name. Each maps the values of a whole image, from 0 to 1."""

TURNS = {"rot90": 1, "rot180": 2, "rot270": 3}
"""The numbers of quarter turns, by name. Each sample is turned: the tiles of a turned image would be other tiles."""

VARIANTS = (*GREY_CHANGES, *TURNS)


def _with_changed_grey(image: ImageBatch, name: str, value_range: tuple[float, float] | None) -> ImageBatch:
    """Return the changed image, rounded back to its dtype so that levels merge as they would in a saved file."""
    pixels = image.planes.copy()
    inside = image.within(np.isfinite(pixels)).mask
    x = pixels[inside].astype(np.float64)
    if x.size:
        low, high = value_range or (x.min(), x.max())
        if high > low:
            x = low + (high - low) * GREY_CHANGES[name](np.clip((x - low) / (high - low), 0, 1))
            pixels[inside] = x if pixels.dtype.kind == "f" else np.rint(x)
    return ImageBatch.of_planes(pixels, image.mask, image.geometry)


def change_grey(name: str, features: FeatureSet, depth: str, image: ImageBatch) -> ImageBatch:
    """Return an image with one of the `GREY_CHANGES` applied to each channel, within its own intensity range."""
    usual = (0, 255) if depth == EIGHT_BITS else None
    changed = []
    for channel, of_channel in zip(image.each_channel(), features.by_channel, strict=True):
        value_range = next((span for span in of_channel.ranges if isinstance(span, tuple)), usual)
        changed.append(_with_changed_grey(channel, name, value_range))
    return joined_channels(changed)
