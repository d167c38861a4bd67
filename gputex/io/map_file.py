"""Maps as tiled, compressed TIFF files, with band names and GeoTIFF placement."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import tifffile

from gputex.core.arrays import Array

SCALE, TIEPOINTS, MATRIX, KEYS = 33550, 33922, 34264, 34735
GEO_TAGS = (SCALE, TIEPOINTS, MATRIX, KEYS, 34736, 34737)  # the last two hold the keys' numbers and texts
_GDAL_METADATA, GDAL_NODATA = 42112, 42113
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2


class Layout(NamedTuple):
    shape: tuple[int, int]
    bands: Sequence[str]
    classes: Sequence[str]
    """Empty for a map of values."""

    side: int
    """Of the file's own tiles."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype("<f4" if not self.classes else "u1" if len(self.classes) < 256 else "<u2")

    @property
    def nodata(self) -> float:
        return np.iinfo(self.dtype).max if self.classes else np.nan

    def encode(self, values: Array) -> bytes:
        """One tile of the file from (rows, columns, bands) values, in which the class -1 is none."""
        whole = np.full((self.side, self.side, len(self.bands)), self.nodata, self.dtype)
        whole[: values.shape[0], : values.shape[1]] = (
            np.where(values < 0, self.nodata, values) if self.classes else values
        )
        return bytes(imagecodecs.deflate_encode(whole.tobytes(), level=1))


def moved_geo_tags(tags: Mapping[int, Any], tile: int, stride: int) -> dict[int, Any]:
    """The placement of a map whose pixels are a stride apart, each centred on its tile."""
    tags, keys = dict(tags), np.reshape(tags.get(KEYS, ()), (-1, 4))
    as_points = any(key[0] == _RASTER_TYPE and key[3] == _PIXEL_IS_POINT for key in keys[1:])
    origin = (tile - (1 if as_points else stride)) / 2  # of the map, in the image's raster coordinates
    points = np.array(tags.get(TIEPOINTS, ()), float).reshape(-1, 6)
    if SCALE in tags:
        scale_x, scale_y, *rest = tags[SCALE]
        points[:, 3:5] += (origin - points[:, :2]) * (scale_x, -scale_y)
        points[:, :2] = 0
        tags[SCALE] = (scale_x * stride, scale_y * stride, *rest)
    else:
        points[:, :2] = (points[:, :2] - origin) / stride
    if TIEPOINTS in tags:
        tags[TIEPOINTS] = points.ravel().tolist()
    if MATRIX in tags:
        to_image = [[stride, 0, 0, origin], [0, stride, 0, origin], [0, 0, 1, 0], [0, 0, 0, 1]]
        tags[MATRIX] = (np.reshape(tags[MATRIX], (4, 4)) @ to_image).ravel().tolist()
    return tags


def _gdal_metadata(layout: Layout) -> bytes:
    root = ElementTree.Element("GDALMetadata")
    items = [
        ({"name": "DESCRIPTION", "sample": str(k), "role": "description"}, name)
        for k, name in enumerate(layout.bands)
    ]
    items += [({"name": f"CLASS_{k}", "sample": "0"}, name) for k, name in enumerate(layout.classes)]
    for attributes, name in items:
        ElementTree.SubElement(root, "Item", attributes).text = "".join(
            c if c.isprintable() else " " for c in name
        )
    return bytes(ElementTree.tostring(root))


def write_map(
    file: BinaryIO,
    layout: Layout,
    tiles: Iterator[bytes],
    geo: Mapping[int, Any],
    settings: Mapping[str, Any],
) -> None:
    """``tiles`` are encoded ones, row by row."""
    bands = len(layout.bands)
    extra: list[Any] = [
        (_GDAL_METADATA, "s", 0, _gdal_metadata(layout), True),
        (GDAL_NODATA, "s", 0, str(layout.nodata), True),
    ]
    for code, value in geo.items():
        text = isinstance(value, str | bytes)
        typed = (
            ("s", 0, value.encode() if isinstance(value, str) else value)
            if text
            else ("H" if code == KEYS else "d", np.size(value), value)
        )
        extra.append((code, *typed, True))
    tifffile.imwrite(
        file,
        tiles,
        shape=(*layout.shape, bands) if bands > 1 else layout.shape,
        dtype=layout.dtype,
        byteorder="<",
        bigtiff=layout.shape[0] * layout.shape[1] * bands * layout.dtype.itemsize > 3 << 30,
        tile=(layout.side, layout.side),
        compression="zlib",
        photometric="minisblack",
        planarconfig="contig" if bands > 1 else None,
        description=json.dumps({"bands": list(layout.bands), "classes": list(layout.classes), **settings}),
        metadata=None,
        software="gputex",
        extratags=extra,
    )
