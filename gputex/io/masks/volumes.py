"""Reading the mask of a volume, or of its slices, in any format."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.batch import Box
from gputex.core.messages import argument
from gputex.core.regions import Region
from gputex.io.files import unchanged
from gputex.io.images import nrrd
from gputex.io.images.dicom.headers import read_header
from gputex.io.images.formats import count_pages, open_sources
from gputex.io.images.lattice import Lattice
from gputex.io.images.source import Assembly, ImageError, ImageSource, explained, open_regular
from gputex.io.images.suffixes import DICOM, NIFTI, NRRD, READABLE, is_dicom_file, suffix_of
from gputex.io.outlines.formats import is_outline_file

from . import dicom
from .choice import MaskChoice
from .objects import as_objects, thresholded
from .structures import joined, objects_on, wanted_among

VOID = 1 << 23
"""The number of the object that holds a volume's voxels without data, where those are told from the background."""


def is_dicom_mask(path: Path) -> bool:
    return is_dicom_file(path.parent, path.name) and read_header(path).kind == "structures"


def has_place_in_world(path: Path) -> bool:
    return suffix_of(path.name) in (*NIFTI, *NRRD) or is_dicom_mask(path)


def may_be_flat(name: str) -> bool:
    """Return whether a file's suffix is that of a format of flat pictures."""
    return suffix_of(name) in READABLE and suffix_of(name) not in (*NIFTI, *NRRD, *DICOM)


def is_one_picture(path: Path) -> bool:
    """Return whether a file holds one flat picture. A damaged file counts as one, and will fail with its cause."""
    if not may_be_flat(path.name):
        return False
    with suppress(ImageError, OSError), open_sources(path) as sources:
        return len(list(islice(sources, 2))) == 1
    return True


def _slicer_segments(path: Path) -> dict[tuple[int, int], str]:
    """Return the names that 3D Slicer gives the segments of an NRRD file, by their layer and their value."""
    if suffix_of(path.name) not in NRRD:
        return {}
    with explained(), open_regular(path) as file:
        header = nrrd.read_header(file)
        names = (re.fullmatch(r"Segment(\d+)_Name", key) for key in header)
        places = {}
        for k in sorted(int(found[1]) for found in names if found):
            layer = int(header.get(f"Segment{k}_Layer", k * (header["dimension"] > 3)))
            places[k] = layer, int(header.get(f"Segment{k}_LabelValue", 1))
    return {place: header[f"Segment{k}_Name"] for k, place in places.items()}


def _layers(source: ImageSource, choice: MaskChoice, are_segments: bool) -> tuple[np.ndarray, Lattice]:
    """Return a mask's (layers, z, y, x) values and its lattice. ITK stores a segmentation's layers as channels."""
    if (source.samples > 1 and not are_segments) or source.lattice is None:
        raise ImageError(
            f"it has {source.samples} channels; save just one, with a number of its own for each object"
        )
    values = source.read().data.reshape(-1, *source.lattice().shape)
    is_void = (values != values) | (choice.ignored is not None and values == choice.ignored)
    values = np.where(is_void, values.dtype.type(0), values) if is_void.any() else values
    values = values if choice.threshold is None else thresholded(values, choice.threshold)
    return np.where(
        is_void, np.int32(VOID), values
    ) if choice.nodata and is_void.any() else values, source.lattice()


def _in_order_of_image(values: np.ndarray, path: Path, image: Lattice, orientation: str | None) -> np.ndarray:
    """Return unplaced slices in the image's order. With "stored", or from ImageJ, they follow its slice numbers."""
    from gputex.io.images.tiff import is_from_imagej

    numbers = image.slice_numbers
    if not len(values) == len(numbers) > 1 or orientation == "upright":
        return values
    if orientation == "stored" or is_from_imagej(path):
        return values[np.argsort(np.argsort(numbers, kind="stable"))]
    if (np.diff(numbers) < 0).all():
        raise ImageError(
            "it has no place in the world, and the series' numbers run against its positions. Give "
            f"{argument('mask_orientation', repr('stored'))} if its pages follow the numbers, or else upright"
        )
    return values


def _check_rows_run_down(path: Path, mask: Lattice, image: Lattice, orientation: str | None) -> None:
    """Refuse a NIfTI mask of an unplaced DICOM picture if its rows may be flipped, as dcm2niix leaves them.

    ITK does not flip them, and says so by its axes.
    """
    is_unplaced_dicom = image.affine is None and image.owner.frames
    is_in_doubt = is_unplaced_dicom and suffix_of(path.name) in NIFTI and not orientation
    if is_in_doubt and (mask.affine is None or mask.affine[0, 2] >= 0 or mask.affine[1, 1] >= 0):
        raise ImageError(
            "it may have been drawn on a copy with flipped rows, as dcm2niix makes; use that copy as the image, or "
            f"give {argument('mask_orientation', repr('stored'))} if it lies pixel on pixel"
        )


