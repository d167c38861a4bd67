"""Telling files of outlines, and their formats, by their names and their first bytes. This loads no library."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from gputex.io.images.source import open_regular
from gputex.io.images.suffixes import suffix_of

GEOJSON, LABELME, COCO, SHAPEFILE, GEOPACKAGE, IMAGEJ = READ = (
    "GeoJSON",
    "LabelMe",
    "COCO",
    "shapefile",
    "GeoPackage",
    "ImageJ ROI",
)

_ANYTHING = rb""
_FORMATS = [
    (".geojson", _ANYTHING, GEOJSON),
    (".shp", _ANYTHING, SHAPEFILE),
    (".gpkg", _ANYTHING, GEOPACKAGE),
    (".roi", _ANYTHING, IMAGEJ),
    (".json", rb'"shape_attributes"|"_via_|"file_attributes"', "VIA"),
    (".json", rb'"from_name"', "Label Studio"),
    (".json", rb'"geometryType"|"classTitle"', "Supervisely"),
    (".json", rb'"shapes"\s*:\s*\[|"imageData"\s*:', LABELME),
    (".json", rb'"type"\s*:\s*"(Feature(Collection)?|(Multi)?Polygon)"|"geometry"\s*:\s*{', GEOJSON),
    (".json", rb'(?s)"images"\s*:\s*\[.*"file_name"|"(image_id|supercategory)"', COCO),
    (".txt", rb"\A\s*\d+([ \t]+[-\d.e]+){4,}\s*(\n|\Z)", "YOLO"),
    (".xml", rb"<annotation[ >]", "Pascal VOC"),
    (".xml", rb"<annotations>", "CVAT"),
    (".xml", rb"<ASAP_Annotations", "ASAP"),
    (".xml", rb"<Annotations[ >]", "Aperio ImageScope"),
    (".labeling", _ANYTHING, "Labkit"),
    (".ndpa", _ANYTHING, "NDP.view"),
    (".qpdata", _ANYTHING, "QuPath data"),
    (".kml .kmz", _ANYTHING, "KML"),
    (".gml .fgb .tab .dxf", _ANYTHING, "GML, FlatGeobuf, MapInfo or DXF"),
    (".ilp", _ANYTHING, "ilastik project"),
]
"""The suffixes, a pattern for the first bytes, and the name of each format."""

_SUFFIXES = frozenset((".zip", *(suffix for suffixes, _, _ in _FORMATS for suffix in suffixes.split())))
_BYTES_LOOKED_AT = 1 << 16


def is_outline_file(path: Path) -> bool:
    """Return whether a mask is one of outlines, and no picture, going by its suffix."""
    return suffix_of(path.name) in _SUFFIXES


def format_of(path: Path) -> str | None:
    """Return the name of a file's format of outlines, whether gputex reads that or not; None for any other file."""
    if (suffix := suffix_of(path.name)) not in _SUFFIXES:
        return None
    with suppress(ValueError, OSError, zipfile.BadZipFile), open_regular(path) as file:
        if suffix == ".zip":
            inside = set(map(suffix_of, zipfile.ZipFile(file).namelist()))
            return IMAGEJ if ".roi" in inside else "zipped shapefile" if ".shp" in inside else None
        start = file.read(_BYTES_LOOKED_AT)
        fitting = (
            name for suffixes, mark, name in _FORMATS if suffix in suffixes.split() and re.search(mark, start)
        )
        return next(fitting, None)
    return None


def parts_of_shapefile(path: Path) -> dict[str, Path]:
    """Return the other files of a shapefile that are there, by their suffixes; none for another file."""
    suffixes = ("shx", "dbf", "prj", "cpg") if suffix_of(path.name) == ".shp" else ()
    parts = (
        (suffix, path.with_suffix(f".{spelt}")) for suffix in suffixes for spelt in (suffix.upper(), suffix)
    )
    return {suffix: part for suffix, part in parts if part.exists()}
