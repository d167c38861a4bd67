"""Computing the map of a page block by block: its features, or a model's predictions."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.registry import Placement, as_task
from gputex.core.arrays import Array
from gputex.core.axes import Turn
from gputex.core.batch import Box, ImageBatch, with_nan
from gputex.core.blocks import Block, lengths_of
from gputex.features.coverage import coverage_of_tiles
from gputex.features.maps import map_features
from gputex.io.images.source import Picture
from gputex.io.masks.reading import ObjectReader, read_under
from gputex.models.fitted import CONFIDENCE
from gputex.models.model import Model, Tally

from .map_grid import Grid, inside
from .plan import Plan
from .units import PART_PIXELS, pixel_weight


class MappedBlock(NamedTuple):
    encoded: Any
    first_band: Array
    confidence: Array | None = None
    """(*block, 1), for a classifier that gives one."""

    tally: Tally | None = None


@dataclass(frozen=True)
class BlockMapper:
    """Everything that a worker needs besides a block's pixels."""

    plan: Plan
    model: Model | None
    encode: Callable[[Array], Any]
    grid: Grid
    placement: Placement
    turn: Turn = field(default_factory=Turn)
    """That which the cubes of a volume need."""

    def __call__(self, task: tuple[Box, ImageBatch]) -> MappedBlock:
        (block, pixels), grid = task, self.grid
        tiles, centres = (
            pixels.cropped(inside(box, grid.needed_by(block)))
            for box in (grid.tiles_of(block), grid.centres_of(block))
        )
        # A value sits at its tile's centre, so the map is masked where the image is.
        hidden = [np.isnan(with_nan(channel)) for channel in centres.each_channel()]
        nearest = np.ix_(*(own - own[0] for own in grid.nearest(block)))

        def compute(placement: Placement) -> tuple[Array, Array]:
            turned = tiles.turned(self.turn)
            values = self.turn.back()(
                map_features(turned, self.plan.features, grid.tile, grid.stride, placement), 0
            )
            return values, self.model and self.model.examine(values.reshape(-1, values.shape[-1]))

        values, findings = as_task(self.placement, compute, stays_on_card=self.model is not None)
        if not self.model:
            values = values.astype(np.float32)[nearest] if grid.full_size else values
            counts = [features.count for features in self.plan.features.by_channel]
            for own, where in zip(np.split(values, np.cumsum(counts)[:-1], axis=-1), hidden, strict=True):
                own[where] = np.nan
            return MappedBlock(self.encode(values), values[..., 0].astype(np.float32))
        chosen, shape = np.ravel_multi_index(nearest, values.shape[:-1]).ravel(), (*lengths_of(block), -1)
        coverage = coverage_of_tiles(tiles, self.plan.features, grid.tile, grid.stride)[chosen]
        found, _, _, tally = self.model.conclude(findings[chosen], coverage, np.any(hidden, axis=0).ravel())
        bands = np.stack([found[output.column] for output in self.model.fitted.outputs], axis=1).reshape(
            shape
        )
        confidence = found[CONFIDENCE.column].reshape(shape) if CONFIDENCE.column in found else None
        return MappedBlock(self.encode(bands), bands[..., 0].astype(np.float32), confidence, tally)


def read_blocks(
    page: Picture, objects: ObjectReader | None, blocks: list[Block], needed_by: Callable[[Box], Box]
) -> Iterator[tuple[Box, ImageBatch]]:
    """Each block with its pixels. Neighbours are read together, as they share strips and tiles of the file."""
    each = math.prod(lengths_of(needed_by(blocks[0].grown(0)))) * pixel_weight(page.source)
    together = max(1, 2 * PART_PIXELS // each) * blocks[0].right
    for _, members in groupby(blocks, lambda block: (block.top, block.left // together)):
        neighbours = list(members)
        box = needed_by(neighbours[0]._replace(right=neighbours[-1].right).grown(0))
        strip = read_under(page, objects, box)
        for block in (own.grown(0) for own in neighbours):
            yield block, strip.cropped(inside(needed_by(block), box)).with_arrays(np.copy)
