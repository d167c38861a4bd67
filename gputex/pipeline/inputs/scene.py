"""A page or a volume as the plan wants it: with its channels picked, resampled, and with its mask."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from gputex.core.batch import Box, Geometry, ImageBatch
from gputex.core.blocks import overlap, relative_to, whole_box
from gputex.core.channels import Channel
from gputex.core.messages import argument
from gputex.core.origin import Origin, Traits
from gputex.core.regions import Region, as_labels
from gputex.core.regridding import Regridding, holds_whole_numbers
from gputex.core.spacing import NATIVE, ORDERS, Resampling, Turn, geometric_mean, spacing_in_words
from gputex.io.images.formats import count_pages, first_and_all, open_sources, read_plain
from gputex.io.images.grey import Conversion, as_grey, by_known_names, conversion_for, stored_names
from gputex.io.images.source import (
    ImageError,
    ImageSource,
    Picture,
    check_pixel_limit,
    from_interleaved,
    upright,
)
from gputex.io.masks.reading import MaskReader, Objects, open_mask

from .bars import box_between_bars
from .case import Case
from .parts import PART_PIXELS, Part, pixel_weight

_MOST_COARSENING = 100
"""A spacing that is more than so many times a file's own was meant in another unit."""


class View(NamedTuple):
    """How a job looks at every page."""

    channel: Channel = None
    resampling: Resampling | None = None
    origin: Origin = Origin()
    """The origin of a model's training files, to whose spacing and channels a page is brought."""

    change: Callable[[str, ImageBatch], ImageBatch] | None = None
    """A function that alters a whole page of the given depth, as a test of invariance does."""

    @property
    def may_resample(self) -> bool:
        return bool(self.origin.spacings or (self.resampling and self.resampling.size))

    def for_page(self, source: ImageSource) -> "View":
        """Return the view with each channel wherever this page keeps the one that a model knows by name."""
        return self._replace(channel=by_known_names(source, self.channel, self.origin.channel_names))

    def regridding(self, source: ImageSource) -> Regridding | None:
        """Return how a page is resampled, or None if its pixels stay as they are."""
        resampling = self.resampling or Resampling()
        spacing = source.spacing() if self.may_resample else None
        if resampling.size and spacing is None:
            raise ImageError(
                f"it does not say how large its {'voxels' if source.shape[2:] else 'pixels'} are, so it cannot be "
                f"brought to {resampling.size:g} mm; save it with its spacing, or take all files as they are with "
                f"{argument('spacing', repr(NATIVE))}"
            )
        if spacing is None:
            return None
        if resampling.size and resampling.size > _MOST_COARSENING * geometric_mean(spacing):
            raise ImageError(
                f"its spacing is {spacing_in_words(spacing)}, so one of {resampling.size:g} mm would leave "
                f"next to nothing of it; {argument('spacing')} is in millimetres"
            )
        target = resampling.target(spacing) if resampling.size else self.origin.nearest_spacing(spacing)
        grid = Regridding(source.shape, spacing, target, ORDERS[resampling.interpolation])
        return grid if grid.changes else None


class Scene:
    """A page or a volume as a job sees it. Boxes count the resampled pixels, along the file's own axes."""

    def __init__(
        self, page: int, picture: Picture, view: View, objects: Objects | None = None, mask_key: int = 0
    ) -> None:
        self.page = page
        self.picture = picture
        self.mask_key = mask_key
        self.source = picture.source
        spacing = self.source.spacing()
        self.traits = Traits(self.source.quantity, spacing or (), stored_names(self.source, view.channel))
        self.regridding = grid = view.regridding(self.source)
        self.shape = grid.shape if grid else self.source.shape
        self.geometry = Geometry(grid.spacing if grid else spacing or (1.0,) * len(self.shape))
        axes = view.resampling.axes if view.resampling else None
        self.turn = Turn.between(self.source.axes, axes) if axes else Turn()
        """The turn that its samples need, so that a direction means the same in all of a job's volumes."""

        self.objects = objects and self._resampled(objects)
        self.content = self.whole
        """The part that shows the specimen."""

        self._holds_whole_numbers: bool | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def whole(self) -> Box:
        return whole_box(self.shape)

    def read(self, box: Box) -> ImageBatch:
        """Return the pixels of a box, masked only where the file has no data. No more than the box is resampled."""
        if self.regridding is None:
            image = self.picture.read(box)
            return image if image.geometry == self.geometry else replace(image, geometry=self.geometry)
        stored = self.picture.read()
        if self._holds_whole_numbers is None:
            self._holds_whole_numbers = holds_whole_numbers(stored.data)
        return self.regridding.values(stored, box, self._holds_whole_numbers)

    def read_inside(self, box: Box) -> ImageBatch:
        """Return the pixels of a box, masked where the file has no data, on bars, and outside its mask's objects."""
        image = self.read(box)
        if (shown := overlap(box, self.content)) != box:
            inside = np.zeros(image.size, bool)
            if shown:
                inside[relative_to(shown, box)] = True
            image = image.within(inside)
        return image.within(self.objects.labels(box) != 0) if self.objects else image

    def leave_bars_out(self) -> None:
        """Narrow the `content` to what no flat bar covers, unless a mask or a map says what counts."""
        if not self.objects and not self.source.georeference():
            self.content = box_between_bars(self.read, self.shape)

    def decode(self, area: Box) -> ImageBatch:
        """Return the stored pixels behind an area. They are kept, so that boxes within it cost no further decoding."""
        return self.picture.read(None if self.regridding else area)

    def _resampled(self, objects: Objects) -> Objects:
        if (grid := self.regridding) is None:
            return objects
        stored = objects.regions(whole_box(self.source.shape))
        regions = [Region(number, name, *grid.region(box, inside)) for number, name, box, inside in stored]
        return objects._replace(labels=partial(as_labels, regions), listed=regions)


