"""DICOM segmentations, and the contours of radiotherapy structure sets."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.arrays import Array, bounding_box
from gputex.core.batch import Box
from gputex.core.regions import Region
from gputex.io.images.dicom.headers import FrameValues, Header, frames_of, read_dataset, read_header
from gputex.io.images.dicom.pixels import stored_frame
from gputex.io.images.dicom.series import lattice_of
from gputex.io.images.lattice import FROM_LPS, Lattice, Owner
from gputex.io.images.source import ImageError, check_pixel_limit

from .structures import joined, objects_on, wanted_among

_CONTOUR_SLACK = 0.25
"""Of the distance between slices: how far a contour may lie from its slice. Planning systems round coarsely."""

_ON_CENTRE = 0.02
"""Of a voxel: a contour whose points all lie so near to centres was traced along them."""


def _segments(path: Path, dataset: Any, image: Lattice, wanted: Sequence[str]) -> list[Region]:
    names = {int(item.SegmentNumber): str(item.get("SegmentLabel", "")) for item in dataset.SegmentSequence}
    names, kind, parts = wanted_among(names, wanted), dataset.get("SegmentationType"), defaultdict(list)
    check_pixel_limit(shape := (dataset.Rows, dataset.Columns))
    for frame in frames_of(path, dataset):
        segment = FrameValues(dataset, frame.number).get(
            "SegmentIdentificationSequence", "ReferencedSegmentNumber", 1
        )
        if kind != "LABELMAP" and segment not in names:
            continue
        if (values := stored_frame(dataset, frame.number)[None]).any():
            for value, box, inside in objects_on(image, values, lattice_of([frame], shape)):
                if kind == "FRACTIONAL" and value != dataset.MaximumFractionalValue:
                    raise ImageError("it holds fractions or probabilities; threshold it")
                parts[value if kind == "LABELMAP" else segment].append((box, inside))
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


def _contoured(name: str, contours: Sequence[Any], image: Lattice) -> list[tuple[Box, Array]]:
    if not contours:
        return []
    if image.affine is None:
        raise ImageError("contours need an image with a place in the world")
    to_voxels, by_slice = np.linalg.inv(FROM_LPS @ image.affine)[:3], defaultdict(list)
    outlines = [
        np.array(contour.ContourData, float).reshape(-1, 3) @ to_voxels[:, :3].T + to_voxels[:, 3]
        for contour in contours
    ]
    axis = int(np.max([np.ptp(points, axis=0) for points in outlines], axis=0).argmin())
    for points in outlines:
        if not 0 <= (number := round(points[:, axis].mean())) < image.shape[axis]:
            raise ImageError(f"its structure {name} misses its image, or reaches beyond its slices")
        if np.abs(points[:, axis] - number).max() > _CONTOUR_SLACK:
            raise ImageError(f"the contours of its structure {name} do not lie on the slices of its image")
        is_traced = np.abs((flat := np.delete(points, axis, axis=1)) - np.rint(flat)).max() < _ON_CENTRE
        by_slice[number].append(np.rint(flat) if is_traced else flat)
    plane, parts = np.delete(image.shape, axis), []
    corners = np.concatenate([polygon for polygons in by_slice.values() for polygon in polygons])
    if (corners.max(axis=0) < -0.5).any() or (corners.min(axis=0) > plane - 0.5).any():
        raise ImageError(f"its structure {name} misses its image")
    for number, polygons in by_slice.items():
        if box := bounding_box(inside := _filled(polygons, plane)):
            parts.append(
                (
                    (*box[:axis], slice(number, number + 1), *box[axis:]),
                    np.expand_dims(inside[box], axis).copy(),
                )
            )
    return parts


def _contours(dataset: Any, image: Lattice, wanted: Sequence[str]) -> list[Region]:
    """Points and open lines enclose nothing, and are left out. A structure that was never drawn is empty."""
    closed, unclosed = defaultdict(list), set()
    for drawn in dataset.get("ROIContourSequence") or ():
        for contour in drawn.get("ContourSequence") or ():
            if contour.get("ContourGeometricType", "").startswith("CLOSED") and contour.get("ContourData"):
                closed[int(drawn.ReferencedROINumber)].append(contour)
            else:
                unclosed.add(int(drawn.ReferencedROINumber))
    names = {int(item.ROINumber): str(item.get("ROIName", "")) for item in dataset.StructureSetROISequence}
    names = wanted_among(
        {k: name for k, name in sorted(names.items()) if k in closed or k not in unclosed}, wanted
    )
    return [joined(number, name, _contoured(name, closed[number], image)) for number, name in names.items()]


def _check_owner(mask: Header, image: Owner) -> None:
    """Coordinates mean nothing on another patient, or in another frame of reference, though they may well fit."""
    for what, identifier, other in [
        ("patient", mask.patient, image.patient),
        ("frame of reference", mask.world, image.world),
    ]:
        if identifier and other and identifier != other and image.series not in mask.drawn_on:
            raise ImageError(f"it was drawn on another series, of another {what}")


def read_structures(path: Path, image: Lattice, wanted: Sequence[str]) -> list[Region]:
    _check_owner(read_header(path), image.owner)
    dataset = read_dataset(path, pixels=True)
    return (
        _segments(path, dataset, image, wanted)
        if "SegmentSequence" in dataset
        else _contours(dataset, image, wanted)
    )
