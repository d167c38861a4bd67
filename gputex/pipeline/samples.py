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
from gputex.core.batch import Box, ImageBatch, joined_channels
from gputex.core.depths import EIGHT_BITS, depth_of
from gputex.core.places import Place
from gputex.features.common.sliding.array import tiled
from gputex.features.map_room import check_tile_fits
from gputex.features.regions import find_objects
from gputex.io.images.formats import count_pages, open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import ImageError, ImageSource, Picture
from gputex.io.masks.pairing import MaskChoice
from gputex.io.masks.reading import ObjectReader, open_mask

from .boxes import Boxes, check_box_fits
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

    in_colour: bool = False
    """Whether the luma was taken of a picture that is not grey."""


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

    def samples(
        self, file: str, mask: MaskChoice | None, boxes: Boxes | None, part: Part
    ) -> Iterator[Samples]:
        path, by_page = self.folder / file, boxes and boxes.by_page()
        with (
            open_sources(path, part.first, part.bookmark, look_beside=self.look_beside) as sources,
            open_mask(mask, part.first, look_beside=self.look_beside) as mask_pages,
        ):
            if mask_pages and part.first == part.top == 0:
                mask_pages.check_page_count(path)
            if boxes and part.first == 0:
                boxes.check_pages(count_pages(path))
            number = None
            for number, source in enumerate(islice(sources, part.pages), part.first):
                objects = mask_pages.reader_for(source) if mask_pages else None
                page, own = as_grey(source, self.plan.channel), by_page.get(number, []) if by_page else None
                yield from self._of_page(file, number, page, objects, own, part)
            if number is None:
                raise ImageError("it holds no picture")
            if mask_pages and mask_pages.fits_both_ways:
                self.observed.turned.append(file)

    def _of_page(
        self,
        file: str,
        number: int,
        page: Picture,
        objects: ObjectReader | None,
        boxes: list[Place] | None,
        part: Part,
    ) -> Iterator[Samples]:
        tile = self.plan.tile
        if tile is not None:
            check_tile_fits(page.shape, tile)
        elif objects is None and boxes is None:
            (self.plan.features.at_full_size if self.plan.lenient else self.plan.features).check_size(
                page.shape
            )
        if self.variant in GREY_CHANGES:
            page = page.changed(partial(self._with_changed_grey, page.source.depth))

        def read(box: Box | None) -> ImageBatch:
            image = page.read(box)
            self.observed.in_colour |= self.plan.channel is None and _is_luma(image, page.source)
            if self.digesting:
                self.observed.strips.append(StripDigest(file, number, digest_of(image)))
            return image

        if boxes is not None:
            if boxes and self.digesting:
                read(_telling_part(page))
            yield from (_box(page, place, objects) for place in boxes)
        elif tile is not None:
            for strip in part.strips(page.shape, strip_rows(page.source, tile)):
                if strip[0].stop - strip[0].start >= tile:
                    yield from _tiles(number, strip[0].start, read(strip), objects and objects(strip), tile)
        elif objects is None:
            yield Samples([Place(number)], read(None))
        else:
            yield from _objects(number, read(None), objects(None))

    def _with_changed_grey(self, depth: str, image: ImageBatch) -> ImageBatch:
        usual, changed = (0, 255) if depth == EIGHT_BITS else None, []
        for channel, features in zip(image.each_channel(), self.plan.features.by_channel, strict=True):
            value_range = next((own for own in features.ranges if isinstance(own, tuple)), usual)
            changed.append(change_grey(channel, str(self.variant), value_range))
        return joined_channels(changed)


def _is_luma(image: ImageBatch, source: ImageSource) -> bool:
    """A grey picture that is saved as colour keeps its own dtype."""
    return image.as_luma or (source.colours.model == "rgb" and depth_of(image.data.dtype) != source.depth)


def _telling_part(page: Picture) -> Box | None:
    """By which copies are known: all of it, or the middle strip of one that is too large to read for a few boxes."""
    rows, middle = 8 * strip_rows(page.source, 1), page.shape[0] // 2
    return np.s_[middle - rows // 8 : middle + 1, :] if page.shape[0] > rows else None


def _box(page: Picture, place: Place, objects: ObjectReader | None) -> Samples:
    check_box_fits(place, page.shape)
    image = page.read(place.box)
    if objects:
        labels = objects(place.box)
        image = image.within(labels == place.object if place.object else labels != 0)
    return Samples([place], image)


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
