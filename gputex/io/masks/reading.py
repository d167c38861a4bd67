"""Reading a mask page by page beside its image."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import TypeAlias

from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch
from gputex.core.messages import argument, marked, some, warn
from gputex.io.images.formats import count_pages, open_sources
from gputex.io.images.source import ImageError, ImageSource, Picture

from .objects import as_objects
from .pairing import MaskChoice

ORIENTATIONS_OF_MASKS = ("upright", "stored")

ObjectReader: TypeAlias = Callable[[Box | None], Array]
"""Gives the objects' numbers in a box, or with None in the whole page."""


@contextmanager
def _naming(mask: Path) -> Iterator[None]:
    """So that a fault of the mask is not taken for one of its image."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"its mask {mask.name}: {marked(error)}") from error
    except OSError as error:
        raise OSError(f"its mask {mask.name} cannot be read: {error.strerror or error}") from error


def _size(shape: tuple[int, int]) -> str:
    return f"{shape[0]}×{shape[1]}"


class MaskPages:
    """Gives, for each page of an image in turn, the way to read its objects. A single page serves a whole stack."""

    def __init__(self, choice: MaskChoice, first: int, look_beside: bool, stack: ExitStack) -> None:
        self.path, self._orientation = choice.the_mask(), choice.orientation
        self.fits_both_ways = False
        """Whether a turned image was met whose mask could have been drawn on its upright or on its stored pixels."""

        with _naming(self.path):
            sources, counted = (
                stack.enter_context(open_sources(self.path, look_beside=look_beside)) for _ in range(2)
            )
            leading = list(islice(counted, 2))
            if not leading:
                raise ImageError("it holds no picture")
            self._single = len(leading) == 1
            self._pages = (
                repeat((0, next(sources))) if self._single else islice(enumerate(sources), first, None)
            )
        self._latest: tuple[tuple[int, int], Picture] | None = None

    def check_page_count(self, image: Path) -> None:
        if not self._single:
            with _naming(self.path):
                own = count_pages(self.path)
            if own != (pages := count_pages(image)):
                raise ImageError(
                    f"its mask {self.path.name} has {own} pages, but it has {pages}; "
                    "save a mask with one page for each of the image's, or with a single page"
                )

    def reader_for(self, image: ImageSource) -> ObjectReader:
        with _naming(self.path):
            number, mask = next(self._pages, (0, None))
        if mask is None:
            raise ImageError(f"its mask {self.path.name} has fewer pages than it has")
        mask = self._turned_like(image, mask)
        if self._latest is None or self._latest[0] != (number, mask.orientation):
            with _naming(self.path):
                self._latest = (number, mask.orientation), as_objects(mask, number)
        return partial(self._read, self._latest[1])

    def _turned_like(self, image: ImageSource, mask: ImageSource) -> ImageSource:
        open_question = 1 < image.orientation <= 8 and mask.orientation == 1
        if open_question and self._orientation == "stored":
            mask = replace(mask, orientation=image.orientation)
        fits_stored = open_question and mask.stored_shape == image.stored_shape
        if mask.shape != image.shape:
            advice = (
                f". It is turned by its EXIF tag; if the mask was drawn without that, give {STORED}"
                if fits_stored
                else ""
            )
            raise ImageError(
                f"its mask {self.path.name} has {_size(mask.shape)} pixels, but it has {_size(image.shape)}{advice}"
            )
        self.fits_both_ways |= fits_stored and self._orientation is None
        return mask

    def _read(self, objects: Picture, box: Box | None) -> Array:
        with _naming(self.path):
            return objects.read(box).planes


STORED = argument("mask_orientation", '"stored"')


@contextmanager
def open_mask(
    choice: MaskChoice | None, first: int = 0, *, look_beside: bool = True
) -> Iterator[MaskPages | None]:
    if choice is None:
        yield None
        return
    with ExitStack() as stack:
        yield MaskPages(choice, first, look_beside, stack)


def read_under(picture: Picture, objects: ObjectReader | None, box: Box) -> ImageBatch:
    """A part of a picture, masked outside its objects if it has a mask."""
    return picture.read(box).within(objects(box) != 0) if objects else picture.read(box)


def warn_of_turned(files: Sequence[str]) -> None:
    if files:
        warn(
            f"{len(files)} of the images are turned by their EXIF tag, and their masks fit either way: {some(files)}. "
            f"They were taken as drawn on the upright image; if it was on the stored pixels, give {STORED}."
        )
