"""DICOM segmentations, and the contours of radiotherapy structure sets."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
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
from gputex.io.outlines.filling import windings

from .choice import CUT_ADVICE, MaskChoice
from .objects import thresholded
from .structures import joined, objects_on, wanted_among

_CONTOUR_SLACK = 0.25
"""The share of the slices' distance by which a contour may lie off its slice. Planning systems round coarsely."""

_CLOSED = {"CLOSED_PLANAR", "CLOSEDPLANAR_XOR", "INTERPOLATED_PLANAR"}
_ENCLOSING_NOTHING = {"POINT", "OPEN_PLANAR", "OPEN_NONPLANAR"}

_ON_CENTRE = 0.02
"""A contour whose points all lie within this share of a voxel from centres was traced along them."""


def _slices_named(references: Iterable[Any], image: Lattice, is_its_series: bool) -> list[int] | None:
    """Return the image's slices among the frames that something was drawn on; None if only coordinates can tell."""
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
    """Refuse a structure that skips slices. On its own series, two planes apart may be two small objects."""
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
    frame: Frame, values: np.ndarray, image: Lattice, slices: list[int] | None
) -> list[tuple[int, Box, np.ndarray]]:
    """Return the objects of a segmentation's frame, placed by its position or else on the slices that it names."""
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
    names = wanted_among(names, choice.structures)
    kind = dataset.get("SegmentationType")
    parts = defaultdict(list)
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


def _centres_between(starts: np.ndarray, ends: np.ndarray, shape: np.ndarray) -> Array:
    """Return the pixel centres on an outline that was traced from pixel to pixel; none for any other outline."""
    if (starts != np.rint(starts)).any() or (starts < 0).any() or (starts >= shape).any():
        return np.empty((0, 2), int)
    ways = (ends - starts).astype(int)
    steps = np.maximum(np.gcd(*ways.T), 1)
    edges = np.repeat(np.arange(len(starts)), steps)
    taken = np.arange(len(edges)) - np.searchsorted(edges, edges)
    return starts[edges].astype(int) + ways[edges] // steps[edges, None] * taken[:, None]


def _filled(polygons: Sequence[np.ndarray], shape: np.ndarray) -> np.ndarray:
    """Return the pixels whose centres lie in an odd number of (row, column) polygons, so that holes stay holes."""
    starts = np.concatenate(polygons)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    inside: np.ndarray = (windings(starts, ends, shape.tolist()) & 1).view(bool)
    on_outline = _centres_between(starts, ends, shape)
    inside[*on_outline.T] = True
    return inside


def _union_with_holes(polygons: Sequence[np.ndarray], shape: np.ndarray) -> np.ndarray:
    """Return the union of polygons, in which one that lies wholly within the others is a hole."""
    if not polygons[1:]:
        return _filled(polygons, shape)
    distinct = {polygon.tobytes(): polygon for polygon in polygons}
    areas = [_filled([polygon], shape) for polygon in distinct.values()]
    inside = np.zeros(shape, bool)
    for area in sorted(areas, key=np.count_nonzero, reverse=True):
        inside = inside | area if (area & ~inside).any() else inside ^ area
    on_outlines = [_centres_between(ends, np.roll(ends, -1, axis=0), shape) for ends in polygons]
    inside[*np.concatenate(on_outlines).T] = True
    return inside


