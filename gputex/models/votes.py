"""From a model's votes for the cells to a class for every pixel, block by block."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from gputex.backends.registry import Placement, as_task
from gputex.core.answers import Cause
from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch, has_data
from gputex.core.blocks import Block, ceil_div, relative_to
from gputex.features.coverage import COVERAGE_DTYPE, coverage_of_tiles
from gputex.features.map_grid import Grid
from gputex.features.maps import map_features
from gputex.pipeline.protocol import Predictor

from .canvas import NO_VOTE, Cells, Labelled, patched

SPREAD = 0.4
"""The usual deviation of the Gaussian that smooths the votes, in tiles."""


def smoothed(votes: Array, classes: int, cells: Cells, spread: float) -> Array:
    """(..., rows, columns, classes) shares from (..., rows, columns) votes, of which -1 is none."""
    return blurred((votes[..., None] == np.arange(classes)).astype(np.float32), votes >= 0, cells, spread)


def blurred(values: Array, usable: Array, cells: Cells, spread: float) -> Array:
    """The local means of (..., rows, columns, n) values, which are 0 where they are not ``usable``."""
    from scipy.ndimage import gaussian_filter

    def blur(array: Array) -> Array:
        return gaussian_filter(
            array, spread * cells.tile / cells.stride, mode="nearest", truncate=3, axes=(-3, -2)
        )

    return blur(values) / np.maximum(blur(usable[..., None].astype(values.dtype)), 1e-30)


def _between_cells(shares: Array, pixels: slice, first: int, stride: int) -> Array:
    """Interpolated along the first axis, whose entries are the cells from ``first`` on."""
    places = (np.arange(pixels.start, pixels.stop) + 0.5) / stride - 0.5
    below = np.floor(places).astype(int)
    weights = (places - below).astype(np.float32)[:, None]
    return (
        shares.take(below - first, 0, mode="clip") * (1 - weights)
        + shares.take(below + 1 - first, 0, mode="clip") * weights
    )


@dataclass(frozen=True)
class TileLabeller:
    """The `Labeller` of a model of tiles."""

    model: Predictor
    """Its tile size is set, and it withholds nothing."""

    guarded: Predictor | None
    """The same model with its guard, if that is to judge the image."""

    spread: float
    shape: tuple[int, ...]
    pixel_weight: int

    @property
    def side(self) -> int:
        grid = Grid(self.shape, self.cells.tile, self.cells.stride, full_size=True)
        return grid.block_side(self.model.features.count, 1, self.pixel_weight)

    @property
    def cells(self) -> Cells:
        return Cells(self.model.tile or 1)

    def needed_by(self, block: Box) -> Box:
        return self.cells.pixels_of(self._cells_round(Block.of(block)))

    def _cells_round(self, block: Block) -> Block:
        """All that its pixels depend on, so that blocks leave no seam."""
        stride, (rows, columns) = self.cells.stride, self.cells.covering(self.shape)
        margin = math.ceil(3 * self.spread * self.cells.tile / stride) + 1
        return Block(
            max(block.top // stride - margin, 0),
            max(block.left // stride - margin, 0),
            min(ceil_div(block.bottom, stride) + margin, rows),
            min(ceil_div(block.right, stride) + margin, columns),
        )

    def _votes(self, pixels: ImageBatch, placement: Placement) -> tuple[Array, Counter[Cause]]:
        """Also what the guard makes of a few of the cells. Those at the edge of the data say nothing."""
        model = self.model
        tile, stride = self.cells.tile, self.cells.stride

        def votes(placement: Placement) -> tuple[Array, Counter[Cause]]:
            values = map_features(pixels, model.features, tile, stride, placement)
            findings = model.examine(values.reshape(-1, values.shape[2]))
            predictions = model.conclude(findings, np.zeros(len(findings), COVERAGE_DTYPE))
            causes = Counter[Cause]()
            if self.guarded:
                few = self.guarded.examine(values[::4, ::4].reshape(-1, values.shape[2]))
                checked = self.guarded.conclude(
                    few, coverage_of_tiles(pixels, model.features, tile, 4 * stride)
                )
                causes.update(map(Cause, checked.causes[checked.first_nan < 0].tolist()))
                del causes[Cause.SMALL]
            return predictions.values["prediction"].reshape(values.shape[:2]), causes

        return as_task(placement, votes, stays_on_card=True)

    def __call__(
        self, block: Box, pixels: ImageBatch, placement: Placement, with_probabilities: bool = False
    ) -> Labelled:
        cells, count = self.cells, len(self.model.answers[0].classes)
        around, (rows, columns) = self._cells_round(Block.of(block)), block
        valid = has_data(pixels.cropped(relative_to(block, cells.pixels_of(around))))
        labels, best = np.full(valid.shape, NO_VOTE, np.int16), np.zeros(valid.shape, np.float32)
        causes = Counter[Cause]()
        probabilities = np.zeros((count, *valid.shape), np.float32) if with_probabilities else None
        if valid.any():
            votes, causes = self._votes(patched(pixels), placement)
            shares = smoothed(votes, count, cells, self.spread)
            for number in np.flatnonzero(shares.any(axis=(0, 1))):
                across = _between_cells(shares[..., number].T, columns, around.left, cells.stride)
                share = _between_cells(np.ascontiguousarray(across.T), rows, around.top, cells.stride)
                labels[share > best] = number
                np.maximum(best, share, out=best)
                if probabilities is not None:
                    probabilities[number] = share
        if probabilities is not None:
            probabilities /= np.maximum(probabilities.sum(axis=0), 1e-30)
        return Labelled(np.where(valid, labels, -1), causes, np.minimum(best, 1), probabilities)
