"""Outlines in JSON: GeoJSON with QuPath's variety of it, LabelMe and COCO."""

import base64
import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape as geometry_of

from gputex.io.images.source import ImageError, check_pixel_limit

from .shapes import (
    EVERY_PAGE,
    PAGES_A_TIME_POINT,
    Shape,
    Shapes,
    check_count,
    from_pixel_runs,
    polygon_through,
)

_QUPATH_PROPERTIES = {"objectType", "object_type", "isLocked"}
_CIRCLE_SEGMENTS = 64


def _features(content: Any) -> list[Any]:
    """Return the features of a collection, of a bare list as older QuPath writes, or of one feature or geometry."""
    listed = content if isinstance(content, list) else content.get("features", [content])
    check_count(len(listed))
    return [item if "geometry" in item else {"geometry": item} for item in listed]


def _projection_named(content: Any) -> str:
    """Return the projection that older GeoJSON may name. Only a code is taken, since other names can lead to files."""
    if not (stated := isinstance(content, dict) and content.get("crs")):
        return ""
    name = str(stated.get("properties", {}).get("name"))
    if name.endswith("CRS84"):
        return "EPSG:4326"
    if not (code := re.search(r"(EPSG|ESRI)[:/](?:[\d.]*[:/])?(\d{4,6})$", name, re.IGNORECASE)):
        raise ImageError("its projection is not named by an EPSG code; save it as a GeoPackage")
    return f"{code[1].upper()}:{code[2]}"


def _geometry(stated: Mapping[str, Any]) -> Any:
    """Shapely goes through lists point by point, so the commonest kind is given to it as an array."""
    rings = stated.get("coordinates", ())
    is_plain = stated["type"] == "Polygon" and len(rings) == 1
    return polygon_through(np.array(rings[0], float, ndmin=2)[:, :2]) if is_plain else geometry_of(stated)


def _feature_as_shape(feature: Mapping[str, Any]) -> Shape:
    attributes = dict(feature.get("properties") or {})
    if isinstance(classification := attributes.get("classification"), dict):
        attributes["classification"] = classification.get("name") or ": ".join(
            classification.get("names", ())
        )
    if isinstance(measurements := attributes.get("measurements"), list):
        attributes["measurements"] = {entry["name"]: entry["value"] for entry in measurements}
    attributes = ({"id": feature["id"]} if "id" in feature else {}) | attributes
    geometry = feature["geometry"]
    plane = (geometry or {}).get("plane", {})
    page = int(plane.get("z", 0)) + int(plane.get("t", 0)) * PAGES_A_TIME_POINT
    return Shape(geometry and _geometry(geometry), attributes, page)


def _geojson(content: Any) -> Shapes:
    features = _features(content)
    shapes = list(map(_feature_as_shape, features))
    is_from_qupath = any(
        _QUPATH_PROPERTIES & (own := feature.get("properties") or {}).keys()
        or isinstance(own.get("classification"), dict)
        for feature in features
    )
    if is_from_qupath:  # which leaves the first plane unsaid
        return Shapes.of(shapes, "pixels", class_fields=("classification", "name"))
    crs = _projection_named(content)
    return Shapes.of(
        (shape._replace(page=EVERY_PAGE) for shape in shapes), "map" if crs else "unsaid", crs=crs
    )


def _painted_patch(text: str, corner: np.ndarray) -> Any:
    """Return the geometry of a patch that LabelMe stores as a PNG file in base64."""
    from PIL import Image

    picture = Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"])
    by_column = (np.asarray(picture.convert("L")) > 0).T.ravel()
    starts, stops = np.flatnonzero(np.diff(by_column, prepend=False, append=False)).reshape(-1, 2).T
    return from_pixel_runs(starts, stops, picture.height, corner.astype(int).tolist())


def _labelme_geometry(drawn: Mapping[str, Any]) -> Any:
    points = np.array(drawn["points"], float).reshape(-1, 2)
    match kind := drawn.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            return polygon_through(points)
        case "rectangle":
            return shapely.box(*points.min(axis=0), *points.max(axis=0))
        case "circle":
            return shapely.Point(points[0]).buffer(math.dist(*points), quad_segs=_CIRCLE_SEGMENTS)
        case "line" | "linestrip":
            return shapely.LineString(points)
        case "point" | "points":
            return shapely.MultiPoint(points)
        case "mask":
            return _painted_patch(drawn["mask"], points.min(axis=0))
    raise ImageError(f"it has a shape of the kind {kind}, which gputex does not know")


