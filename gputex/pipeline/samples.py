"""Cutting a file into samples: its pages, their tiles, or their objects."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product, starmap
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.axes import Turn
from gputex.core.batch import Box, ImageBatch, joined_channels
from gputex.core.depths import EIGHT_BITS, MEDICAL, depth_of
from gputex.core.places import Place
from gputex.core.spacing import Resampling
from gputex.features.common.sliding.array import tiled
from gputex.features.map_room import check_tile_fits
from gputex.features.regions import find_objects
from gputex.io.images.formats import count_pages, first_and_all, open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import Assembly, ImageSource, Picture
from gputex.io.masks.pairing import MaskChoice
from gputex.io.masks.reading import Mask, ObjectReader, StructureMask, open_mask

from .boxes import Boxes, check_box_fits
from .digests import StripDigest, digest_of
from .invariance import GREY_CHANGES, change_grey
from .plan import Plan
from .spacing import grid_for
from .units import Part, strip_rows
from .volume_samples import Resampled, objects_of_volume, tiles_of_volume

Sample: TypeAlias = tuple[Place, ImageBatch]
_Reader: TypeAlias = Callable[[Box | None], ImageBatch]


class Samples(NamedTuple):
    """One sample; or the tiles of a strip as a view with their positions as batch axes, which saves Python's time."""

    places: list[Place]
    images: ImageBatch

    def of_mask(self, key: int) -> "Samples":
        return self._replace(places=[place._replace(mask=key) for place in self.places]) if key else self

    def turned(self, turn: Turn) -> "Samples":
        """Their places stay those in the file."""
        return self._replace(images=self.images.turned(turn))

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

    structures: dict[tuple[str, int, int], str] = field(default_factory=dict)
    """The names of objects, by their file, `Place.mask` and number."""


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
        self, file: str, mask: MaskChoice | None, boxes: Boxes | None, part: Part, assembly: Assembly
    ) -> Iterator[Samples]:
        path, by_page = self.folder / file, boxes and boxes.by_page()
        count = partial(count_pages, path, assembly)
        with (
            open_sources(
                path, part.first, part.bookmark, look_beside=self.look_beside, assembly=assembly
            ) as sources,
            ExitStack() as stack,
        ):
            first, pages = first_and_all(islice(sources, part.pages))
            masks = {
                key: stack.enter_context(open_mask(own, first, part.first, look_beside=self.look_beside))
                for key, own in (mask.each() if mask else {0: None}).items()
            }
            for opened in filter(None, masks.values() if part.first == part.top == 0 else ()):
                opened.check_page_count(count)
            if boxes and part.first == 0:
                boxes.check_pages(count())
            for number, source in enumerate(pages, part.first):
                page = as_grey(source, self.plan.channel)
                if self.variant in GREY_CHANGES:
                    page = page.changed(partial(self._with_changed_grey, source.depth))
                for k, (key, own) in enumerate(masks.items()):
                    read = partial(self._read, file, number, page, self.digesting and k == 0)
                    if isinstance(own, StructureMask):
                        names = {(file, key, one.number): one.name for one in own.structures_for(source)}
                        self.observed.structures |= {place: name for place, name in names.items() if name}
                    found: Iterator[Samples]
                    if self.plan.resampling:
                        turn = Turn.between(source.axes, self.plan.resampling.axes)
                        cut = self._of_volume(number, page, read, own, self.plan.resampling)
                        found = map(partial(Samples.turned, turn=turn), cut)
                    else:
                        chosen = (
                            [box for box in by_page.get(number, []) if box.mask == key] if by_page else None
                        )
                        found = self._of_page(number, page, read, own, chosen, part)
                    yield from (samples.of_mask(key) for samples in found)
            if any(own and own.fits_both_ways for own in masks.values()):
                self.observed.turned.append(file)

    def _read(self, file: str, number: int, page: Picture, digesting: bool, box: Box | None) -> ImageBatch:
        image = page.read(box)
        self.observed.in_colour |= self.plan.channel is None and _is_luma(image, page.source)
        if digesting:
            self.observed.strips.append(StripDigest(file, number, digest_of(image)))
        return image

    def _check_size(self, size: tuple[int, ...], has_regions: bool) -> None:
        if self.plan.tile is not None:
            check_tile_fits(size, self.plan.tile)
        elif not has_regions:
            (self.plan.features.at_full_size if self.plan.lenient else self.plan.features).check_size(size)

    def _of_volume(
        self, number: int, page: Picture, read: _Reader, mask: Mask | None, resampling: Resampling
    ) -> Iterator[Samples]:
        grid, tile = grid_for(page.source, resampling), self.plan.tile
        self._check_size(grid.shape, mask is not None)
        if isinstance(mask, StructureMask):
            volume = Resampled(read(None), grid)
            yield from starmap(
                Samples, objects_of_volume(number, volume, mask.structures_for(page.source), tile)
            )
        elif tile is not None:
            yield from starmap(Samples, tiles_of_volume(number, Resampled(read(None), grid), tile))
        else:
            whole = Resampled(read(None), grid).read(grid.whole)
            page.forget()
            yield Samples([Place.at(number, 0, (0, 0, 0))], whole)

    def _of_page(
        self,
        number: int,
        page: Picture,
        read: _Reader,
        mask: Mask | None,
        boxes: list[Place] | None,
        part: Part,
    ) -> Iterator[Samples]:
        objects, tile = mask.reader_for(page.source) if mask else None, self.plan.tile
        self._check_size(page.shape, objects is not None or boxes is not None)
        if boxes is not None:
            if boxes and self.digesting:
                read(_telling_part(page))
            yield from (_box(page, place, objects) for place in boxes)
        elif mask and objects and mask.skips_empty_pages and not objects(None).any():
            return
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
    return image.as_luma or (
        source.colours.model == "rgb" and source.depth not in (depth_of(image.data.dtype), MEDICAL)
    )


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