@contextmanager
def open_pages(case: Case, part: Part = Part()) -> Iterator[Iterator[ImageSource]]:
    """Open a case, and give the headers of its pages. Read a page's pixels before asking for the next."""
    if case.source:
        yield islice([case.source], part.first, None)
        return
    with open_sources(
        case.path, part.first, part.bookmark, look_beside=case.has_side_cars, assembly=case.assembly
    ) as sources:
        yield islice(sources, part.pages)


@contextmanager
def open_scenes(case: Case, view: View, part: Part = Part()) -> Iterator[Iterator[Scene]]:
    """Give a scene for each page of a case, and for each of its masks. Every job opens its files here."""

    def page_count() -> int:
        return 1 if case.source else count_pages(case.path, case.assembly)

    def scenes(pages: Iterator[ImageSource], readers: Mapping[int, MaskReader]) -> Iterator[Scene]:
        for number, source in enumerate(pages, part.first):
            of_page = view.for_page(source)
            picture = as_grey(source, of_page.channel)
            if view.change:
                picture = picture.changed(partial(view.change, source.depth))
            if not readers:
                yield Scene(number, picture, of_page)
            for key, objects_on_page in readers.items():
                yield Scene(number, picture, of_page, objects_on_page(number, source), key)

    with open_pages(case, part) as sources, ExitStack() as stack:
        first, pages = first_and_all(sources)
        is_start = part.top == 0 and (part.first == 0 or part == Part(part.first, 1))
        count = page_count if is_start else None
        readers = {
            mask.key: stack.enter_context(open_mask(mask, first, count, look_beside=case.has_side_cars))
            for mask in case.masks
        }
        if case.boxes and part.first == 0:
            case.boxes.check_pages(page_count())
        yield scenes(pages, readers)


class WholeFiles:
    """A quick reader of small, plain pictures. Those of one kind share a scene, which is worked out only once."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._by_kind: dict[object, tuple[Scene, Conversion]] = {}

    def read(self, case: Case) -> tuple[Scene, ImageBatch] | None:
        """Return a scene that describes the file but for its size and its pixels; and the picture as it is analysed.

        Return None for a case that needs `open_scenes`. That also names whatever is wrong with a file.
        """
        is_one_file = not (case.series or case.has_side_cars or case.has_regions)
        if is_one_file and case.ndim == 2 and not self._view.change:
            with suppress(Exception):  # each decoder has its own kinds of error
                return self._read(case)
        return None

    def _read(self, case: Case) -> tuple[Scene, ImageBatch] | None:
        if not (picture := case.source or read_plain(case.file)):
            return None
        kind = picture if isinstance(picture, ImageSource) else picture.kind
        key = (kind.depth, kind.samples) if case.source else id(kind)
        scene, conversion = self._by_kind.get(key) or self._by_kind.setdefault(key, self._prepare(kind))
        # A larger picture may be cut into strips, by which its copies are known, however they are stored.
        may_have_strips = math.prod(picture.stored_shape) * pixel_weight(kind) > PART_PIXELS // 2
        if scene.regridding or may_have_strips:
            return None
        if isinstance(picture, ImageSource):
            return scene, conversion.convert(picture.read(None, conversion.stored, apart=conversion.apart))
        check_pixel_limit(picture.stored_shape)
        samples = from_interleaved(picture.decode(), conversion.stored)
        if samples.shape[1:] != picture.stored_shape:
            return None
        image = conversion.convert(ImageBatch(upright(samples, kind.orientation)))
        return scene, replace(image, geometry=scene.geometry) if scene.traits.spacing else image

    def _prepare(self, kind: ImageSource) -> tuple[Scene, Conversion]:
        view = self._view.for_page(kind)
        return Scene(0, as_grey(kind, view.channel), view), conversion_for(kind, view.channel)
