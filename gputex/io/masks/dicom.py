"""DICOM segmentations, and the contours of radiotherapy structure sets."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.arrays import Array, bounding_box
from gputex.core.batch import Box
from gputex.core.blocks import lengths_of, moved
from gputex.core.messages import argument
from gputex.core.regions import Region
from gputex.io.images.dicom.datasets import FrameValues, raw, read_dataset
from gputex.io.images.dicom.headers import Frame, Header, frames_of, read_header
from gputex.io.images.dicom.series import lattice_of
from gputex.io.images.dicom.sources import check_frames, stored_frame
from gputex.io.images.lattice import FROM_LPS, Lattice, Owner
from gputex.io.images.source import ImageError, check_pixel_limit

from .choice import CUT_ADVICE, MaskChoice
from .objects import thresholded
from .structures import joined, objects_on, wanted_among

_CONTOUR_SLACK = 0.25
"""Of the distance between slices: how far a contour may lie from its slice. Planning systems round coarsely."""

_CLOSED = {"CLOSED_PLANAR", "CLOSEDPLANAR_XOR", "INTERPOLATED_PLANAR"}
_ENCLOSING_NOTHING = {"POINT", "OPEN_PLANAR", "OPEN_NONPLANAR"}

_ON_CENTRE = 0.02
"""Of a voxel: a contour whose points all lie so near to centres was traced along them."""


def _slices_named(references: Iterable[Any], image: Lattice, is_its_series: bool) -> list[int] | None:
    """The image's slices among the frames that something was drawn on. None if only its coordinates can tell."""
    named = [
        (raw(item, "ReferencedSOPInstanceUID"), item.get("ReferencedFrameNumber")) for item in references
    ]
    if not (named and (is_its_series or any(instance in image.owner.instances for instance, _ in named))):
        return None
    return [
        k
        for k, (instance, frame) in enumerate(image.owner.frames)
        if any(uid == instance and (not frames or frame in np.ravel(frames)) for uid, frames in named)
    ]


def _check_drawn_on_it(references: Iterable[Any], image: Lattice, is_its_series: bool) -> None:
    instances = {raw(item, "ReferencedSOPInstanceUID") for item in references}
    if is_its_series and instances and not instances & image.owner.instances:
        raise ImageError("it was drawn on other images of the series, so this one has no mask")


def _check_not_striped(name: str, planes: Iterable[int], is_its_series: bool) -> None:
    """On its own series, two planes that lie apart may be two small objects."""
    gaps = np.diff(sorted(set(planes)))
    if len(gaps) > is_its_series and gaps.min() > 1:
        raise ImageError(
            f"its structure {name} lies on planes that are {gaps.min()} slices apart, and would be striped; "
            "use the series that it was drawn on, or fill it in"
        )


def _sources_of(values: FrameValues) -> list[Any]:
    derivations = values.items("DerivationImageSequence")
    return [source for item in derivations for source in item.get("SourceImageSequence") or ()]


def _on_image(
    frame: Frame, values: Array, image: Lattice, slices: list[int] | None
) -> list[tuple[int, Box, Array]]:
    """The objects of a segmentation's frame: by its position, or without one on the slices that it names."""
    plane = lattice_of([frame], values.shape[1:])
    if plane.affine is not None and image.affine is not None:
        if slices is None and image.shape[0] > 1 and frame.thickness > 1.5 * max(image.spacing_or_ones[0], 1):
            raise ImageError(
                "its frames are thicker than the image's slices; use the series that it was drawn on"
            )
        return list(objects_on(image, values, plane))
    if slices is None and image.owner.has_several_frames:
        raise ImageError("its frames say neither where they lie, nor on which frames they were drawn")
    found = list(objects_on(Lattice((1, *image.shape[1:])), values, Lattice(values.shape)))
    return [(value, moved(box, (k, 0, 0)), inside) for k in slices or [0] for value, box, inside in found]