def _points(contour: Any) -> np.ndarray:
    """Return a contour's (n, 3) points. A very long contour has no type, and so is left as text."""
    data = contour.ContourData
    points = np.array(data.strip(b" \0").split(b"\\") if isinstance(data, bytes) else data, float)
    if len(points) != 3 * int(contour.get("NumberOfContourPoints") or len(points) // 3):
        raise ImageError("the file is truncated: a contour lacks some of its points")
    return points.reshape(-1, 3)


def _contoured(
    name: str, contours: Sequence[Any], image: Lattice, is_its_series: bool
) -> list[tuple[Box, np.ndarray]]:
    kinds = {contour.get("ContourGeometricType") for contour in contours}
    if kinds <= _ENCLOSING_NOTHING:
        return []
    if not kinds <= _CLOSED:
        raise ImageError(
            f"its structure {name} has contours that are not closed; leave it out with {argument('structures')}"
        )
    if image.affine is None:
        raise ImageError("contours need an image with a place in the world")
    to_voxels = np.linalg.inv(FROM_LPS @ image.affine)[:3]
    by_slice = defaultdict(list)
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
    plane = np.delete(image.shape, axis)
    parts = []
    fill = _filled if "CLOSEDPLANAR_XOR" in kinds else _union_with_holes
    corners = np.concatenate([polygon for polygons in by_slice.values() for polygon in polygons])
    if (corners.max(axis=0) < -0.5).any() or (corners.min(axis=0) > plane - 0.5).any():
        raise ImageError(f"its structure {name} misses its image")
    for number, polygons in by_slice.items():
        if box := bounding_box(inside := fill(polygons, plane)):
            in_volume = (*box[:axis], slice(number, number + 1), *box[axis:])
            parts.append((in_volume, np.expand_dims(inside[box], axis).copy()))
    return parts


def _check_whole(dataset: Any) -> None:
    """Refuse a structure set that breaks off, of which pydicom would give what there is."""
    elements = map(dataset.get_item, dataset.keys())
    lengths = ((getattr(element, "length", 0), element.value) for element in elements)
    is_cut = any(isinstance(value, bytes) and len(value) < length < 0xFFFFFFFF for length, value in lengths)
    if is_cut or "ROIContourSequence" not in dataset:
        raise ImageError("the file is truncated: its contours end early")


def _contours(dataset: Any, image: Lattice, wanted: Sequence[str], is_its_series: bool) -> list[Region]:
    """Return the regions of a structure set. One of points or open lines is empty, as is one that was never drawn."""
    _check_whole(dataset)
    drawn: dict[int, list[Any]] = defaultdict(list)
    for item in dataset.ROIContourSequence:
        listed = item.get("ContourSequence") or ()
        drawn[int(item.ReferencedROINumber)] += [contour for contour in listed if "ContourData" in contour]
    structures = {int(item.ROINumber): item for item in dataset.StructureSetROISequence}
    worlds = {number: raw(item, "ReferencedFrameOfReferenceUID") for number, item in structures.items()}
    names = {number: str(item.get("ROIName", "")) for number, item in structures.items()}
    if len(set(worlds.values()) - {b""}) > 1:
        names = {number: name for number, name in names.items() if worlds[number] == image.owner.world}
    names = wanted_among(dict(sorted(names.items())), wanted)
    references = {
        id(contour): contour.get("ContourImageSequence") or () for k in names for contour in drawn[k]
    }
    # Anonymising may renumber the slices. In their own frame of reference, the coordinates still say where they lie.
    if image.shape[0] == 1 or not image.owner.world or image.owner.world not in worlds.values():
        _check_drawn_on_it(chain.from_iterable(references.values()), image, is_its_series)

    regions = []
    for number, name in names.items():
        # Leave out those of other pages. One that names no image of the job goes by its coordinates, or fails.
        own = [c for c in drawn[number] if _slices_named(references[id(c)], image, is_its_series=False) != []]
        regions.append(joined(number, name, _contoured(name, own, image, is_its_series)))
    return regions


def _check_owner(mask: Header, image: Owner) -> None:
    """Refuse a mask of another patient or frame of reference, whose coordinates mean nothing even if they fit."""
    if mask.patient and image.patient and mask.patient != image.patient:
        raise ImageError("it was drawn on another series, of another patient")
    if mask.drawn_in and image.world and image.world not in mask.drawn_in:
        raise ImageError("it was drawn on another series, of another frame of reference")


def structure_reader(path: Path, choice: MaskChoice) -> Callable[[Lattice], list[Region]]:
    """Return a function that gives the structures on any volume or picture. The file is read once."""
    header = read_header(path)
    dataset = read_dataset(path, pixels=True)

    def structures_on(image: Lattice) -> list[Region]:
        if not (is_its_series := image.owner.series in header.drawn_on):
            _check_owner(header, image.owner)
        if "SegmentSequence" in dataset:
            return _segments(path, dataset, image, choice, is_its_series)
        return _contours(dataset, image, choice.structures, is_its_series)

    return structures_on
