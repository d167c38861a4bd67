"""A page or a volume as the plan wants it: with its channels picked, resampled, and with its mask."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from gputex.core.batch import Box, Geometry, ImageBatch
from gputex.core.blocks import lengths_of, moved, overlap, relative_to, starts_of, whole_box
from gputex.core.errors import UnforeseenError
from gputex.core.messages import argument, inform, some
from gputex.core.omission import NO_FILL, NO_MARGINS, Omission
from gputex.core.origin import Traits
from gputex.core.regridding import holds_whole_numbers
from gputex.core.spacing import Turn
from gputex.io.images.formats import count_pages, first_and_all, open_sources, read_plain
from gputex.io.images.grey import Conversion, as_grey, conversion_for, stored_names
from gputex.io.images.source import (
    ImageSource,
    Picture,
    check_pixel_limit,
    from_interleaved,
    upright,
)
from gputex.io.masks.reading import MaskReader, Objects, open_mask

from .bars import box_between_bars
from .case import Case
from .fill import collar_value
from .parts import PART_PIXELS, Part, pixel_weight, strip_rows
from .view import Frame, View


class Scene:
    """A page or a volume as a job sees it. Boxes count the resampled pixels, along the file's own axes."""

    def __init__(
        self,
        page: int,
        frame: Frame,
        picture: Picture,
        view: View,
        objects: Objects | None = None,
        mask_key: int = 0,
    ) -> None:
        self.page = page
        self.frame = frame
        self.picture = picture
        self.mask_key = mask_key
        self.source = picture.source
        spacing = self.source.spacing()
        self.traits = Traits(self.source.quantity, spacing or (), stored_names(self.source, view.channel))
        self.regridding = grid = frame.regridding
        self.shape = frame.shape
        self.geometry = Geometry(grid.spacing if grid else spacing or (1.0,) * len(self.shape))
        axes = view.resampling.axes if view.resampling else None
        self.turn = Turn.between(self.source.axes, axes) if axes else Turn()
        """The turn that its samples need, so that a direction means the same in all of a job's volumes."""

        self.objects = objects.resampled(grid, self.source.shape) if objects and grid else objects
        self.content = frame.content
        """The part that shows the specimen."""

        self.data_bar = view.data_bar(self.source)
        self._may_have_collar = view.omission.nodata != NO_FILL

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def whole(self) -> Box:
        return whole_box(self.shape)

    def read(self, box: Box) -> ImageBatch:
        """Return the pixels of a box, masked where the file has no data and outside the `content`."""
        if self.regridding:
            are_floats = self.picture.read(self.regridding.needed_by(box)).data.dtype.kind == "f"
            image = self.regridding.values(
                self.picture.read, box, not are_floats or self._holds_whole_numbers
            )
        else:
            image = self.picture.read(box)
            image = image if image.geometry == self.geometry else replace(image, geometry=self.geometry)
        if (shown := overlap(box, self.content)) == box:
            return image
        inside = np.zeros(image.size, bool)
        if shown:
            inside[relative_to(shown, box)] = True
        return image.within(inside)

    def read_inside(self, box: Box) -> ImageBatch:
        """Return what `read` does, masked outside the objects of its mask too."""
        image = self.read(box)
        return image.within(self.objects.labels(box) != 0) if self.objects else image

    def leave_bars_out(self) -> None:
        """Narrow the `content` to what no flat bar covers, unless a mask or a map says what counts."""
        if not self.objects and not self.source.georeference():
            corner = starts_of(self.content)
            between = box_between_bars(lambda box: self.read(moved(box, corner)), lengths_of(self.content))
            self.content = moved(between, corner)

    def check_for_collar(self, name: str) -> None:
        """Stop the job at a raster that seems to have a fill value of which its file says nothing."""
        if not (self._may_have_collar and self.ndim == 2 and self.source.georeference()):
            return
        if (value := collar_value(self.picture, self.frame.stored_content)) is not None:
            typed = int(value) if value.is_integer() and abs(value) < 1e15 else value
            raise UnforeseenError(
                f"{name} has a collar of the value {typed}, which its file does not mark as having no data. "
                f"If it is fill, give {argument('nodata', typed)}; if it is a part of the scene, "
                f"{argument('nodata', repr(NO_FILL))}"
            )

    def decode(self, area: Box) -> ImageBatch:
        """Return the stored pixels behind an area. They are kept, so that boxes within it cost no further decoding."""
        if area == self.frame.content:
            return self.picture.read(self.frame.stored_content)
        return self.picture.read(self.regridding.needed_by(area) if self.regridding else area)

    @cached_property
    def _holds_whole_numbers(self) -> bool:
        """Whether all stored values are whole, which takes a pass over the page only if they are floats."""
        strips = Part().strips(self.source.shape, strip_rows(self.source, 1))
        return all(holds_whole_numbers(self.picture.read(strip).data) for strip in strips)


def tell_of_data_bars(rows_by_file: Mapping[str, int]) -> None:
    if listed := [f"{file} ({rows} rows)" for file, rows in rows_by_file.items() if rows]:
        inform(
            f"The microscope's data bar is left out of {len(listed)} of the images: {some(listed, 3)}. "
            f"{argument('crop', NO_MARGINS)} keeps it."
        )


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
            frame = view.frame(source)
            picture = as_grey(frame.source, of_page.channel)
            if view.change:
                picture = picture.changed(partial(view.change, source.depth))
            if not readers:
                yield Scene(number, frame, picture, of_page)
            for key, objects_on_page in readers.items():
                yield Scene(number, frame, picture, of_page, objects_on_page(number, frame.source), key)

    with open_pages(case, part) as sources, ExitStack() as stack:
        first, pages = first_and_all(sources)
        is_start = part.top == 0 and (part.first == 0 or part == Part(part.first, 1))
        readers = {
            mask.key: stack.enter_context(
                open_mask(mask, first, page_count, checks_pages=is_start, look_beside=case.has_side_cars)
            )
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
        if is_one_file and case.ndim == 2 and not self._view.change and self._view.omission == Omission():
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
        return Scene(0, view.frame(kind), as_grey(kind, view.channel), view), conversion_for(
            kind, view.channel
        )
