"""Reading a mask page by page beside its image."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div, moved, starts_of, whole_box
from gputex.core.messages import argument, dimensions, marked, some, warn
from gputex.core.regions import Region, as_labels, find_objects
from gputex.core.regridding import Regridding
from gputex.io.images.formats import count_pages, first_and_all, open_sources
from gputex.io.images.lattice import Lattice
from gputex.io.images.source import ImageError, ImageSource, Picture, naming

from .choice import MaskChoice
from .objects import as_objects
from .structures import objects_on
from .volumes import VOID, Pages, has_place_in_world, is_dicom_mask, structure_reader, volumes_in

if TYPE_CHECKING:
    from gputex.io.outlines.placing import PlacedShapes

_STORED = argument("mask_orientation", '"stored"')


class Objects(NamedTuple):
    """What a mask has on one page or volume of its image."""

    labels: Callable[[Box], np.ndarray]
    """A function that gives the objects' numbers in a box, with 0 outside them."""

    listed: Sequence[Region] | None = None
    """The objects themselves, if they were read one by one. Only then can they overlap or be empty."""

    names: Mapping[int, str] = MappingProxyType({})
    """The names of the whole volume's structures, with "" for no name, if structures can be picked from the mask."""

    is_blank_slice: bool = False
    """Whether this is an empty slice of a volume that has objects elsewhere, so that it needs no row."""

    fits_both_ways: bool = False
    """Whether the image is turned by its EXIF tag, and the mask would fit its stored pixels too."""

    shapes: "PlacedShapes | None" = None
    """The objects as outlines, which are filled only where they are asked for."""

    @staticmethod
    def of_shapes(shapes: "PlacedShapes", is_blank_slice: bool = False) -> "Objects":
        return Objects(shapes.labels, None, shapes.names, is_blank_slice, shapes=shapes)

    def resampled(self, grid: Regridding, old_shape: tuple[int, ...]) -> "Objects":
        if self.shapes:
            return Objects.of_shapes(self.shapes.resampled(grid), self.is_blank_slice)
        stored = self.regions(whole_box(old_shape))
        regions = [Region(number, name, *grid.region(box, inside)) for number, name, box, inside in stored]
        return self._replace(labels=partial(as_labels, regions), listed=regions)

    @staticmethod
    def of(regions: Sequence[Region]) -> "Objects":
        names = {region.number: region.name for region in regions}
        return Objects(partial(as_labels, regions), regions, names)

    def regions(self, area: Box) -> Iterator[Region]:
        """Yield the objects in a part of a flat image, or in a whole volume, in the order of their numbers."""
        if self.shapes or self.listed is not None:
            yield from self.shapes.regions(area) if self.shapes else self.listed or ()
            return
        labels = self.labels(area)
        for number, box in find_objects(labels):
            name = self.names.get(number, "")
            yield Region(number, name, moved(box, starts_of(area)), labels[box] == number)


MaskReader: TypeAlias = Callable[[int, ImageSource], Objects]
"""A function from a page's number and its picture to its objects. The pages are asked for in order."""


@contextmanager
def _naming(mask: Path) -> Iterator[None]:
    """Name the mask in any error, so that its fault is not taken for one of its image."""
    try:
        with naming(f"its mask {mask.name}"):
            yield
    except OSError as error:
        raise OSError(f"its mask {mask.name} cannot be read: {error.strerror or error}") from error


def _turned_like(image: ImageSource, mask: ImageSource, choice: MaskChoice) -> tuple[ImageSource, bool]:
    """Return the mask as it lies on the upright image, and whether it would fit the stored pixels as well."""
    is_in_doubt = 1 < image.orientation <= 8 and mask.orientation == 1
    if is_in_doubt and choice.orientation == "stored":
        mask = replace(mask, orientation=image.orientation)
    fits_stored = is_in_doubt and mask.stored_shape == image.stored_shape
    if mask.shape != image.shape:
        advice = f". It is turned by its EXIF tag; if the mask was drawn without that, give {_STORED}"
        raise ImageError(
            f"its mask {choice.the_mask().name} has {dimensions(mask.shape)} pixels, "
            f"but it has {dimensions(image.shape)}{advice if fits_stored else ''}"
        )
    return mask, fits_stored and choice.orientation is None


def _check_same_ground(image: ImageSource, mask: ImageSource) -> None:
    theirs = mask.georeference()
    if theirs and (ours := image.georeference()) and not ours.has_grid_of(theirs, image.shape):
        raise ImageError("it lies on another grid or map projection than its image; warp it to the image's")