def _segments(
    path: Path, dataset: Any, image: Lattice, choice: MaskChoice, is_its_series: bool
) -> list[Region]:
    names = {int(item.SegmentNumber): str(item.get("SegmentLabel", "")) for item in dataset.SegmentSequence}
    names, kind, parts = (
        wanted_among(names, choice.structures),
        dataset.get("SegmentationType"),
        defaultdict(list),
    )
    if "TotalPixelMatrixRows" in dataset:
        raise ImageError("its frames are the tiles of a slide; convert it to TIFF")
    check_pixel_limit((dataset.Rows, dataset.Columns))
    frames = [(frame, FrameValues(dataset, frame.number)) for frame in frames_of(path, dataset)]
    check_frames(dataset)
    _check_drawn_on_it((item for _, about in frames for item in _sources_of(about)), image, is_its_series)
    for frame, about in frames:
        segment = about.get("SegmentIdentificationSequence", "ReferencedSegmentNumber", 1)
        slices = _slices_named(_sources_of(about), image, is_its_series)
        if (kind != "LABELMAP" and segment not in names) or slices == []:
            continue
        values = stored_frame(dataset, frame.number)[None]
        if kind == "FRACTIONAL" and choice.threshold is not None:
            values = thresholded(values, choice.threshold, dataset.MaximumFractionalValue)
        elif kind == "FRACTIONAL" and not np.isin(values, (0, dataset.MaximumFractionalValue)).all():
            raise ImageError(f"it holds fractions or probabilities; {CUT_ADVICE}")
        for value, box, inside in _on_image(frame, values, image, slices) if values.any() else ():
            parts[value if kind == "LABELMAP" else segment].append((box, inside))
    for number, name in names.items():
        if planes := [box for box, _ in parts[number]]:
            axis = int(np.max([lengths_of(box) for box in planes], axis=0).argmin())
            _check_not_striped(name, (box[axis].start for box in planes), is_its_series)
    return [joined(number, name, parts[number]) for number, name in sorted(names.items()) if number]


def _centres_between(starts: Array, ends: Array, shape: Array) -> Array:
    """Those on an outline that was traced from pixel to pixel, as along the edge of a mask; none for any other."""
    if (starts != np.rint(starts)).any() or (starts < 0).any() or (starts >= shape).any():
        return np.empty((0, 2), int)
    ways = (ends - starts).astype(int)
    steps = np.maximum(np.gcd(*ways.T), 1)
    edges = np.repeat(np.arange(len(starts)), steps)
    taken = np.arange(len(edges)) - np.searchsorted(edges, edges)
    return starts[edges].astype(int) + ways[edges] // steps[edges, None] * taken[:, None]


