"""The map of a georeferenced raster, written by rasterio."""

import errno
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine
from rasterio.windows import Window

from gputex.core.blocks import boxes_of
from gputex.io.images.geo import quietly_opened
from gputex.io.images.source import Georeference

from .layout import SOFTWARE, MapWriter, printable_name

_CACHE_BYTES = 64 << 20


def _placement(image: Georeference, tile: int, stride: int) -> dict[str, Any]:
    """Return rasterio's keywords that place a map whose pixels are a stride apart, each centred on its tile."""
    corner = (tile - stride) / 2  # of the map, in the image's pixels
    keywords: dict[str, Any] = {"crs": image.crs}
    if image.transform is not None:
        a, b, c, d, e, f = image.transform[:6]
        keywords["transform"] = Affine(
            a * stride, b * stride, c + (a + b) * corner, d * stride, e * stride, f + (d + e) * corner
        )
    if image.control_points:
        keywords["crs"] = image.crs or rasterio.CRS()
        keywords["gcps"] = [
            GroundControlPoint(
                (p.row - corner) / stride, (p.col - corner) / stride, p.x, p.y, p.z, p.id, p.info
            )
            for p in image.control_points
        ]
    if image.rpcs is not None:  # these count from the centre of the first pixel
        terms = image.rpcs.to_dict()
        for axis in ("line", "samp"):
            terms[f"{axis}_off"] = (terms[f"{axis}_off"] - (tile - 1) / 2) / stride
            terms[f"{axis}_scale"] /= stride
        keywords["rpcs"] = RPC(**terms)
    return keywords


def _check_complete(path: Path) -> None:
    """Raise an OSError if a map is cut short. GDAL writes its last blocks on closing, and only logs a full disk."""
    with suppress(tifffile.TiffFileError, IndexError), tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        segments = zip(page.dataoffsets, page.databytecounts, strict=True)
        if all(0 < count <= tiff.filehandle.size - at for at, count in segments):
            return
    raise OSError(errno.EIO, "the map could not be written whole; is the disk full?")


@dataclass(frozen=True)
class GeoWriter(MapWriter):
    image: Georeference

    def write(self, path: Path, blocks: Iterator[np.ndarray]) -> None:
        layout = self.layout
        with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), self._created(path) as dataset:
            dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION=self.description, TIFFTAG_SOFTWARE=SOFTWARE)
            if self.image.is_point:
                dataset.update_tags(AREA_OR_POINT="Point")
            dataset.descriptions = tuple(map(printable_name, layout.bands))
            classes = {f"CLASS_{k}": printable_name(name) for k, name in layout.numbered_classes}
            dataset.update_tags(1, **classes)
            if layout.classes:
                dataset.write_colormap(1, dict(enumerate(map(tuple, layout.colour_table.tolist()))))
            strip = (layout.strip_rows, layout.shape[1])
            boxes = layout.blocks() if layout.is_tiled else boxes_of(layout.shape, strip)
            for box, values in zip(boxes, blocks if layout.is_tiled else layout.strips(blocks), strict=True):
                dataset.write(values.transpose(2, 0, 1), window=Window.from_slices(*box))
        _check_complete(path)

    def _created(self, path: Path) -> Any:
        layout = self.layout
        return quietly_opened(
            str(path),
            "w",
            driver="GTiff",
            height=layout.shape[0],
            width=layout.shape[1],
            count=len(layout.bands),
            dtype=layout.dtype.name,
            nodata=layout.nodata,
            compress="deflate",
            zlevel=1,
            photometric="palette" if layout.classes else "minisblack",
            bigtiff="yes" if layout.needs_bigtiff else "no",
            blockysize=layout.side if layout.is_tiled else layout.strip_rows,
            **({"tiled": True, "blockxsize": layout.side} if layout.is_tiled else {}),
            **_placement(self.image, *self.tile_and_stride),
        )
