"""Shapefiles and GeoPackages, through pyogrio."""

from pathlib import Path

import pyogrio.raw
import shapely

from gputex.core.messages import some
from gputex.io.images.source import ImageError, open_regular

from .formats import parts_of_shapefile
from .shapes import MOST_SHAPES, Shape, Shapes, check_count

_SIGNATURES = (b"\0\0\x27\x0a", b"SQLite format 3\0")


def _check_is_what_it_is_called(path: Path) -> None:
    """GDAL goes by a file's content, and some of its formats lead to other files."""
    for part in parts_of_shapefile(path).values():
        open_regular(part).close()
    with open_regular(path) as file:
        if not file.read(16).startswith(_SIGNATURES):
            raise ImageError("it is neither a shapefile nor a GeoPackage")
    if path.suffix.lower() == ".shp" and "shx" not in parts_of_shapefile(path):
        raise ImageError("its .shx file is missing; copy all the files of its name")


def read(path: Path) -> Shapes:
    _check_is_what_it_is_called(path)
    layers = [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
    if len(layers) != 1:
        names = some(layers) or "none"
        raise ImageError(f"it should have one layer of shapes, and has {names}; export the one that you mean")
    check_count(pyogrio.read_info(path.absolute(), layer=layers[0])["features"])
    about, _, stored, columns = pyogrio.raw.read(
        path.absolute(), layer=layers[0], force_2d=True, max_features=MOST_SHAPES + 1, datetime_as_string=True
    )
    shapes = (
        Shape(geometry, dict(zip(about["fields"], values, strict=True)))
        for geometry, *values in zip(
            shapely.from_wkb(stored), *(column.tolist() for column in columns), strict=True
        )
    )
    crs = about["crs"] or ""
    is_known = crs and not crs.startswith(("LOCAL_CS", "ENGCRS", 'GEOGCS["Undefined'))
    return Shapes.of(shapes, "map", crs=crs) if is_known else Shapes.of(shapes, "unsaid")
