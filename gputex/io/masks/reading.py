"""Reading a mask page by page beside its image."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import whole_box
from gputex.core.messages import argument, dimensions, marked, some, warn
from gputex.io.images.formats import count_pages, first_and_all, open_sources
from gputex.io.images.lattice import Lattice
from gputex.io.images.source import ImageError, ImageSource, Picture, naming
from gputex.io.names import plain

from .objects import as_objects
from .pairing import MaskChoice
from .structures import Structure, as_labels, objects_on
from .volumes import has_place_in_world, is_dicom_mask, read_structures, volumes_in

ORIENTATIONS_OF_MASKS = ("upright", "stored")

ObjectReader: TypeAlias = Callable[[Box | None], Array]
"""Gives the objects' numbers in a box, or with None in the whole page."""


@contextmanager
def _naming(mask: Path) -> Iterator[None]:
    """So that a fault of the mask is not taken for one of its image."""
    try:
        with naming(f"its mask {mask.name}"):
            yield
    except OSError as error:
        raise OSError(f"its mask {mask.name} cannot be read: {error.strerror or error}") from error


class MaskPages:
    """Gives, for each page of an image in turn, the way to read its objects. A single page serves a whole stack."""

    skips_empty_pages = False

    def __init__(self, choice: MaskChoice, first: int, look_beside: bool, stack: ExitStack) -> None:
        self.path, self._orientation = choice.the_mask(), choice.orientation
        self.fits_both_ways = False
        """Whether a turned image was met whose mask could have been drawn on its upright or on its stored pixels."""

        with _naming(self.path):
            if choice.structures:
                raise ImageError(f"{argument('structures')} is for the masks of volumes, and for DICOM masks")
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

    def check_page_count(self, count: Callable[[], int]) -> None:
        """``count`` gives the image's."""
        if not self._single:
            with _naming(self.path):
                own = count_pages(self.path)
            if own != (pages := count()):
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
            own, wanted = dimensions(mask.shape), dimensions(image.shape)
            raise ImageError(f"its mask {self.path.name} has {own} pixels, but it has {wanted}{advice}")
        self.fits_both_ways |= fits_stored and self._orientation is None
        return mask

    def _read(self, objects: Picture, box: Box | None) -> Array:
        with _naming(self.path):
            return objects.read(box).planes


class StructureMask:
    """That of a volume, or of its slices."""

    fits_both_ways = False

    def __init__(self, choice: MaskChoice) -> None:
        self._wanted = choice.structures
        self.skips_empty_pages = False
        """Whether the latest page is a slice of a volume that has objects, so that it need have none."""

    def check_page_count(self, count: Callable[[], int]) -> None:
        """``count`` gives the image's."""

    def structures_for(self, image: ImageSource) -> list[Structure]:
        raise NotImplementedError

    def _labels_of_slice(self, image: ImageSource) -> Array:
        raise NotImplementedError

    def lacking(self, image: ImageSource) -> set[str]:
        """Of the structures that were asked for."""
        found = {name for own in self.structures_for(image) for name in (plain(own.name), str(own.number))}
        return set(map(plain, self._wanted)) - found

    def reader_for(self, image: ImageSource) -> ObjectReader:
        whole = whole_box(image.shape)
        if len(whole) == 3:
            structures = self.structures_for(image)
            return lambda box: as_labels(structures, image.within_bounds(box) or whole)
        labels = self._labels_of_slice(image)
        return lambda box: labels[box or whole]


