"""The map of an image that has no place in the world: compressed, with GDAL's tags for names and nodata."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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


@dataclass(frozen=True)
class PlainWriter(MapWriter):
    spacing: tuple[float, ...] | None = None
    """Of its pixels in mm, if it is to keep that."""

    def encoder(self) -> Callable[[Array], Any]:
        return partial(_compressed_tile, self.layout) if self.layout.is_tiled else self.layout.stored

    def write(self, path: Path, blocks: Iterator[Any]) -> None:
        layout = self.layout
        arrangement: dict[str, Any] = {"shape": layout.shape, "rowsperstrip": layout.strip_rows}
        if layout.is_tiled:
            shape = (*layout.shape, len(layout.bands))
            arrangement = {"shape": shape, "tile": (layout.side, layout.side), "planarconfig": "contig"}
        arrangement["photometric"] = "palette" if layout.labels else "minisblack"
        if layout.labels:
            arrangement["colormap"] = layout.colour_table.T * np.uint16(257)
        tags = [(_GDAL_METADATA, _gdal_metadata(layout)), (_GDAL_NODATA, str(layout.nodata).encode())]
        if self.spacing:
            unit, size = ("micron", 1e-3) if max(self.spacing) < 0.1 else ("mm", 1)
            arrangement |= {
                "resolution": [size / length for length in self.spacing[::-1]],
                "resolutionunit": "none",
            }
        with (
            path.open("wb") as file,
            tifffile.TiffWriter(file, bigtiff=layout.needs_bigtiff, byteorder="<") as tiff,
        ):
            tiff.write(
                blocks if layout.is_tiled else map(_compressed, layout.strips(blocks)),
                dtype=layout.dtype,
                compression="zlib",
                description=self.description,
                metadata={} if self.spacing else None,
                software=SOFTWARE,
                extratags=[(code, "s", 0, text, True) for code, text in tags],
                **arrangement,
            )
            if self.spacing:  # the metadata made a second description, which is where ImageJ finds its unit
                tiff.overwrite_description(f"ImageJ=1.11a\nimages=1\nunit={unit}\n")
