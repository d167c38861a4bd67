"""Reading the mask of a volume, or of its slices, in any format."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from gputex.core.arrays import Array
from gputex.core.regions import Region
from gputex.io.images import nrrd
from gputex.io.images.dicom.headers import read_header
from gputex.io.images.formats import count_pages, open_sources
from gputex.io.images.lattice import Lattice
from gputex.io.images.source import Assembly, ImageError, ImageSource, explained
from gputex.io.images.suffixes import DICOM, NIFTI, NRRD, READABLE, is_dicom_file, suffix_of
from gputex.io.stamps import unchanged

from . import dicom
from .objects import as_objects
from .structures import joined, objects_on, wanted_among


def is_dicom_mask(path: Path) -> bool:
    return is_dicom_file(path.parent, path.name) and read_header(path).kind == "structures"


def has_place_in_world(path: Path) -> bool:
    return suffix_of(path.name) in (*NIFTI, *NRRD) or is_dicom_mask(path)


def may_be_flat(name: str) -> bool:
    """By its suffix."""
    return suffix_of(name) in READABLE and suffix_of(name) not in (*NIFTI, *NRRD, *DICOM)


def is_one_picture(path: Path) -> bool:
    """A damaged file may be, and will fail with its cause."""
    if not may_be_flat(path.name):
        return False
    with suppress(ImageError, OSError), open_sources(path) as sources:
        return len(list(islice(sources, 2))) == 1
    return True


def slicer_segments(path: Path) -> dict[tuple[int, int], str]:
    """The names that 3D Slicer gives the segments of an NRRD file, by their layer and their value."""
    if suffix_of(path.name) not in NRRD:
        return {}
    with explained(), path.open("rb") as file:
        header = nrrd.read_header(file)
        numbers = sorted(
            int(found[1]) for key in header if (found := re.fullmatch(r"Segment(\d+)_Name", key))
        )
        places = [
            (
                int(header.get(f"Segment{k}_Layer", k * (header["dimension"] > 3))),
                int(header.get(f"Segment{k}_LabelValue", 1)),
            )
            for k in numbers
        ]
    return {place: header[f"Segment{k}_Name"] for place, k in zip(places, numbers, strict=True)}


def _values(source: ImageSource) -> tuple[Array, Lattice]:
    if source.samples > 1 or source.lattice is None:
        raise ImageError(
            f"it has {source.samples} channels; save just one, with a number of its own for each object"
        )
    lattice = source.lattice()
    return source.read().planes.reshape(lattice.shape), lattice


def _stacked(
    pages: Iterable[tuple[int, ImageSource]], image: Lattice, by_number: bool
) -> tuple[Array, Lattice]:
    """From flat pictures and their numbers. A single one serves every slice.

    With ``by_number`` they follow the numbers of a series' slices, and not their positions.
    """
    planes = [as_objects(page, number).read().planes for number, page in pages]
    if len({plane.shape for plane in planes}) > 1:
        raise ImageError("its pages differ in size")
    if by_number and len(planes) == len(image.slice_numbers):
        planes = [planes[k] for k in np.argsort(np.argsort(image.slice_numbers, kind="stable"))]
    values = np.broadcast_to(np.stack(planes), (image.shape[0], *planes[0].shape))
    return values, Lattice(values.shape)


def volumes_in(path: Path, depth: int) -> int:
    """For how many volumes of an image this mask has objects of their own."""
    if is_dicom_mask(path) or slicer_segments(path):
        return 1
    pages = count_pages(path, Assembly(ndim=None))
    if has_place_in_world(path) or pages == 1:
        return pages
    if pages % depth:
        raise ImageError(f"it has {pages} pages, but its image has {depth} slices")
    return pages // depth


def read_structures(
    path: Path, number: int, image: Lattice, wanted: Sequence[str], orientation: str | None = None
) -> list[Region]:
    """Those of one of the mask's volumes, in order."""
    if is_dicom_mask(path):
        with unchanged(path), explained(quoting=False):
            return dicom.read_structures(path, image, wanted)
    segments = slicer_segments(path)
    with open_sources(path, assembly=Assembly(ndim=None)) as sources:
        if segments:
            layers = [list(objects_on(image, *_values(source))) for source in sources]
        elif has_place_in_world(path):
            layers = [list(objects_on(image, *_values(next(islice(sources, number, None)))))]
        else:
            from gputex.io.images.tiff import is_from_imagej

            pages = islice(enumerate(sources), number * image.shape[0], (number + 1) * image.shape[0])
            by_number = (
                orientation == "stored" if orientation else bool(image.slice_numbers) and is_from_imagej(path)
            )
            layers = [list(objects_on(image, *_stacked(pages, image, by_number)))]
    found = {
        (layer, value): (box, inside)
        for layer, objects in enumerate(layers)
        for value, box, inside in objects
    }
    # The values of several layers repeat, so their segments are numbered in the file's order.
    numbers = {place: k + 1 if len(layers) > 1 else place[1] for k, place in enumerate(segments | found)}
    names = wanted_among({numbers[place]: segments.get(place, "") for place in numbers}, wanted)
    return [
        joined(numbers[place], names[numbers[place]], [found[place]] if place in found else [])
        for place in sorted(numbers, key=numbers.__getitem__)
        if numbers[place] in names
    ]


def names_its_structures(path: Path) -> bool:
    """A damaged file does not, and will fail with its cause."""
    with suppress(ImageError):
        return is_dicom_mask(path) or bool(slicer_segments(path))
    return False
