"""The shapes that a file has for one image, with their attributes, whatever the file's format."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from gputex.core.arrays import linked
from gputex.core.messages import argument, some
from gputex.io.images.source import ImageError
from gputex.io.text import plain, with_plain_spaces

MOST_SHAPES = 1 << 20
MOST_BYTES = 1 << 29
EVERY_PAGE = -1
PAGES_A_TIME_POINT = 1 << 20

_FURTHEST = 1e9
_CLASS_FIELDS = ("classification", "label", "class", "classname", "class_name", "category", "name")
_QUERIED_AT_ONCE = 256
_MOST_PARTS_COMPARED = 64


class Shape(NamedTuple):
    geometry: Any
    """Shapely's geometry, with x to the right. In pixels, y runs down and (0, 0) is the first pixel's outer corner."""

    attributes: Mapping[str, Any]
    page: int = EVERY_PAGE
    """Its slice, plus `PAGES_A_TIME_POINT` for each time point before its own."""

    width: float = 0
    """For a line, its width in pixels."""


def check_count(count: int) -> None:
    if count > MOST_SHAPES:
        raise ImageError(f"it has {count:,} shapes, more than the limit of {MOST_SHAPES:,}")


def _as_text(value: Any) -> str:
    if isinstance(value, float) and math.isnan(value):  # an empty cell among numbers
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return (
        ""
        if value is None
        else json.dumps(value)
        if isinstance(value, list)
        else with_plain_spaces(str(value))
    )


def _flattened(attributes: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Return the attributes as text. Those inside another get both names, as in "measurements.Area"."""
    found: dict[str, str] = {}
    for name, value in attributes.items():
        if isinstance(value, dict):
            found |= _flattened(value, f"{prefix}{name}.")
        elif not isinstance(value, bytes):
            found[f"{prefix}{name}"] = _as_text(value)
    return found


@dataclass(eq=False)
class Shapes:
    """A shape's number is its place in these lists, from 1."""

    geometries: np.ndarray
    attributes: Sequence[Mapping[str, str]]
    pages: np.ndarray
    widths: np.ndarray
    space: Literal["pixels", "map", "unsaid"]
    """What its coordinates are. A file without a projection may leave that to its image."""

    crs: str = ""
    """The projection of a map, as WKT or as "EPSG:number"."""

    image_shape: tuple[int, ...] = ()
    """The height and width of the image that they were drawn on, if the file says."""

    class_fields: Sequence[str] = _CLASS_FIELDS
    """The attributes that hold the class in its format, the likeliest first."""

    cache: dict[object, Any] = field(default_factory=dict, repr=False)
    """What has been worked out about where they lie."""

    @staticmethod
    def of(listed: Iterable[Shape], space: Literal["pixels", "map", "unsaid"], **more: Any) -> "Shapes":
        shapes = list(listed)
        check_count(len(shapes))
        geometries = np.empty(len(shapes), object)
        geometries[:] = [shapely.Polygon() if shape.geometry is None else shape.geometry for shape in shapes]
        if not (np.abs(shapely.get_coordinates(geometries)) < _FURTHEST).all():
            raise ImageError(f"some of its coordinates are no numbers, or lie beyond {_FURTHEST:g}")
        attributes = [_flattened(shape.attributes) for shape in shapes]
        pages = np.array([shape.page for shape in shapes], np.int64)
        widths = np.nan_to_num([shape.width for shape in shapes]).clip(0, _FURTHEST)
        return Shapes(geometries, attributes, pages, widths, space, **more)

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for own in self.attributes for name in own))

    def column(self, name: str, option: str) -> list[str]:
        """Return each shape's value of an attribute that the user has named with ``option``, or "" if it has none."""
        found = [own for own in self.fields if plain(own) == plain(name)]
        if self.attributes and not found:
            listed = some(self.fields, 20) or "none"
            raise ImageError(
                f"its shapes have no attribute {name} for {argument(option)}; they have {listed}"
            )
        return [own.get(found[0], "") for own in self.attributes]

    def classes(self, class_field: str | None) -> list[str]:
        """Return each shape's class, or "" if it has none."""
        usual = (name for name in self.class_fields if name in map(plain, self.fields))
        name = class_field or next(usual, None)
        return self.column(name, "class_field") if name else [""] * len(self.attributes)

    def clusters(self, among: Sequence[int]) -> list[int]:
        """Return a number for each shape at these indices, shared by those that overlap, also through others."""
        if not among:
            return []
        geometries = self.geometries[list(among)]
        # Comparing the many runs of a painted shape would take long, so all that lies within its bounds counts.
        is_intricate = shapely.get_num_geometries(geometries) > _MOST_PARTS_COMPARED
        geometries = shapely.make_valid(np.where(is_intricate, shapely.envelope(geometries), geometries))
        pages = self.pages[list(among)]
        tree = shapely.STRtree(geometries)
        pairs = [np.empty((0, 2), int)]
        for start in range(0, len(geometries), _QUERIED_AT_ONCE):
            first, second = tree.query(geometries[start : start + _QUERIED_AT_ONCE])
            first += start
            is_new = (first < second) & (pages[first] == pages[second])
            first, second = first[is_new], second[is_new]
            share_pixels = shapely.relate_pattern(geometries[first], geometries[second], "T********")
            pairs.append(np.column_stack([first, second])[share_pixels])
        return list(linked(len(geometries), np.concatenate(pairs)).tolist())


def from_pixel_runs(
    starts: np.ndarray, stops: np.ndarray, height: int, corner: Sequence[float] = (0, 0)
) -> Any:
    """Return the geometry of runs of pixels, which count down one column after another from the (x, y) corner."""
    left, top = np.divmod(starts, height)
    right, bottom = np.divmod(stops, height)
    wraps = right > left
    boxes = np.concatenate(
        [
            np.column_stack([left, top, left + 1, np.where(wraps, height, bottom)]),
            np.column_stack([left + 1, 0 * top, right, 0 * top + height])[wraps],
            np.column_stack([right, 0 * top, right + 1, bottom])[wraps],
        ]
    )
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)] + np.tile(corner, 2)
    return shapely.MultiPolygon(list(shapely.box(*boxes.T)))


def polygon_through(points: Any) -> Any:
    """Return the polygon with these corners. Fewer than three enclose nothing."""
    corners = np.asarray(points, float).reshape(-1, 2)
    return shapely.polygons(corners) if len(corners) > 3 or len(np.unique(corners, axis=0)) > 2 else None
