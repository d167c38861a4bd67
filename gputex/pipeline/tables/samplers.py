"""Cutting a scene of any number of axes into samples (whole, tiles, objects or boxes), and batching those."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, count, islice, product
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import (
    boxes_of,
    lengths_of,
    moved,
    overlap,
    relative_to,
    round_up,
    starts_of,
    whole_box,
)
from gputex.core.places import Place
from gputex.core.regions import Region, as_labels
from gputex.core.spacing import Turn
from gputex.features.batching import Stack, compute_stacks, stacks_of
from gputex.features.common.sliding.array import tiled
from gputex.features.maps import check_tile_fits
from gputex.features.sets import FeatureSet
from gputex.io.images.source import ImageError
from gputex.pipeline.inputs.arrays import each_image
from gputex.pipeline.inputs.case import Boxes, Case
from gputex.pipeline.inputs.parts import Part, strip_rows
from gputex.pipeline.inputs.scene import Scene
from gputex.pipeline.inputs.view import box_on_level

_STACKED_AT_ONCE = 1 << 14
_BATCH_PIXELS = 1 << 22
_GRID_PIXELS = 1 << 18
"""The tiles of an image with fewer pixels than this wait to be batched with those of others."""


class Samples(NamedTuple):
    """One sample; or the tiles of a strip as a view with their positions as batch axes, which saves Python's time."""

    places: list[Place]
    images: ImageBatch

    def each(self) -> Iterator[tuple[Place, ImageBatch]]:
        for place, index in zip(self.places, np.ndindex(self.images.batch_shape), strict=True):
            yield place, self.images.with_arrays(itemgetter(index))

    def turned(self, turn: Turn) -> "Samples":
        return Samples(self.places, self.images.turned(turn))


Sampler: TypeAlias = Callable[[Scene, Box], Iterator[Samples]]
"""A function that yields the samples in one of a scene's `areas`."""


def _object_sample(scene: Scene, number: int, corner: Sequence[int], image: ImageBatch) -> Samples:
    """Return the sample of an object. It is a copy, since a view would keep the whole page in memory."""
    return Samples([Place.at(scene.page, number, corner, scene.mask_key)], image.with_arrays(np.copy))


def _empty_sample(scene: Scene, number: int, corner: Sequence[int]) -> Samples:
    """Return a sample without pixels, whose row of NaN keeps an object from vanishing."""
    empty = Region.empty(scene.ndim)
    return _object_sample(scene, number, corner, scene.read(empty.box).within(empty.inside))


def _whole(scene: Scene, area: Box) -> Iterator[Samples]:
    image = scene.read(area)
    scene.picture.forget()  # what was resampled needs no memory while the features are computed
    yield Samples([Place.at(scene.page, 0, starts_of(area))], image)


def _objects(scene: Scene, area: Box) -> Iterator[Samples]:
    """Yield each object in its bounding box. An empty mask gives a row of NaN, so that its image does not vanish."""
    for region in _regions_or_empty(scene, scene.whole):
        image = scene.read(region.box).within(region.inside)
        yield _object_sample(scene, region.number, starts_of(region.box), image)


def _regions_or_empty(scene: Scene, area: Box) -> Iterator[Region]:
    regions = scene.objects.regions(area) if scene.objects else iter(())
    return chain([next(regions, None) or Region.empty(scene.ndim)], regions)


def _tiles(tile: int, scene: Scene, area: Box) -> Iterator[Samples]:
    """Yield every whole tile. Of a scene that is resampled, only one layer of them is held at a time."""
    step = tile if scene.regridding else lengths_of(area)[0]
    for top in range(area[0].start, area[0].stop - tile + 1, step):
        layer = (slice(top, min(top + step, area[0].stop)), *area[1:])
        yield tiles_of(scene.read(layer), tile, scene.page, starts_of(layer))


def tiles_of(image: ImageBatch, tile: int, page: int, start: Sequence[int]) -> Samples:
    """Return every whole tile of an image whose first pixel lies at ``start`` on its page."""
    spans = zip(start, image.size, strict=True)
    lines = (range(first, first + length - tile + 1, tile) for first, length in spans)
    return Samples([Place.at(page, 0, corner) for corner in product(*lines)], tiled(image, tile, tile))


