"""Bringing shapes onto the pixels of an image, and filling them box by box."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import shapely

from gputex.core.arrays import bounding_box
from gputex.core.batch import Box
from gputex.core.blocks import lengths_of, moved, relative_to, starts_of, whole_box
from gputex.core.messages import argument, dimensions
from gputex.core.regions import Region
from gputex.core.regridding import Regridding
from gputex.io.images.source import Georeference, ImageError, ImageSource, explained

from .filling import windings
from .shapes import Shapes

_Value = TypeVar("_Value")

_DEGREES = "EPSG:4326"
_NAMES_A_FILE = re.compile(r"PARAMETERFILE|PROJ4_GRIDS|\+(?:\w*grids|file|init)=(?!@null\b)", re.IGNORECASE)
_THINNEST = 0.71
"""The half width in pixels with which a line or a point covers every pixel that it runs through."""

_MOST_CACHED = 8


def _cached(shapes: Shapes, key: object, make: Callable[[], _Value]) -> _Value:
    """Keep what holds for all images, and of what has a tuple as its key, the latest few."""
    if (found := shapes.cache.get(key)) is None:
        for old in [old for old in list(shapes.cache) if isinstance(old, tuple)][:-_MOST_CACHED]:
            shapes.cache.pop(old, None)
        found = shapes.cache[key] = make()
    return found


def _projection_of(shapes: Shapes) -> str:
    """Return the projection of shapes on a map, or "" for that of their image. GeoJSON without one is in degrees."""
    if _NAMES_A_FILE.search(shapes.crs):
        raise ImageError("its projection names further files; save it in one that has an EPSG code")
    if shapes.space == "map":
        return shapes.crs
    bounds = np.nan_to_num(_cached(shapes, "bounds", lambda: shapely.total_bounds(shapes.geometries)))
    return _DEGREES if (np.abs(bounds) <= (360, 90, 360, 90)).all() else ""


def _in_projection(shapes: Shapes, crs: Any, footprint: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the shapes near a footprint, and those in its projection, which far ones may not fit."""
    from rasterio.crs import CRS
    from rasterio.warp import transform, transform_bounds

    index = _cached(shapes, "index", lambda: shapely.STRtree(shapes.geometries))
    own = crs
    if crs and (name := _projection_of(shapes)):
        own = (
            CRS.from_authority(*name.split(":")) if re.fullmatch(r"[A-Z]+:\d+", name) else CRS.from_wkt(name)
        )
    if own == crs:
        near = np.sort(index.query(footprint))
        return near, shapes.geometries[near]
    try:
        left, bottom, right, top = transform_bounds(crs, own, *footprint.bounds)
        spans = [(left, right)] if left <= right else [(left, 360), (-360, right)]  # across the date line
        near = np.unique(index.query([shapely.box(west, bottom, east, top) for west, east in spans])[1])
        geometries = shapes.geometries[near]
        return near, shapely.transform(
            geometries, lambda xy: np.transpose(transform(own, crs, *xy.T)).reshape(-1, 2)
        )
    except Exception as error:  # rasterio's class is private
        raise ImageError(f"its shapes cannot be brought into its image's projection ({error})") from None