def _stated_shape(height: Any, width: Any) -> tuple[int, ...]:
    return (int(height), int(width)) if height and width else ()


def _labelme(content: Mapping[str, Any]) -> Shapes:
    check_count(len(content["shapes"]))
    shapes = (
        Shape(
            _labelme_geometry(drawn),
            {
                name: drawn[name]
                for name in ("label", "group_id", "description", "flags")
                if drawn.get(name) not in (None, "")
            },
        )
        for drawn in content["shapes"]
    )
    image_shape = _stated_shape(content.get("imageHeight"), content.get("imageWidth"))
    return Shapes.of(shapes, "pixels", image_shape=image_shape)


def _unpacked_runs(text: str) -> Iterator[int]:
    """Yield the numbers of COCO's packed runs: five bits to a letter, the lowest first, with a sixth for "more"."""
    value = bits = 0
    for letter in text:
        code = ord(letter) - 48
        value |= (code & 31) << bits
        bits += 5
        if bits > 40:
            raise ImageError("one of its runs of pixels is absurdly long")
        if not code & 32:
            yield value - (1 << bits if code & 16 else 0)
            value = bits = 0


def _coco_runs(encoded: Mapping[str, Any]) -> Any:
    height, width = map(int, encoded["size"])
    check_pixel_limit((height, width))
    if isinstance(counts := encoded["counts"], str):
        counts = list(_unpacked_runs(counts))
        for k in range(3, len(counts)):  # these are stored as differences
            counts[k] += counts[k - 2]
    if sum(counts) != height * width or min(counts) < 0:
        raise ImageError("the runs of one of its shapes do not add up to its image")
    ends = np.cumsum(counts, dtype=np.int64)
    return from_pixel_runs(ends[:-1:2], ends[1::2], height)


def _coco_geometry(annotation: Mapping[str, Any]) -> Any:
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        return _coco_runs(outline)
    if outline and any(outline):
        parts = map(polygon_through, outline if isinstance(outline[0], list) else [outline])
        return shapely.MultiPolygon([part for part in parts if part is not None])
    left, top, width, height = map(float, annotation["bbox"])
    if max(left, top) < 1 and 0 < width * height < 1 and max(width, height) <= 1:
        raise ImageError("its boxes lie between 0 and 1, as shares of the image do; give them in pixels")
    return shapely.box(left, top, left + width, top + height)


def _coco_image(image: Mapping[str, Any], annotations: list[Any], categories: Mapping[Any, str]) -> Shapes:
    def attributes(annotation: Mapping[str, Any]) -> dict[str, Any]:
        own = {
            name: annotation[name] for name in ("id", "iscrowd", "score", "attributes") if name in annotation
        }
        return {
            "category": categories.get(annotation.get("category_id"), annotation.get("category_id")),
            **own,
        }

    shapes = (Shape(_coco_geometry(annotation), attributes(annotation)) for annotation in annotations)
    return Shapes.of(shapes, "pixels", image_shape=_stated_shape(image.get("height"), image.get("width")))


def _coco(content: Mapping[str, Any]) -> dict[str, Callable[[], Shapes]]:
    check_count(len(content["annotations"]))
    categories = {category["id"]: category["name"] for category in content.get("categories", ())}
    by_image = defaultdict(list)
    for annotation in content["annotations"]:
        if "segments_info" in annotation:
            raise ImageError("it is COCO's panoptic format; give the folder of its PNG files instead")
        by_image[str(annotation["image_id"])].append(annotation)
    found: dict[str, Callable[[], Shapes]] = {}
    for image in content["images"]:
        if (name := str(image["file_name"])) in found:
            raise ImageError(f"it lists the image {name} twice")
        found[name] = cache(partial(_coco_image, image, by_image[str(image["id"])], categories))
    return found


def read(path: Path) -> Shapes | dict[str, Callable[[], Shapes]]:
    """Return a file's shapes; or if it lists images, a function for each that gives its shapes."""
    content = json.loads(path.read_bytes())
    if isinstance(content, dict) and "shapes" in content:
        return _labelme(content)
    if isinstance(content, dict) and "annotations" in content:
        return _coco(content)
    return _geojson(content)
