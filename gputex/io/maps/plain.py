"""The map of an image that has no place in the world: compressed, with GDAL's tags for names and nodata."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from gputex.core.arrays import Array

from .layout import SOFTWARE, Layout, MapWriter, printable_name

_GDAL_METADATA, _GDAL_NODATA = 42112, 42113


def _compressed(values: Array) -> bytes:
    return bytes(tifffile.TIFF.COMPRESSORS[tifffile.COMPRESSION.ADOBE_DEFLATE](values.tobytes(), level=1))


def _compressed_tile(layout: Layout, values: Array) -> bytes:
    tile = np.full((layout.side, layout.side, len(layout.bands)), layout.nodata, layout.dtype)
    tile[: values.shape[0], : values.shape[1]] = layout.stored(values)
    return _compressed(tile)


def _gdal_metadata(layout: Layout) -> bytes:
    root = ElementTree.Element("GDALMetadata")
    items = [
        ({"name": "DESCRIPTION", "sample": str(k), "role": "description"}, name)
        for k, name in enumerate(layout.bands)
    ]
    items += [({"name": f"CLASS_{k}", "sample": "0"}, name) for k, name in layout.numbered_classes]
    for attributes, name in items:
        ElementTree.SubElement(root, "Item", attributes).text = printable_name(name)
    return bytes(ElementTree.tostring(root))


class PlainWriter(MapWriter):
    def encoder(self) -> Callable[[Array], Any]:
        return partial(_compressed_tile, self.layout) if self.layout.is_tiled else self.layout.stored

    def write(self, path: Path, blocks: Iterator[Any]) -> None:
        layout = self.layout
        arrangement: dict[str, Any] = {"shape": layout.shape, "rowsperstrip": layout.strip_rows}
        if layout.is_tiled:
            shape = (*layout.shape, len(layout.bands))
            arrangement = {"shape": shape, "tile": (layout.side, layout.side), "planarconfig": "contig"}
        with path.open("wb") as file:
            tifffile.imwrite(
                file,
                blocks if layout.is_tiled else map(_compressed, layout.strips(blocks)),
                dtype=layout.dtype,
                byteorder="<",
                bigtiff=layout.needs_bigtiff,
                compression="zlib",
                photometric="minisblack",
                description=self.description,
                metadata=None,
                software=SOFTWARE,
                extratags=[
                    (_GDAL_METADATA, "s", 0, _gdal_metadata(layout), True),
                    (_GDAL_NODATA, "s", 0, str(layout.nodata), True),
                ],
                **arrangement,
            )