def _on_map(shapes: Shapes, place: Georeference, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    to_map = np.reshape(place.transform[:6], (2, 3))
    footprint = shapely.transform(
        shapely.box(0, 0, *shape[::-1]), lambda xy: xy @ to_map[:, :2].T + to_map[:, 2]
    )
    near, geometries = _in_projection(shapes, place.crs, footprint)
    meet = shapely.intersects(footprint, geometries)
    to_pixels = np.linalg.inv(to_map[:, :2]).T
    return near[meet], shapely.transform(geometries[meet], lambda xy: (xy - to_map[:, 2]) @ to_pixels)


def _turned_upright(points: np.ndarray, image: ImageSource) -> np.ndarray:
    """Return (x, y) points of the stored pixels as they lie on the upright picture."""
    code = image.orientation
    points = points[:, ::-1] if code >= 5 else points
    return np.where([code in (2, 3, 6, 7), code in (3, 4, 7, 8)], image.shape[::-1] - points, points)


def _on_pixels(shapes: Shapes, image: ImageSource, are_stored: bool) -> tuple[np.ndarray, np.ndarray]:
    size = image.stored_shape if are_stored else image.shape
    if shapes.image_shape not in ((), size):
        advice = f"; it is turned by its EXIF tag, so give {argument('mask_orientation', repr('stored'))}"
        raise ImageError(
            f"it was drawn on {dimensions(shapes.image_shape)} pixels, but its image has {dimensions(size)}"
            + advice * (shapes.image_shape == image.stored_shape)
        )
    geometries = shapes.geometries
    if shapes.space == "unsaid" and len(geometries) and not np.nanmax(shapely.length(geometries)) >= 1:
        raise ImageError(
            "its shapes are smaller than a pixel, as degrees would be, and its image has no place on a map"
        )
    if are_stored:
        geometries = shapely.transform(geometries, lambda points: _turned_upright(points, image))
    return np.arange(len(geometries)), geometries


def lie_on_map(shapes: Shapes, image: ImageSource) -> bool:
    """Return whether the shapes' coordinates are those of a map, and not the image's pixels."""
    if shapes.space == "pixels":
        return False
    place = image.georeference()
    has_transform = place is not None and place.transform is not None
    if shapes.space == "map" and not has_transform:
        raise ImageError("its shapes lie on a map, and its image has no place on one")
    return has_transform


def located(shapes: Shapes, image: ImageSource, are_stored: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of an image's shapes, and their geometries in its pixels. On a map, those that meet it."""
    if lie_on_map(shapes, image) and (place := image.georeference()):
        with explained():
            return _cached(
                shapes,
                (str(place.crs), place.transform, image.shape),
                lambda: _on_map(shapes, place, image.shape),
            )
    return _on_pixels(shapes, image, are_stored and 1 < image.orientation <= 8)


class _Edges:
    """The edges of some shapes, shape by shape, as (row, column) from the first pixel's centre."""

    def __init__(self, geometries: np.ndarray, widths: np.ndarray) -> None:
        parts, owners = geometries, np.arange(len(geometries))
        while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
            parts, outer = shapely.get_parts(parts, return_index=True)
            owners = owners[outer]
        parts = parts.copy()
        is_thin = shapely.get_dimensions(parts) < 2
        parts[is_thin] = shapely.buffer(
            parts[is_thin], np.maximum(widths[owners[is_thin]] / 2, _THINNEST), quad_segs=4
        )
        # Holes then run the other way round, so that they cancel their polygon, and overlapping parts do not.
        rings, part_of = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
        points, ring_of = shapely.get_coordinates(rings, return_index=True)
        points = points[:, ::-1].round(6) - 0.5
        firsts = np.flatnonzero(ring_of[1:] == ring_of[:-1])
        self.starts = points[firsts]
        self.ends = points[firsts + 1]
        owner_of = owners[part_of[ring_of[firsts]]]
        self.offsets = np.searchsorted(owner_of, np.arange(len(geometries) + 1)).tolist()
        self.lows = np.full((len(geometries), 2), 1 << 40)
        self.highs = -self.lows
        np.minimum.at(self.lows, owner_of, np.ceil(self.starts.clip(-1e12, 1e12)).astype(int))
        np.maximum.at(self.highs, owner_of, np.ceil(self.starts.clip(-1e12, 1e12)).astype(int))
        self.areas = np.bincount(owners, shapely.area(parts), len(geometries))


class PlacedShapes:
    """Shapes on the pixels of a scene. No more of them is ever filled than the box that is asked for."""

    def __init__(
        self,
        geometries: np.ndarray,
        widths: np.ndarray,
        names: Mapping[int, str],
        values: np.ndarray,
        shape: tuple[int, ...],
    ) -> None:
        """``names`` has the shapes' numbers and names; ``values`` what `labels` paints outside, and then for each."""
        self._geometries = geometries
        self._widths = widths
        self.names = names
        self._numbers = list(names)
        self._values = values
        self._shape = shape
        self._resampled: dict[object, PlacedShapes] = {}

    @cached_property
    def _edges(self) -> _Edges:
        return _Edges(self._geometries, self._widths)

    def resampled(self, grid: Regridding) -> "PlacedShapes":
        corners = grid.from_old(np.array([[0, 0], [1, 1]]))
        if (key := (grid.shape, corners.tobytes())) not in self._resampled:
            geometries = shapely.transform(self._geometries, lambda xy: grid.from_old(xy[:, ::-1])[:, ::-1])
            widths = self._widths * np.ptp(corners, axis=0).mean()
            self._resampled[key] = PlacedShapes(geometries, widths, self.names, self._values, grid.shape)
        return self._resampled[key]

    def _meeting(self, box: Box) -> np.ndarray:
        edges = self._edges
        return np.flatnonzero(
            ((edges.lows < [part.stop for part in box]) & (edges.highs > starts_of(box))).all(axis=1)
        )

    def may_meet(self, box: Box) -> bool:
        return bool(len(self._meeting(box)))

    def _filled(self, k: int, box: Box) -> tuple[Box, np.ndarray]:
        """Return the part of a box that one shape may reach, and which of its pixels lie inside."""
        edges = self._edges
        spans = zip(edges.lows[k].tolist(), edges.highs[k].tolist(), box, strict=True)
        part = tuple(slice(max(low, side.start), min(high, side.stop)) for low, high, side in spans)
        own = slice(edges.offsets[k], edges.offsets[k + 1])
        corner = np.array(starts_of(part))
        return part, windings(edges.starts[own] - corner, edges.ends[own] - corner, lengths_of(part)) != 0

    def labels(self, box: Box) -> np.ndarray:
        """Return the shapes' values in a box. Where shapes overlap the smaller counts, as it was drawn inside."""
        labels = np.full(lengths_of(box), self._values[0])
        meeting = self._meeting(box)
        for k in meeting[np.argsort(-self._edges.areas[meeting], kind="stable")].tolist():
            part, inside = self._filled(k, box)
            labels[relative_to(part, box)][inside] = self._values[k + 1]
        return labels

    def regions(self, area: Box) -> Iterator[Region]:
        """Yield each shape's pixels in an area. For the whole scene, a shape without any gives an empty region."""
        meeting = set(self._meeting(area).tolist())
        is_whole = area == whole_box(self._shape)
        for k in range(len(self._numbers)) if is_whole else sorted(meeting):
            number = self._numbers[k]
            part, inside = self._filled(k, area) if k in meeting else (area, np.empty((0, 0), bool))
            if inside.size and (used := bounding_box(inside)):
                yield Region(number, self.names[number], moved(used, starts_of(part)), inside[used])
            elif is_whole:
                yield Region.empty(2, number, self.names[number])


def placed_once(shapes: Shapes, key: object, place: Callable[[], PlacedShapes]) -> PlacedShapes:
    """Return what ``place`` gives. It is kept for the other strips of the same scene."""
    return _cached(shapes, key, place)