def _on_level(mask: Picture, level: ImageSource, box: Box) -> Array:
    """Return a box of a mask of the full size on a reduced level, by the pixels at that level's centres."""
    rows, columns = (
        np.minimum((np.arange(part.start, part.stop) + 0.5) * times, length - 1).astype(int)
        for part, times, length in zip(box, level.reduction, mask.shape, strict=True)
    )
    strips = []
    for some_rows in np.array_split(rows, min(len(rows), ceil_div(len(rows) * np.ptp(columns), 1 << 20) + 1)):
        strip = mask.read((slice(some_rows[0], some_rows[-1] + 1), slice(columns[0], columns[-1] + 1))).planes
        strips.append(strip[np.ix_(some_rows - some_rows[0], columns - columns[0])])
    return np.concatenate(strips)


def _from_parts(parts: Sequence[MaskReader]) -> MaskReader:
    """Return the reader of several files that each have some of the objects. A number that is taken is replaced."""

    def objects_on_page(number: int, image: ImageSource) -> Objects:
        each = [part(number, image) for part in parts]
        regions = [region for objects in each for region in objects.regions(whole_box(image.shape))]
        numbered: dict[int, Region] = {}
        unused = count(max((region.number for region in regions), default=0) + 1)
        for region in regions:
            new = next(unused) if region.number in numbered else region.number
            numbered[new] = region._replace(number=new)
        return each[0]._replace(
            labels=partial(as_labels, regions), listed=[numbered[k] for k in sorted(numbered)]
        )

    return objects_on_page


def _from_outlines(choice: MaskChoice, page_count: Callable[[], int]) -> MaskReader:
    from .outlines import shapes_reader

    on_page = shapes_reader(choice, page_count)

    def objects_on_page(number: int, image: ImageSource) -> Objects:
        with _naming(choice.the_mask()):
            return Objects.of_shapes(*on_page(number, image))

    return objects_on_page


def _from_pictures(choice: MaskChoice, pages: Pages, page_count: Callable[[], int] | None) -> MaskReader:
    """Return the reader of a mask with a page for each of its image's, or with a single page that serves all."""
    with _naming(path := choice.the_mask()):
        if choice.structures:
            raise ImageError(
                f"{argument('structures')} is for the masks of volumes, for DICOM masks and for outlines"
            )
        is_single = pages.get(1) is None
        mask_pages = count_pages(path) if page_count and not is_single else None
    if page_count and mask_pages and mask_pages != page_count():
        raise ImageError(
            f"its mask {path.name} has {mask_pages} pages, but it has {page_count()}; "
            "save a mask with one page for each of the image's, or with a single page"
        )
    pictures: dict[tuple[int, int], Picture] = {}

    def labels(picture: Picture, image: ImageSource, box: Box) -> Array:
        with _naming(path):
            if picture.shape == image.shape:
                return picture.read(box).planes
            return _on_level(picture, image, box)

    def objects_on_page(number: int, image: ImageSource) -> Objects:
        number = 0 if is_single else number
        with _naming(path):
            mask = pages[number]
        drawn_on = image if mask.shape == image.shape else image.full_size or image
        mask, fits_both_ways = _turned_like(drawn_on, mask, choice)
        if (key := (number, mask.orientation)) not in pictures:  # a single page is decoded only once
            pictures.clear()
            with _naming(path):
                _check_same_ground(image, mask)
                pictures[key] = as_objects(mask, number, choice)
        return Objects(partial(labels, pictures[key], image), fits_both_ways=fits_both_ways)

    return objects_on_page


def _lattice(image: ImageSource) -> Lattice:
    try:
        return image.lattice() if image.lattice else Lattice((1, *image.shape))
    except ImageError as error:  # its advice is to take the slices as pages, as this job does
        raise ImageError(
            f"{marked(error).partition(';')[0]}; such a series takes only flat masks that are named after its slices"
        ) from None


def _on_slice(volume: Objects, k: int, shape: tuple[int, ...], choice: MaskChoice) -> Objects:
    """Return the objects of a volume on its slice ``k``."""
    regions = volume.listed or ()
    labels = volume.labels((slice(k, k + 1), *whole_box(shape)))[0]
    crossing = (region for region in regions if region.box[0].start <= k < region.box[0].stop)
    on_it = [region.inside[k - region.box[0].start] for region in crossing]
    if sum(map(np.count_nonzero, on_it)) > np.count_nonzero(labels):
        raise ImageError(
            f"the structures of its mask {choice.the_mask().name} overlap, which only a volume's may; "
            f"pick with {argument('structures')}"
        )
    is_blank_slice = not labels.any() and not all(region.is_empty for region in regions)
    labels = np.where(labels == VOID, np.int64(choice.nodata), labels) if choice.nodata else labels
    return Objects(labels.__getitem__, None, volume.names, is_blank_slice)