class PlacedMask(StructureMask):
    """One file, mostly with a place in the world. A single volume serves every time point."""

    def __init__(self, choice: MaskChoice, image: ImageSource) -> None:
        super().__init__(choice)
        self.path, self._orientation = choice.the_mask(), choice.orientation
        self._pages_each = 1 if len(image.shape) == 3 else _lattice(image).shape[0]
        with _naming(self.path):
            self._volumes = volumes_in(self.path, _lattice(image).shape[0])
        self._latest: tuple[tuple[int, bytes], list[Structure]] | None = None

    def check_page_count(self, count: Callable[[], int]) -> None:
        if self._volumes > 1 and self._volumes != (own := count() // self._pages_each):
            raise ImageError(f"its mask {self.path.name} has {self._volumes} volumes, but it has {own}")

    def structures_for(self, image: ImageSource) -> list[Structure]:
        lattice, number = _lattice(image), image.in_volume[0] * (self._volumes > 1)
        key = number, np.append(lattice.shape, () if lattice.affine is None else lattice.affine).tobytes()
        if self._latest is None or self._latest[0] != key:
            with _naming(self.path):
                self._latest = (
                    key,
                    read_structures(self.path, number, lattice, self._wanted, self._orientation),
                )
        return self._latest[1]

    def _labels_of_slice(self, image: ImageSource) -> Array:
        structures, k = self.structures_for(image), image.in_volume[1]
        self.skips_empty_pages = not all(own.is_empty for own in structures)
        labels = as_labels(structures, (slice(k, k + 1), *whole_box(image.shape)))[0]
        on_it = [
            own.inside[k - own.box[0].start] for own in structures if own.box[0].start <= k < own.box[0].stop
        ]
        if sum(map(np.count_nonzero, on_it)) > np.count_nonzero(labels):
            raise ImageError(
                f"the structures of its mask {self.path.name} overlap, which only a volume's may; "
                f"pick with {argument('structures')}"
            )
        return labels


def _lattice(image: ImageSource) -> Lattice:
    try:
        return image.lattice() if image.lattice else Lattice((1, *image.shape))
    except ImageError as error:  # its advice is to take the slices as pages, as this job does
        raise ImageError(
            f"{marked(error).partition(';')[0]}; such a series takes only flat masks that are named after its slices"
        ) from None


class SliceMasks(StructureMask):
    """Flat masks, each of one slice of a DICOM series. A slice without one is empty."""

    def __init__(self, choice: MaskChoice) -> None:
        super().__init__(choice)
        self._masks: dict[str, list[Path]] = defaultdict(list)
        for name, mask in zip(choice.of_slices, choice.candidates, strict=True):
            self._masks[name].append(mask)
        self._latest: tuple[tuple[Path, ...], list[Structure]] = (), []

    def _plane(self, name: str, shape: tuple[int, ...]) -> Array:
        if name not in self._masks:
            return np.zeros(shape, np.uint8)
        with _naming(path := MaskChoice(tuple(self._masks[name])).the_mask()), open_sources(path) as sources:
            plane = as_objects(first_and_all(sources)[0]).read().planes
            if plane.shape != shape or next(sources, None):
                raise ImageError(
                    f"it is named after a slice, but is not one picture of {dimensions(shape)} pixels"
                )
        return (
            np.where(np.isin(plane, [int(own) for own in self._wanted if own.isdecimal()]), plane, 0)
            if self._wanted
            else plane
        )

    def structures_for(self, image: ImageSource) -> list[Structure]:
        if self._latest[0] != image.slice_files:
            values = np.stack([self._plane(file.name, image.shape[-2:]) for file in image.slice_files])
            found = objects_on(lattice := Lattice(values.shape), values, lattice)
            self._latest = image.slice_files, [Structure(k, "", box, inside) for k, box, inside in found]
        return self._latest[1]

    def _labels_of_slice(self, image: ImageSource) -> Array:
        """If all slices are empty, the first one counts, so that the series does not vanish."""
        is_first = image.in_volume == (0, 0)
        self.skips_empty_pages = not is_first or any(
            self._plane(name, image.shape).any() for name in self._masks
        )
        return as_labels(self.structures_for(image), whole_box((1, *image.shape)))[0]


Mask: TypeAlias = MaskPages | StructureMask

STORED = argument("mask_orientation", '"stored"')


@contextmanager
def open_mask(
    choice: MaskChoice | None, image: ImageSource, first: int = 0, *, look_beside: bool = True
) -> Iterator[Mask | None]:
    """For the pages of an image from number ``first`` on, which is ``image``."""
    if choice is None:
        yield None
        return
    if choice.of_slices:
        yield SliceMasks(choice)
        return
    with _naming(path := choice.the_mask()):
        is_placed = (
            len(image.shape) == 3 or is_dicom_mask(path) or bool(image.lattice and has_place_in_world(path))
        )
    with ExitStack() as stack:
        yield PlacedMask(choice, image) if is_placed else MaskPages(choice, first, look_beside, stack)


def read_under(picture: Picture, objects: ObjectReader | None, box: Box) -> ImageBatch:
    """A part of a picture, masked outside its objects if it has a mask."""
    return picture.read(box).within(objects(box) != 0) if objects else picture.read(box)


def warn_of_unseen(structures: Iterable[str]) -> None:
    if names := sorted(structures):
        warn(f"No mask gave the structure {' or '.join(names)}.")


def warn_of_turned(files: Sequence[str]) -> None:
    if files:
        warn(
            f"{len(files)} of the images are turned by their EXIF tag, and their masks fit either way: {some(files)}. "
            f"They were taken as drawn on the upright image; if it was on the stored pixels, give {STORED}."
        )
