"""A map and its image, thinned out for a picture."""

from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import with_nan
from gputex.core.blocks import Block, ceil_div
from gputex.io.images.source import Picture
from gputex.io.maps.layout import Layout

from .units import Part, strip_rows

_LONGEST_SIDE = 1200


class Preview(NamedTuple):
    """The image, NaN where masked, and the map's first band; for `gputex.plot_map`. Lengths are in its pixels."""

    image: Array
    values: Array
    tile: float
    stride: float


def _step_for(shape: tuple[int, ...]) -> int:
    return ceil_div(max(shape), _LONGEST_SIDE)


def _thinned(page: Picture, step: int) -> Array:
    strips = map(page.read, Part().strips(page.shape, strip_rows(page.source, step)))
    return np.concatenate([with_nan(strip.cropped(np.s_[::step, ::step])) for strip in strips])


class Overview:
    """Watches the first band of a map's blocks go by: counts its nodata, and keeps every so many values."""

    def __init__(self, layout: Layout) -> None:
        self.nodata = 0
        self._layout, self._step = layout, _step_for(layout.shape)
        self._kept = np.empty([ceil_div(length, self._step) for length in layout.shape], np.float32)

    def add(self, block: Block, band: Array) -> None:
        self.nodata += int((band < 0).sum() if self._layout.classes else np.isnan(band).sum())
        step = self._step
        top, left, bottom, right = (ceil_div(edge, step) for edge in block)
        self._kept[top:bottom, left:right] = band[
            top * step - block.top :: step, left * step - block.left :: step
        ]

    def over(self, page: Picture, tile: int, stride: int) -> Preview:
        step = _step_for(page.shape)
        return Preview(_thinned(page, step), self._kept, tile / step, stride * self._step / step)
