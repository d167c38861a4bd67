"""Pixels that hold a fill value: leaving them out, and noticing a collar of them that the file does not mark."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gputex.core.batch import Box, has_data
from gputex.io.images.source import ImageSource, Picture, Stored

from .parts import PART_PIXELS

_LINES = 32
_LEAST_RUN = 16
_LEAST_VALUES = 16
"""A raster with fewer values than this shows classes, whose flat areas are no fill."""


def without_value(source: ImageSource, value: float) -> ImageSource:
    """Return the source with no data wherever it has this value, as if its file said so."""

    def decode(box: Box | None, channels: Sequence[int]) -> Stored:
        samples, valid = source.decode(box, channels)
        with np.errstate(over="ignore"):
            differs = samples != value
        measured = [channel not in source.colours.alphas for channel in channels]
        if any(measured):  # an opaque alpha would make a pixel count
            differs[np.logical_not(measured)] = False
        return Stored(samples, differs if valid is None else differs & valid)

    return replace(source, decode=decode)


def collar_value(picture: Picture, content: Box) -> float | None:
    """Return the value of a flat area in a corner, if all channels have it and it is 0 or beyond the scene's values.

    The edge of a swath, and the frame round a turned scene, always take in a corner. Reflectances and indices can be
    negative beside a fill of 0.
    """
    rows, columns = content
    if np.prod(picture.shape) * picture.source.samples <= PART_PIXELS:
        picture.read()  # the job will need it whole, and then finds it decoded

    def band(top: int) -> np.ndarray:
        image = picture.read((slice(max(top, rows.start), min(top + _LINES, rows.stop)), columns))
        return np.where(has_data(image), image.channel_planes, np.nan)

    first, last = band(rows.start), band(rows.stop - _LINES)[:, ::-1]
    for corner in (first, first[..., ::-1], last, last[..., ::-1]):
        value = corner[0, 0, 0]
        runs = (corner[:, 0, :_LEAST_RUN], corner[:, :_LEAST_RUN, 0])
        if any(run.shape[1] == _LEAST_RUN and (run == value).all() for run in runs):
            tops = np.linspace(rows.start, rows.stop - _LINES, 9).astype(int).tolist()
            seen = np.concatenate([band(top)[..., :: corner.shape[2] // 4096 + 1].ravel() for top in tops])
            values = np.unique(seen[~np.isnan(seen)])
            if len(values) >= _LEAST_VALUES and (value == 0 or not values[0] < value < values[-1]):
                return float(value)
    return None
