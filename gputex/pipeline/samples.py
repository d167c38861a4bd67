"""Cutting a file into samples: its pages, their tiles, or their objects."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import marked
from gputex.features.family import Family, ranged_parts
from gputex.features.regions import Region, find_objects
from gputex.io.images import open_pages
from gputex.io.masks import read_objects
from gputex.io.page import EIGHT_BITS, Channel, ImageError, Page

from .invariance import GREY_CHANGES, change_grey
from .units import Part, strip_rows

Sample: TypeAlias = tuple[tuple[int, ...], Array | Region]
"""Its place, and its pixels: a `Region` if there is a mask."""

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


def _region(pixels: Array, inside: Array) -> Region:
    return Region(np.ma.getdata(pixels), inside & ~pixels.mask if np.ma.is_masked(pixels) else inside)


@dataclass(frozen=True)
class Cutter:
    features: Family
    tile: int | None
    channel: Channel
    variant: str | None = None
    """One of `invariance.VARIANTS`."""

    def samples(self, path: Path, mask: Path | None, part: Part) -> Iterator[Sample]:
        with (
            open_pages(path, self.channel, part.first, part.bookmark) as pages,
            object_readers(mask, part.first) as reader_for,
        ):
            for number, page in enumerate(islice(pages, part.pages), part.first):
                for place, pixels in self._of_page(page, reader_for(page), part):
                    yield (number, *place), pixels

    def _of_page(self, page: Page, objects: ObjectReader | None, part: Part) -> Iterator[Sample]:
        height, width = page.shape
        if self.tile is None and objects is None:
            self.features.check_size(page.shape)
        elif self.tile is not None and self.tile > min(page.shape):
            raise ImageError(f"an image of {height}×{width} pixels is too small for a tile of {self.tile}")
        if self.variant in GREY_CHANGES:
            ranges = [f.value_range for f in ranged_parts(self.features) if f.value_range != "image"]
            value_range = ranges[0] if ranges else (0, 255) if page.depth == EIGHT_BITS else None
            page.pixels, page.decode_window = change_grey(page.pixels, self.variant, value_range), None

        if self.tile is not None:
            step = strip_rows(width, self.tile)
            for top in range(part.top, min(part.bottom or height, height - self.tile + 1), step):
                rows = slice(top, top + step)
                yield from _tiles(page.window(rows), objects and objects(rows), self.tile, top)
        elif objects is None:
            yield (0, 0, 0), page.pixels
        else:
            labels = objects()
            # An empty mask gives a row of NaN, so that its image does not vanish without a word.
            for value, box in list(find_objects(labels)) or [(0, (slice(0, 1), slice(0, 1)))]:
                inside = (labels[box] == value) & (value != 0)
                yield (value, box[0].start, box[1].start), _region(page.pixels[box], inside)


def _tiles(strip: Array, labels: Array | None, tile: int, top: int) -> Iterator[Sample]:
    """Every whole tile; with labels, one sample for each object that it shows."""
    for row in range(0, strip.shape[0] - tile + 1, tile):
        for column in range(0, strip.shape[1] - tile + 1, tile):
            box = np.s_[row : row + tile, column : column + tile]
            if labels is None:
                yield (0, top + row, column), strip[box]
                continue
            for value in filter(None, np.unique(labels[box]).tolist()):
                yield (value, top + row, column), _region(strip[box], labels[box] == value)