def _filled(polygons: Sequence[Array], shape: Array) -> Array:
    """The pixels whose centres lie in an odd number of (row, column) polygons, so that holes stay holes."""
    starts, ends = (
        np.concatenate(polygons),
        np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons]),
    )
    tops, bottoms = np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0).clip(0, shape[0])).astype(int)
    edges = np.repeat(np.arange(len(starts)), bottoms - tops)
    rows = tops[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
    (y, x), (dy, dx) = starts[edges].T, (ends - starts)[edges].T
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(
        crossings, (rows, np.ceil((x + (rows - y) * dx / dy).clip(0, shape[1])).astype(int)), True
    )
    inside = np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
    on_outline = _centres_between(starts, ends, shape)
    inside[*on_outline.T] = True
    return inside


def _without_holes(polygons: Sequence[Array], shape: Array) -> Array:
    """The union of polygons, in which one that lies wholly within the others is a hole."""
    if not polygons[1:]:
        return _filled(polygons, shape)
    areas = [
        _filled([polygon], shape) for polygon in {polygon.tobytes(): polygon for polygon in polygons}.values()
    ]
    inside = np.zeros(shape, bool)
    for area in sorted(areas, key=np.count_nonzero, reverse=True):
        inside = inside | area if (area & ~inside).any() else inside ^ area
    inside[
        *np.concatenate([_centres_between(ends, np.roll(ends, -1, axis=0), shape) for ends in polygons]).T
    ] = True
    return inside


def _points(contour: Any) -> Array:
    """(n, 3). A very long contour has no type, and so is left as text."""
    data = contour.ContourData
    points = np.array(data.strip(b" \0").split(b"\\") if isinstance(data, bytes) else data, float)
    if len(points) != 3 * int(contour.get("NumberOfContourPoints") or len(points) // 3):
        raise ImageError("the file is truncated: a contour lacks some of its points")
    return points.reshape(-1, 3)


def _contoured(
    name: str, contours: Sequence[Any], image: Lattice, is_its_series: bool
) -> list[tuple[Box, Array]]:
    kinds = {contour.get("ContourGeometricType") for contour in contours}
    if kinds <= _ENCLOSING_NOTHING:
        return []
    if not kinds <= _CLOSED:
        raise ImageError(
            f"its structure {name} has contours that are not closed; leave it out with {argument('structures')}"
        )
    if image.affine is None:
        raise ImageError("contours need an image with a place in the world")
    to_voxels, by_slice = np.linalg.inv(FROM_LPS @ image.affine)[:3], defaultdict(list)
    outlines = [_points(contour) @ to_voxels[:, :3].T + to_voxels[:, 3] for contour in contours]
    axis = int(np.max([np.ptp(points, axis=0) for points in outlines], axis=0).argmin())
    for points in outlines:
        if not 0 <= (number := round(points[:, axis].mean())) < image.shape[axis]:
            raise ImageError(f"its structure {name} misses its image, or reaches beyond its slices")
        if np.abs(points[:, axis] - number).max() > _CONTOUR_SLACK:
            raise ImageError(f"the contours of its structure {name} do not lie on the slices of its image")
        is_traced = np.abs((flat := np.delete(points, axis, axis=1)) - np.rint(flat)).max() < _ON_CENTRE
        by_slice[number].append(np.rint(flat) if is_traced else flat)
    _check_not_striped(name, by_slice, is_its_series)
    plane, parts = np.delete(image.shape, axis), []
    fill = _filled if "CLOSEDPLANAR_XOR" in kinds else _without_holes
    corners = np.concatenate([polygon for polygons in by_slice.values() for polygon in polygons])
    if (corners.max(axis=0) < -0.5).any() or (corners.min(axis=0) > plane - 0.5).any():
        raise ImageError(f"its structure {name} misses its image")
    for number, polygons in by_slice.items():
        if box := bounding_box(inside := fill(polygons, plane)):
            parts.append(
                (
                    (*box[:axis], slice(number, number + 1), *box[axis:]),
                    np.expand_dims(inside[box], axis).copy(),
                )
            )
    return parts


def _check_whole(dataset: Any) -> None:
    """pydicom gives what there is of a file that breaks off."""
    elements = map(dataset.get_item, dataset.keys())
    lengths = ((getattr(element, "length", 0), element.value) for element in elements)
    is_cut = any(isinstance(value, bytes) and len(value) < length < 0xFFFFFFFF for length, value in lengths)
    if is_cut or "ROIContourSequence" not in dataset:
        raise ImageError("the file is truncated: its contours end early")


def _contours(dataset: Any, image: Lattice, wanted: Sequence[str], is_its_series: bool) -> list[Region]:
    """A structure of points or open lines encloses nothing, and is empty, as is one that was never drawn."""
    _check_whole(dataset)
    drawn: dict[int, list[Any]] = defaultdict(list)
    for item in dataset.ROIContourSequence:
        listed = item.get("ContourSequence") or ()
        drawn[int(item.ReferencedROINumber)] += [contour for contour in listed if "ContourData" in contour]
    worlds = {
        int(item.ROINumber): raw(item, "ReferencedFrameOfReferenceUID")
        for item in dataset.StructureSetROISequence
    }
    names = {int(item.ROINumber): str(item.get("ROIName", "")) for item in dataset.StructureSetROISequence}
    if len(set(worlds.values()) - {b""}) > 1:
        names = {number: name for number, name in names.items() if worlds[number] == image.owner.world}
    names = wanted_among(dict(sorted(names.items())), wanted)
    references = {
        id(contour): contour.get("ContourImageSequence") or () for k in names for contour in drawn[k]
    }
    _check_drawn_on_it(chain.from_iterable(references.values()), image, is_its_series)

    def is_of_another_page(contour: Any) -> bool:
        """One that names no image of the job goes by its coordinates, and fails if those miss."""
        return _slices_named(references[id(contour)], image, is_its_series=False) == []

    return [
        joined(
            number,
            name,
            _contoured(name, list(filterfalse(is_of_another_page, drawn[number])), image, is_its_series),
        )
        for number, name in names.items()
    ]


def _check_owner(mask: Header, image: Owner) -> None:
    """Coordinates mean nothing on another patient, or in another frame of reference, though they may well fit."""
    if mask.patient and image.patient and mask.patient != image.patient:
        raise ImageError("it was drawn on another series, of another patient")
    if mask.drawn_in and image.world and image.world not in mask.drawn_in:
        raise ImageError("it was drawn on another series, of another frame of reference")


def structure_reader(path: Path, choice: MaskChoice) -> Callable[[Lattice], list[Region]]:
    """Gives the structures on each volume or picture that it is asked for. The file is read once."""
    header, dataset = read_header(path), read_dataset(path, pixels=True)

    def structures_on(image: Lattice) -> list[Region]:
        if not (is_its_series := image.owner.series in header.drawn_on):
            _check_owner(header, image.owner)
        if "SegmentSequence" in dataset:
            return _segments(path, dataset, image, choice, is_its_series)
        return _contours(dataset, image, choice.structures, is_its_series)

    return structures_on