def _from_structures(
    choice: MaskChoice, first: ImageSource, page_count: Callable[[], int] | None, stack: ExitStack
) -> MaskReader:
    """Return the reader of one file that masks a volume. A mask of a single volume serves every time point."""
    path = choice.the_mask()
    depth = _lattice(first).shape[0]
    with _naming(path):
        volumes = volumes_in(path, depth)
        read = structure_reader(choice, stack)
        names_frames = is_dicom_mask(path)
    pages_per_volume = 1 if len(first.shape) == 3 else depth
    if page_count and volumes > 1 and volumes != (own := page_count() // pages_per_volume):
        raise ImageError(f"its mask {path.name} has {volumes} volumes, but it has {own}")
    latest: dict[object, Objects] = {}

    def objects_on_page(_: int, image: ImageSource) -> Objects:
        lattice = _lattice(image)
        number = image.in_volume[0] * (volumes > 1)
        place = np.append(lattice.shape, () if lattice.affine is None else lattice.affine).tobytes()
        key = number, place, lattice.owner.frames if names_frames else ()
        if key not in latest:
            latest.clear()
            with _naming(path):
                latest[key] = Objects.of(read(number, lattice))
        if len(image.shape) == 3:
            return latest[key]
        return _on_slice(latest[key], image.in_volume[1], image.shape, choice)

    return objects_on_page


def _from_slice_pictures(choice: MaskChoice) -> MaskReader:
    """Return the reader of flat masks, each of one slice of a DICOM series. A slice without one is empty."""
    by_slice = defaultdict(list)
    for name, path in zip(choice.of_slices, choice.candidates, strict=True):
        by_slice[name].append(path)
    wanted = [int(number) for number in choice.structures if number.isdecimal()]

    def plane(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in by_slice:
            return np.zeros(shape, np.uint8)
        path = choice._replace(candidates=tuple(by_slice[name])).the_mask()
        with _naming(path), open_sources(path) as sources:
            labels = as_objects(first_and_all(sources)[0], 0, choice).read().planes
            if labels.shape != shape or next(sources, None):
                raise ImageError(
                    f"it is named after a slice, but is not one picture of {dimensions(shape)} pixels"
                )
        return np.where(np.isin(labels, wanted), labels, 0) if choice.structures else labels

    def objects_on_page(_: int, image: ImageSource) -> Objects:
        labels = np.stack([plane(file.name, image.shape[-2:]) for file in image.slice_files])
        found = objects_on(lattice := Lattice(labels.shape), labels, lattice)
        volume = Objects.of([Region(number, "", box, inside) for number, box, inside in found])
        if len(image.shape) == 3:
            return volume
        # If all slices are empty, the first one counts, so that the series does not vanish.
        is_blank_slice = not volume.listed and (
            image.in_volume != (0, 0) or any(plane(name, image.shape).any() for name in by_slice)
        )
        return Objects(labels[0].__getitem__, None, volume.names, is_blank_slice)

    return objects_on_page


@contextmanager
def open_mask(
    choice: MaskChoice,
    first: ImageSource,
    page_count: Callable[[], int],
    *,
    checks_pages: bool = True,
    look_beside: bool = True,
) -> Iterator[MaskReader]:
    """Open a mask, and give the reader of its objects. ``first`` is the first page that will be asked for.

    With ``checks_pages``, the mask must have as many pages as the image, or one.
    """
    if choice.of_slices:
        yield _from_slice_pictures(choice)
        return
    if choice.is_outlines:
        yield _from_outlines(choice, page_count)
        return
    if choice.are_parts:
        with ExitStack() as stack:
            singles = (choice._replace(candidates=(path,), are_parts=False) for path in choice.candidates)
            opened = (open_mask(one, first, page_count, checks_pages=checks_pages) for one in singles)
            yield _from_parts(list(map(stack.enter_context, opened)))
        return
    pages_to_check = page_count if checks_pages else None
    with _naming(path := choice.the_mask()):
        is_volume = len(first.shape) == 3
        is_placed = is_volume or is_dicom_mask(path) or bool(first.lattice and has_place_in_world(path))
    with ExitStack() as stack:
        if is_placed:
            yield _from_structures(choice, first, pages_to_check, stack)
        else:
            yield _from_pictures(choice, Pages(path, stack, look_beside=look_beside), pages_to_check)


def warn_of_unseen(structures: Iterable[str]) -> None:
    if names := sorted(structures):
        warn(f"No mask gave the structure {' or '.join(names)}.")


def warn_of_turned(files: Sequence[str]) -> None:
    if files:
        warn(
            f"{len(files)} of the images are turned by their EXIF tag, and their masks fit either way: {some(files)}. "
            f"They were taken as drawn on the upright image; if it was on the stored pixels, give {_STORED}."
        )
