"""Cutting a file into samples: its pages, their tiles, or their objects."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, product, repeat
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch
from gputex.core.depths import EIGHT_BITS
from gputex.core.messages import marked
from gputex.core.places import Place
from gputex.features.inputs import to_batch
from gputex.features.map_room import check_tile_fits
from gputex.features.regions import find_objects
from gputex.io.images import open_pages
from gputex.io.masks import read_objects
from gputex.io.page import ImageError, Page

from .invariance import GREY_CHANGES, change_grey
from .plan import Plan
from .units import Part, strip_rows

Sample: TypeAlias = tuple[Place, ImageBatch]

ObjectReader: TypeAlias = Callable[..., Array]


@contextmanager
def object_readers(mask: Path | None, first: int = 0) -> Iterator[Callable[[Page], ObjectReader | None]]:
    """Gives, for each page of an image in turn, the way to read its objects. A single page serves a whole stack."""
    if mask is None:
        yield lambda page: None
        return
    with ExitStack() as stack:
        pages, counted = (_blame(mask, stack.enter_context, open_pages(mask)) for _ in range(2))
        single = len(_blame(mask, list, islice(counted, 2))) == 1
        own = repeat(next(pages)) if single else chain(islice(pages, first, None), [None])

        def reader_for(page: Page) -> ObjectReader:
            if (found := _blame(mask, next, own)) is None:
                raise ImageError(f"its mask {mask.name} has fewer pages than it has")
            if found.shape != page.shape:
                sizes = ("×".join(map(str, each.shape)) for each in (found, page))
                raise ImageError("its mask {} has {} pixels, but it has {}".format(mask.name, *sizes))
            return partial(_blame, mask, read_objects, mask, found)

        yield reader_for


def _blame(mask: Path, function: Callable[..., Array], *args: object) -> Array:
    try:
        return function(*args)
    except ImageError as error:
        raise ImageError(f"its mask {mask.name}: {marked(error)}") from error
    except OSError as error:
        raise OSError(f"its mask {mask.name} cannot be read: {error.strerror}") from error


@dataclass(frozen=True)
class Cutter:
    plan: Plan
    variant: str | None = None
    """One of `invariance.VARIANTS`."""

    def samples(self, path: Path, mask: Path | None, part: Part) -> Iterator[Sample]:
        with (
            open_pages(path, self.plan.channel, part.first, part.bookmark) as pages,
            object_readers(mask, part.first) as reader_for,
        ):
            for number, page in enumerate(islice(pages, part.pages), part.first):
                yield from self._of_page(number, page, reader_for(page), part)

    def _of_page(self, number: int, page: Page, objects: ObjectReader | None, part: Part) -> Iterator[Sample]:
        tile = self.plan.tile
        if tile is not None:
            check_tile_fits(page.shape, tile)
        elif objects is None:
            self.plan.features.check_size(page.shape)
        if self.variant in GREY_CHANGES:
            ranges = [own for own in self.plan.features.ranges if isinstance(own, tuple)]
            value_range = ranges[0] if ranges else (0, 255) if page.depth == EIGHT_BITS else None
            page.pixels, page.decode_window = change_grey(page.pixels, self.variant, value_range), None

        if tile is not None:
            for rows in part.strips(page.shape, strip_rows(page.shape[1], tile)):
                if rows.stop - rows.start >= tile:
                    yield from _tiles(
                        number, rows.start, to_batch(page.window(rows)), objects and objects(rows), tile
                    )
        elif objects is None:
            yield Place(number), to_batch(page.pixels)
        else:
            yield from _objects(number, to_batch(page.pixels), objects())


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
