"""What is computed for each block of a map: its features, a model's predictions, or a segmentation's classes."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from gputex.backends.backend import resident
from gputex.backends.registry import Placement, as_task
from gputex.core.answers import CONFIDENCE, Tally
from gputex.core.arrays import Array, array_module, to_host
from gputex.core.batch import Box, ImageBatch, with_nan
from gputex.core.blocks import relative_to
from gputex.core.spacing import Turn
from gputex.features.common.sliding.array import positions
from gputex.features.coverage import coverage_of_tiles
from gputex.features.map_grid import Grid, picked
from gputex.features.maps import map_features
from gputex.features.sets import FeatureSet
from gputex.pipeline.protocol import Predictor


class BlockValues(NamedTuple):
    bands: Array
    """(*block, bands), with NaN or the class -1 where there is no value."""

    confidence: Array | None = None
    """(*block, 1), for a classifier that gives one."""

    tally: Tally | None = None


class BlockWork(Protocol):
    """Everything that a worker needs besides a block's pixels."""

    stage: ClassVar[str]
    """The name under which its progress is shown."""

    def needed_by(self, block: Box) -> Box:
        """The pixels that a block depends on. They may reach beyond the scene, which is mirrored there."""

    def __call__(self, block: Box, pixels: ImageBatch, placement: Placement) -> BlockValues: ...


@dataclass(frozen=True)
class TileMapping:
    """The features of the tile at every position, or what a model makes of them."""

    stage: ClassVar[str] = "map"

    features: FeatureSet
    model: Predictor | None
    grid: Grid
    turn: Turn
    columns: np.ndarray | None = None
    """Those of the features that the map takes, if not all."""

    def needed_by(self, block: Box) -> Box:
        return self.grid.needed_by(block)

    def __call__(self, block: Box, pixels: ImageBatch, placement: Placement) -> BlockValues:
        grid, needed = self.grid, self.needed_by(block)
        tiles = pixels.cropped(relative_to(grid.tiles_of(block), needed))
        # A value sits at its tile's centre, so the map is masked where the image is.
        centres = pixels.with_arrays(partial(picked, lines=grid.centres(block), box=needed))
        hidden = [np.isnan(with_nan(channel)) for channel in centres.each_channel()]
        nearest = np.ix_(*(numbers - numbers[0] for numbers in grid.nearest(block)))
        if self.model:
            return self._predictions(self.model, tiles, nearest, np.any(hidden, axis=0), placement)
        values = as_task(placement, partial(self._bands, tiles), stays_on_card=True)
        values = values[nearest] if grid.full_size else values
        channels = np.repeat(
            np.arange(len(hidden)), [features.count for features in self.features.by_channel]
        )
        for channel, where in enumerate(hidden):
            if where.any():
                of_channel = (channels if self.columns is None else channels[self.columns]) == channel
                values[where[..., None] & of_channel] = np.nan
        return BlockValues(values)

    def _bands(self, tiles: ImageBatch, placement: Placement) -> np.ndarray:
        """Only what the file will hold comes down from a GPU."""
        values = self._features(tiles, placement)
        xp = array_module(values)
        values = values if self.columns is None else xp.take(values, resident(xp, self.columns), axis=-1)
        with np.errstate(over="ignore"):
            return np.asarray(to_host(values.astype(np.float32)))

    def _features(self, tiles: ImageBatch, placement: Placement) -> Array:
        values = map_features(
            tiles.turned(self.turn), self.features, self.grid.tile, self.grid.stride, placement
        )
        return self.turn.back()(values, 0)

    def _predictions(
        self,
        model: Predictor,
        tiles: ImageBatch,
        nearest: tuple[Array, ...],
        hidden: Array,
        placement: Placement,
    ) -> BlockValues:
        def findings(placement: Placement) -> Array:
            return model.examine(self._features(tiles, placement).reshape(-1, self.features.count))

        tile, stride = self.grid.tile, self.grid.stride
        chosen = np.ravel_multi_index(nearest, positions(tiles.size, tile, stride)).ravel()
        coverage = coverage_of_tiles(tiles, self.features, tile, stride)[chosen]
        values, _, _, tally = model.conclude(
            as_task(placement, findings, stays_on_card=True)[chosen], coverage, hidden.ravel()
        )
        bands = np.stack([values[output.column] for output in model.answers], axis=1)
        confidence = (
            values[CONFIDENCE.column].reshape(*hidden.shape, 1) if CONFIDENCE.column in values else None
        )
        return BlockValues(bands.reshape(*hidden.shape, -1), confidence, tally)
