"""Cutting a file into samples: its pages, their tiles, or their objects."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch
from gputex.core.depths import EIGHT_BITS
from gputex.core.places import Place
from gputex.features.common.sliding.array import tiled
from gputex.features.map_room import check_tile_fits
from gputex.features.regions import find_objects
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import ImageError, Picture
from gputex.io.masks.pairing import MaskChoice
from gputex.io.masks.reading import ObjectReader, open_mask

from .digests import StripDigest, digest_of
from .invariance import GREY_CHANGES, change_grey
from .plan import Plan
from .units import Part, strip_rows

Sample: TypeAlias = tuple[Place, ImageBatch]


class Samples(NamedTuple):
    """One sample; or the tiles of a strip as a view with the batch axes (rows, columns), which saves Python's time."""

    places: list[Place]
    images: ImageBatch

    def each(self) -> Iterator[Sample]:
        for place, index in zip(self.places, np.ndindex(self.images.batch_shape), strict=True):
            yield place, self.images.with_arrays(itemgetter(index))


@dataclass
class Observations:
    """What cutting files notices besides their samples."""

    strips: list[StripDigest] = field(default_factory=list)
    turned: list[str] = field(default_factory=list)
    """The files whose masks fit both their upright and their stored pixels."""


@dataclass(frozen=True)
class Cutter:
    folder: Path
    plan: Plan
    variant: str | None = None
    """One of `invariance.VARIANTS`."""

    digesting: bool = False
    """Whether to note the digests of the pixels, by which copies are found."""

    look_beside: bool = True
    observed: Observations = field(default_factory=Observations)

    def samples(self, file: str, mask: MaskChoice | None, part: Part) -> Iterator[Samples]:
        path = self.folder / file
        with (
            open_sources(path, part.first, part.bookmark, look_beside=self.look_beside) as sources,
            open_mask(mask, part.first, look_beside=self.look_beside) as mask_pages,
        ):
            if mask_pages and part.first == part.top == 0:
                mask_pages.check_page_count(path)
            number = None
            for number, source in enumerate(islice(sources, part.pages), part.first):
                objects = mask_pages.reader_for(source) if mask_pages else None
                yield from self._of_page(file, number, as_grey(source, self.plan.channel), objects, part)
            if number is None:
                raise ImageError("it holds no picture")
            if mask_pages and mask_pages.fits_both_ways:
                self.observed.turned.append(file)

    def _of_page(
        self, file: str, number: int, page: Picture, objects: ObjectReader | None, part: Part
    ) -> Iterator[Samples]:
        tile = self.plan.tile
        if tile is not None:
            check_tile_fits(page.shape, tile)
        elif objects is None:
            (self.plan.features.at_full_size if self.plan.lenient else self.plan.features).check_size(
                page.shape
            )
        if self.variant in GREY_CHANGES:
            ranges = [own for own in self.plan.features.ranges if isinstance(own, tuple)]
            value_range = ranges[0] if ranges else (0, 255) if page.source.depth == EIGHT_BITS else None
            page = page.changed(partial(change_grey, name=self.variant, value_range=value_range))

        def read(box: Box | None) -> ImageBatch:
            image = page.read(box)
            if self.digesting:
                self.observed.strips.append(StripDigest(file, number, digest_of(image)))
            return image

        if tile is not None:
            for strip in part.strips(page.shape, strip_rows(page.shape[1], tile)):
                if strip[0].stop - strip[0].start >= tile:
                    yield from _tiles(number, strip[0].start, read(strip), objects and objects(strip), tile)
        elif objects is None:
            yield Samples([Place(number)], read(None))
        else:
            yield from _objects(number, read(None), objects(None))


def _objects(page: int, image: ImageBatch, labels: Array) -> Iterator[Samples]:
    # An empty mask gives a row of NaN, so that its image does not vanish without a word.
    for value, box in list(find_objects(labels)) or [(0, (slice(0, 1), slice(0, 1)))]:
        inside = (labels[box] == value) & (value != 0)
        yield Samples([Place(page, value, box[0].start, box[1].start)], image.cropped(box).within(inside))


def _tiles(page: int, top: int, strip: ImageBatch, labels: Array | None, tile: int) -> Iterator[Samples]:
    """Every whole tile; with labels, one sample for each object that it shows."""
    corners = list(product(*(range(0, length - tile + 1, tile) for length in strip.size)))
    if labels is None:
        yield Samples(
            [Place(page, 0, top + row, column) for row, column in corners], tiled(strip, tile, tile)
        )
        return
    for row, column in corners:
        box = np.s_[row : row + tile, column : column + tile]
        for value in filter(None, np.unique(labels[box]).tolist()):
            yield Samples(
                [Place(page, value, top + row, column)], strip.cropped(box).within(labels[box] == value)
            )