def volumes_in(path: Path, depth: int) -> int:
    """Return for how many volumes of an image a mask has objects of their own."""
    if is_dicom_mask(path) or _slicer_segments(path):
        return 1
    pages = count_pages(path, Assembly(ndim=None))
    if has_place_in_world(path) or pages == 1:
        return pages
    if pages % depth:
        raise ImageError(f"it has {pages} pages, but its image has {depth} slices")
    return pages // depth


class Pages:
    """The pages of a mask by their numbers. Those that are asked for in order cost one pass over the file."""

    def __init__(self, path: Path, stack: ExitStack, **options: Any) -> None:
        self._open: Callable[[], Iterator[tuple[int, ImageSource]]] = lambda: enumerate(
            stack.enter_context(open_sources(path, **options))
        )
        self._pages: Iterator[tuple[int, ImageSource]] = iter(())
        self._latest: tuple[int, ImageSource] | None = None

    def get(self, number: int) -> ImageSource | None:
        if self._latest is None or number < self._latest[0]:
            self._pages = self._open()
            self._latest = None
        if self._latest is None or number > self._latest[0]:
            self._latest = next((page for page in self._pages if page[0] == number), None)
        return self._latest and self._latest[1]

    def __getitem__(self, number: int) -> ImageSource:
        if (page := self.get(number)) is None:
            raise ImageError("it has fewer pages than its image")
        return page


def _regions(
    layers: Sequence[Iterable[tuple[int, Box, np.ndarray]]],
    segments: Mapping[tuple[int, int], str],
    wanted: Sequence[str],
) -> list[Region]:
    found = {(k, value): (box, inside) for k, objects in enumerate(layers) for value, box, inside in objects}
    # The values of several layers repeat, so their segments are numbered in the file's order.
    numbers = {place: k + 1 if len(layers) > 1 else place[1] for k, place in enumerate({**segments, **found})}
    names = wanted_among({numbers[place]: segments.get(place, "") for place in numbers}, wanted)
    return [
        joined(numbers[place], names[numbers[place]], [found[place]] if place in found else [])
        for place in sorted(numbers, key=numbers.__getitem__)
        if numbers[place] in names
    ]


def structure_reader(choice: MaskChoice, stack: ExitStack) -> Callable[[int, Lattice], list[Region]]:
    """Return a function that gives a mask volume's objects on an image's lattice. ``stack`` closes the file."""
    if is_dicom_mask(path := choice.the_mask()):
        stack.enter_context(unchanged(path))
        with explained(quoting=False):
            structures_on = explained(quoting=False)(dicom.structure_reader(path, choice))
        return lambda _, image: structures_on(image)
    segments = _slicer_segments(path)
    pages = Pages(path, stack, assembly=Assembly(ndim=None))
    count = cache(lambda: count_pages(path, Assembly(ndim=None)))

    def stacked(number: int, depth: int) -> tuple[np.ndarray, Lattice]:
        """Return one volume of the mask from its flat pictures. A single picture serves every slice."""
        numbers = [0] if count() == 1 else range(number * depth, (number + 1) * depth)
        planes = [as_objects(pages[k], k, choice).read().planes for k in numbers]
        if len({plane.shape for plane in planes}) > 1:
            raise ImageError("its pages differ in size")
        return np.stack(planes)[None], Lattice((depth, *planes[0].shape))

    def read(number: int, image: Lattice) -> list[Region]:
        layers = []
        for k in range(count()) if segments else [number]:
            if has_place_in_world(path):
                stored, mask = _layers(pages[k], choice, bool(segments))
            else:
                stored, mask = stacked(k, image.shape[0])
            _check_rows_run_down(path, mask, image, choice.orientation)
            for values in stored:
                if mask.affine is None:
                    values = _in_order_of_image(values, path, image, choice.orientation)
                layers.append(list(objects_on(image, np.broadcast_to(values, mask.shape), mask)))
        return _regions(layers, segments, choice.structures)

    return read


def names_its_structures(path: Path) -> bool:
    """Return whether a mask has names for its objects. A damaged file has none, and will fail with its cause."""
    with suppress(ImageError):
        return is_outline_file(path) or is_dicom_mask(path) or bool(_slicer_segments(path))
    return False
