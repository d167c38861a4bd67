"""Computing the map of a page block by block: its features, or a model's predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.registry import Placement, create
from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, with_nan
from gputex.core.blocks import Block
from gputex.features.common.sliding.array import positions
from gputex.features.coverage import coverage_of_tiles
from gputex.features.maps import map_features, pixels_of
from gputex.io.images.source import Picture
from gputex.io.masks.reading import ObjectReader
from gputex.models.fitted import CONFIDENCE
from gputex.models.model import Model, Tally

from .plan import Plan
from .units import PART_PIXELS

_BLOCK_PIXELS = 1024


def block_side(stride: int) -> int:
    """Positions along a block, which becomes one tile of the file: a multiple of 16, as TIFF demands."""
    return max(16, min(128, _BLOCK_PIXELS // stride // 16 * 16))


class MappedBlock(NamedTuple):
    encoded: Any
    first_band: Array
    confidence: Array | None = None
    """(rows, columns, 1), for a classifier that gives one."""

    tally: Tally | None = None


@dataclass(frozen=True)
class BlockMapper:
    """Everything that a worker needs besides a block's pixels."""

    plan: Plan
    model: Model | None
    encode: Callable[[Array], Any]
    tile: int
    stride: int
    threads: int

    def __call__(self, block: ImageBatch) -> MappedBlock:
        backend, (rows, columns) = create(self.plan.backend, 1), positions(block.size, self.tile, self.stride)
        # A value sits at its tile's centre, so the map is masked where the image is.
        centres = block.cropped(
            tuple(
                slice(self.tile // 2, self.tile // 2 + n * self.stride, self.stride) for n in (rows, columns)
            )
        )
        hidden, home = np.isnan(with_nan(centres)), backend.xp if self.model else np
        with backend.on_a_stream():
            placement = Placement(backend.name, self.threads, home)
            values = map_features(block, self.plan.features, self.tile, self.stride, placement)
            if hidden.any():
                home.copyto(values, np.nan, where=home.asarray(hidden[..., None]))
            if not self.model:
                return MappedBlock(self.encode(values), values[..., 0].astype(np.float32))
            findings = self.model.examine(values.reshape(rows * columns, -1))
        coverage = coverage_of_tiles(block, self.plan.features, self.tile, self.stride)
        found, _, _, tally = self.model.conclude(findings, coverage)
        bands = np.stack([found[output.column] for output in self.model.fitted.outputs], axis=1).reshape(
            rows, columns, -1
        )
        confidence = (
            found[CONFIDENCE.column].reshape(rows, columns, 1) if CONFIDENCE.column in found else None
        )
        return MappedBlock(self.encode(bands), bands[..., 0].astype(np.float32), confidence, tally)


def read_blocks(
    page: Picture, objects: ObjectReader | None, blocks: list[Block], tile: int, stride: int
) -> Iterator[ImageBatch]:
    """Each block's pixels. Neighbours are read together, as they share strips and tiles of the file."""
    side = blocks[0].right
    together = max(1, 2 * PART_PIXELS // (side * stride + tile) ** 2) * side
    for _, members in groupby(blocks, lambda block: (block.top, block.left // together)):
        neighbours = list(members)
        rows, columns = pixels_of(neighbours[0]._replace(right=neighbours[-1].right), tile, stride)
        strip = page.read((rows, columns))
        if objects:
            strip = strip.within(objects((rows, columns)) != 0)
        for block in neighbours:
            own = pixels_of(block, tile, stride)[1]
            box = np.s_[:, own.start - columns.start : own.stop - columns.start]
            yield strip.cropped(box).with_arrays(np.copy)