def samples_of_arrays(
    batches: Sequence[ImageBatch], tile_for: Callable[[tuple[int, ...]], int | None]
) -> Iterator[Samples]:
    """Cut images in memory into samples, with each one's number as its page. A stack stays together if it can."""
    pages = count()
    for batch in batches:
        tile = tile_for(batch.size)
        origin = (0,) * len(batch.size)
        if tile and set(batch.size) != {tile}:
            check_tile_fits(batch.size, tile)
            yield from (tiles_of(image, tile, next(pages), origin) for image in each_image([batch]))
        elif not batch.batch_shape:
            yield Samples([Place.at(next(pages), 0, origin)], batch)
        else:
            for start in range(0, len(batch.data), _STACKED_AT_ONCE):
                part = batch.with_arrays(itemgetter(slice(start, start + _STACKED_AT_ONCE)))
                yield Samples([Place.at(page, 0, origin) for page in islice(pages, len(part.data))], part)


def _in_whole_tiles(area: Box, tile: int) -> Box:
    return tuple(slice(part.start, part.stop - (part.stop - part.start) % tile) for part in area)


def _tiles_of_region(tile: int, scene: Scene, area: Box, region: Region) -> Iterator[Samples]:
    if not (reached := overlap(region.box, _in_whole_tiles(area, tile))):
        return
    box = tuple(
        slice(part.start // tile * tile, round_up(part.stop, tile)) for part in relative_to(reached, area)
    )
    box = moved(box, starts_of(area))
    inside = as_labels([region._replace(number=1)], box) != 0
    image = scene.read(box)
    for part in boxes_of(lengths_of(box), (tile,) * scene.ndim):
        if inside[part].any():
            corner = starts_of(moved(part, starts_of(box)))
            yield _object_sample(scene, region.number, corner, image.cropped(part).within(inside[part]))


def _tiles_of_objects(tile: int, scene: Scene, area: Box) -> Iterator[Samples]:
    """Return each object's part of every whole tile that it reaches into."""

    def of_region(region: Region) -> list[Samples]:
        found = list(_tiles_of_region(tile, scene, area, region))
        if not found and scene.ndim != 2:
            return [_empty_sample(scene, region.number, starts_of(region.box))]
        return found

    found = chain.from_iterable(map(of_region, _regions_or_empty(scene, area)))
    # Tables list a flat image tile by tile, which lets it be read in strips, and a volume object by object.
    return iter(sorted(found, key=lambda samples: samples.places[0].corner)) if scene.ndim == 2 else found


def objects_in_no_tile(tile: int, scene: Scene) -> Iterator[Samples]:
    """Yield an empty sample for each object that lies only in a flat image's margins, or for an empty mask.

    This looks at the whole mask, since no single strip can tell.
    """
    if scene.objects is None or scene.objects.is_blank_slice:
        return
    in_tiles = _in_whole_tiles(scene.content, tile)
    corners: dict[int, Sequence[int]] = {}
    tiled_numbers = set()
    strips = (
        Part().strips(scene.shape, strip_rows(scene.source, 1))
        if scene.objects.listed is None
        else [scene.whole]
    )
    for region in chain.from_iterable(map(scene.objects.regions, strips)):
        corners.setdefault(region.number, starts_of(region.box))
        if (shared := overlap(region.box, in_tiles)) and region.inside[relative_to(shared, region.box)].any():
            tiled_numbers.add(region.number)
    if scene.objects.shapes:
        corners = dict.fromkeys(scene.objects.names, (0, 0)) | corners
    for number, corner in sorted(corners.items()) or [(0, (0, 0))]:
        if number not in tiled_numbers:
            yield _empty_sample(scene, number, corner)


def _boxes(listed: Boxes, scene: Scene, area: Box) -> Iterator[Samples]:
    """Yield each box of a label table. Under a mask, a box keeps the pixels of its object, or else those of all."""
    for place in listed.by_page.get((scene.page, scene.mask_key), ()):
        if (
            overlap(place.box, whole_box(shape := (scene.source.full_size or scene.source).shape))
            != place.box
        ):
            raise ImageError(
                f"the box at row {place.row}, col {place.col}, of height {place.height} and width {place.width}, "
                f"leaves the image, of height {shape[0]} and width {shape[1]}; "
                "row and col are its top left pixel, counted from 0"
            )
        box = box_on_level(place.box, scene.source)
        if scene.regridding:
            box = scene.regridding.region(box, np.ones(lengths_of(box), bool))[0]
        image = scene.read(box)
        if scene.objects:
            labels = scene.objects.labels(box)
            image = image.within(labels == place.object if place.object else labels != 0)
        yield Samples([place], image)


def sampler_for(case: Case, tile: int | None) -> Sampler:
    if case.boxes:
        return partial(_boxes, case.boxes)
    if tile:
        return partial(_tiles_of_objects if case.masks else _tiles, tile)
    return _objects if case.masks else _whole


def areas(scene: Scene, case: Case, tile: int | None, part: Part) -> list[Box]:
    """Return the pieces in which a scene is decoded and digested. The list is empty if the scene has no samples."""
    if scene.objects and scene.objects.is_blank_slice:
        return []
    if case.boxes and (scene.page, scene.mask_key) not in case.boxes.by_page:
        return []
    shapes = scene.objects and scene.objects.shapes
    if tile and scene.ndim == 2:
        strips = part.strips_in(scene.content, scene.frame.strip_rows(tile))
        return [
            strip
            for strip in strips
            if lengths_of(strip)[0] >= tile and (not shapes or shapes.may_meet(strip))
        ]
    rows = scene.frame.strip_rows(1)
    if (case.boxes or shapes) and scene.shape[
        0
    ] > 8 * rows:  # for parts of a very large page, its middle strip will do
        middle = scene.shape[0] // 2
        return [(slice(middle - rows, middle + 1), scene.whole[1])]
    return [scene.content]


def _contiguous(images: ImageBatch) -> ImageBatch:
    return images.with_arrays(np.ascontiguousarray)


class Batch(NamedTuple):
    """Consecutive samples: a grid of tiles as it is, or the stacks in which separate images are computed."""

    samples: int
    pixels: ImageBatch | list[Stack]

    def joined(self) -> "Batch":
        """Return the batch in contiguous arrays, which leaves its receiver the least to do."""
        if isinstance(self.pixels, ImageBatch):
            return Batch(self.samples, _contiguous(self.pixels))
        stacks = [stack._replace(images=_contiguous(stack.pixels())) for stack in self.pixels]
        return Batch(self.samples, stacks)

    @property
    def pixel_bytes(self) -> int:
        """The size of the pixels of a batch that is `joined`."""
        parts = [self.pixels] if isinstance(self.pixels, ImageBatch) else map(Stack.pixels, self.pixels)
        return sum(part.data.nbytes for part in parts)

    def features(self, features: FeatureSet, placement: Placement, lenient: bool) -> Array:
        if isinstance(self.pixels, ImageBatch):
            compute = features.compute_leniently if lenient else features.compute
            return compute(self.pixels, placement).reshape(self.samples, -1)
        return compute_stacks(features, self.pixels, self.samples, placement, lenient=lenient)


class Batcher:
    """A collector of samples, which passes each batch to ``take`` once it is full."""

    def __init__(
        self,
        features: FeatureSet,
        on_gpu: bool,
        as_regions: bool,
        take: Callable[[Batch], None],
        threads: int = 1,
    ) -> None:
        self._features = features
        self._on_gpu = on_gpu
        self._as_regions = as_regions
        self._take = take
        self._most_pixels = _BATCH_PIXELS * max(4 * on_gpu, threads)
        self._waiting: list[ImageBatch] = []
        self._pixels = 0

    def add(self, samples: Samples) -> None:
        images = samples.images
        if not images.batch_shape:
            self._waiting.append(images)
        elif images.data.size < _GRID_PIXELS:
            self._waiting += [image for _, image in samples.each()]
        else:
            self.flush()
            self._take(Batch(len(samples.places), images))
            return
        self._pixels += images.data.size
        if self._pixels >= self._most_pixels:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            stacks = stacks_of(self._features, self._waiting, self._on_gpu, self._as_regions)
            self._take(Batch(len(self._waiting), stacks))
        self._waiting = []
        self._pixels = 0
