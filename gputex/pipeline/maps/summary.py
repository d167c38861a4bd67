"""What is kept of a map while it is written: its counts, and a thinned copy for a picture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gputex.core.answers import Tally
from gputex.core.arrays import Array, middle_of_largest
from gputex.core.batch import Box, ImageBatch, has_data, with_nan
from gputex.core.blocks import ceil_div
from gputex.core.channels import RGB
from gputex.features.map_grid import Grid
from gputex.io.images.grey import as_grey
from gputex.io.images.source import ImageSource
from gputex.io.maps.layout import Layout
from gputex.io.maps.overlay import Overlay
from gputex.pipeline.inputs.parts import Part, strip_rows
from gputex.pipeline.inputs.scene import Scene

_LONGEST_SIDE = 1200


def _step_for(shape: tuple[int, ...]) -> int:
    return ceil_div(max(shape[-2:]), _LONGEST_SIDE)


class MapSummary:
    """It watches the first band of a map's blocks go by."""

    def __init__(self, layout: Layout, for_picture: bool) -> None:
        self.tally = Tally()
        self.computed = 0
        self.class_counts = np.zeros(len(layout.classes), np.int64)
        self._layout, self._for_picture, self._step = layout, for_picture, _step_for(layout.shape)
        self._filled = np.zeros(layout.shape[:-2], np.int64)
        """The number of values in each slice; for a flat map, just one number."""

        self._kept: list[tuple[Box, Array]] = []

    @property
    def nodata(self) -> int:
        return math.prod(self._layout.shape) - int(self._filled.sum())

    def add(self, block: Box, band: Array, tally: Tally | None) -> None:
        has_value = band >= 0 if self._layout.classes else ~np.isnan(band)
        self._filled[block[:-2]] += has_value.sum(axis=(-2, -1))
        self.computed += band.size
        self.tally.add(tally or Tally())
        if self._layout.classes:
            self.class_counts += np.bincount(
                band[has_value].astype(np.intp), minlength=len(self.class_counts)
            )
        if self._for_picture:
            step = self._step
            thinned = tuple(
                slice(ceil_div(part.start, step), ceil_div(part.stop, step)) for part in block[-2:]
            )
            every = tuple(slice(-part.start % step, None, step) for part in block[-2:])
            self._kept.append(((*block[:-2], *thinned), band[(..., *every)].copy()))

    def thinned_band(self, depth: Sequence[int] = ()) -> Array:
        """Return the first band at the size of a picture; for a volume, that of one slice."""
        values = np.full(
            [ceil_div(length, self._step) for length in self._layout.shape[-2:]],
            -1 if self._layout.classes else np.nan,
            np.float32,
        )
        for box, band in self._kept:
            if all(part.start <= k < part.stop for k, part in zip(depth, box, strict=False)):
                values[box[-2:]] = band[tuple(k - part.start for k, part in zip(depth, box, strict=False))]
        return values

    def preview(self, scene: Scene, grid: Grid) -> Overlay:
        """Return what a picture shows; for a volume, the middle one among the slices with the most values."""
        fullest = [middle_of_largest(self._filled)] if scene.ndim == 3 else []
        read, shape = (
            (scene.picture.read, scene.source.shape) if grid.full_size else (scene.read, scene.shape)
        )
        tile, stride = (1, 1) if grid.full_size else (grid.tile, grid.stride)
        step, depth = _step_for(shape), tuple(slice(at := tile // 2 + k * stride, at + 1) for k in fullest)
        image = with_nan(thinned(lambda strip: read((*depth, *strip)), shape[-2:], scene.source))
        values = self.thinned_band(fullest)
        return Overlay(image.reshape(image.shape[-2:]), values, tile / step, stride * self._step / step)


def thinned(read: Callable[[Box], ImageBatch], shape: tuple[int, ...], source: ImageSource) -> ImageBatch:
    """Return a flat image at the size of a picture, read strip by strip."""
    step = _step_for(shape)
    strips = [
        read(strip).cropped(np.s_[::step, ::step]).with_arrays(np.copy)
        for strip in Part().strips(shape, strip_rows(source, step))
    ]
    masks = [has_data(strip) for strip in strips]
    data = np.concatenate([strip.data for strip in strips], axis=-2)
    return replace(strips[0], data=data, mask=np.concatenate(masks, axis=-2))


def picture_of(scene: Scene) -> np.ndarray:
    """Return the image for an `Overlay`: in its colours if it has any, though the model may see only their luma."""
    in_colour = scene.source.colours.model == "rgb" and scene.source.colours.layers == 1
    picture = as_grey(scene.source, RGB) if in_colour else scene.picture
    image = thinned(picture.read, scene.source.shape, scene.source)
    channels = image.channel_planes
    if len(channels) not in (1, 3):
        channels = channels.mean(axis=0, keepdims=True)
    channels = channels if channels.dtype == np.uint8 else np.where(has_data(image), channels, np.nan)
    return np.asarray(channels[0] if len(channels) == 1 else channels.transpose(1, 2, 0))
