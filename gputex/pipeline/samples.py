"""Cutting a file into samples: its pages, their tiles, or their objects."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch
from gputex.core.depths import EIGHT_BITS
from gputex.core.places import Place
from gputex.features.map_room import check_tile_fits
from gputex.features.regions import find_objects
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import Picture
from gputex.io.masks import ObjectReader, object_readers

from .invariance import GREY_CHANGES, change_grey
from .plan import Plan
from .units import Part, strip_rows

Sample: TypeAlias = tuple[Place, ImageBatch]


@dataclass(frozen=True)
class Cutter:
    plan: Plan
    variant: str | None = None
    """One of `invariance.VARIANTS`."""

    def samples(self, path: Path, mask: Path | None, part: Part) -> Iterator[Sample]:
        with (
            open_sources(path, part.first, part.bookmark) as sources,
            object_readers(mask, part.first) as reader_for,
        ):
            for number, source in enumerate(islice(sources, part.pages), part.first):
                yield from self._of_page(number, as_grey(source, self.plan.channel), reader_for(source), part)

    def _of_page(
        self, number: int, page: Picture, objects: ObjectReader | None, part: Part
    ) -> Iterator[Sample]:
        tile = self.plan.tile
        if tile is not None:
            check_tile_fits(page.shape, tile)
        elif objects is None:
            self.plan.features.check_size(page.shape)
        if self.variant in GREY_CHANGES:
            ranges = [own for own in self.plan.features.ranges if isinstance(own, tuple)]
            value_range = ranges[0] if ranges else (0, 255) if page.source.depth == EIGHT_BITS else None
            page = page.changed(partial(change_grey, name=self.variant, value_range=value_range))

        if tile is not None:
            for strip in part.strips(page.shape, strip_rows(page.shape[1], tile)):
                if strip[0].stop - strip[0].start >= tile:
                    yield from _tiles(
                        number, strip[0].start, page.read(strip), objects and objects(strip), tile
                    )
        elif objects is None:
            yield Place(number), page.read()
        else:
            yield from _objects(number, page.read(), objects(None))


def _objects(page: int, image: ImageBatch, labels: Array) -> Iterator[Sample]:
    # An empty mask gives a row of NaN, so that its image does not vanish without a word.
    for value, box in list(find_objects(labels)) or [(0, (slice(0, 1), slice(0, 1)))]:
        inside = (labels[box] == value) & (value != 0)
        yield Place(page, value, box[0].start, box[1].start), image.cropped(box).within(inside)


def _tiles(page: int, top: int, strip: ImageBatch, labels: Array | None, tile: int) -> Iterator[Sample]:
    """Every whole tile; with labels, one sample for each object that it shows."""
    for row, column in product(*(range(0, length - tile + 1, tile) for length in strip.size)):
        box = np.s_[row : row + tile, column : column + tile]
        if labels is None:
            yield Place(page, 0, top + row, column), strip.cropped(box)
            continue
        for value in filter(None, np.unique(labels[box]).tolist()):
            yield Place(page, value, top + row, column), strip.cropped(box).within(labels[box] == value)
