"""Writing the map of a flat image as a TIFF file: in compressed tiles, or as a stack for ImageJ."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from gputex.core.messages import warn
from gputex.io.images.source import Georeference

from .layout import SOFTWARE, Layout, MapWriter, printable_name

LAYOUTS = ("tiled", "imagej")
_GDAL_METADATA = 42112
_GDAL_NODATA = 42113


def _compressed(values: np.ndarray) -> bytes:
    return bytes(tifffile.TIFF.COMPRESSORS[tifffile.COMPRESSION.ADOBE_DEFLATE](values.tobytes(), level=1))


def _compressed_tile(layout: Layout, values: np.ndarray) -> bytes:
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


@contextmanager
def _created(path: Path, needs_bigtiff: bool) -> Iterator[tifffile.TiffWriter]:
    with path.open("wb") as file, tifffile.TiffWriter(file, bigtiff=needs_bigtiff, byteorder="<") as tiff:
        yield tiff


@dataclass(frozen=True)
class _PlainWriter(MapWriter):
    spacing: tuple[float, ...] | None = None
    """The mm between the map's pixels, if the file is to state them."""

    def encoder(self) -> Callable[[np.ndarray], Any]:
        return partial(_compressed_tile, self.layout) if self.layout.is_tiled else self.layout.stored

    def write(self, path: Path, blocks: Iterator[Any]) -> None:
        with _created(path, self.layout.needs_bigtiff) as tiff:
            self._write_page(tiff, blocks, 1)

    def _write_page(self, tiff: tifffile.TiffWriter, blocks: Iterator[Any], pages: int) -> None:
        """Add the map to an open file. The first page says how many ``pages`` there are, and the others get 0."""
        layout = self.layout
        arrangement: dict[str, Any] = {"shape": layout.shape, "rowsperstrip": layout.strip_rows}
        if layout.is_tiled:
            shape = (*layout.shape, len(layout.bands))
            arrangement = {"shape": shape, "tile": (layout.side, layout.side), "planarconfig": "contig"}
        arrangement["photometric"] = "palette" if layout.classes else "minisblack"
        if layout.classes:
            arrangement["colormap"] = layout.colour_table.T * np.uint16(257)
        tags = [(_GDAL_METADATA, _gdal_metadata(layout)), (_GDAL_NODATA, str(layout.nodata).encode())]
        if self.spacing:
            unit, size = ("micron", 1e-3) if max(self.spacing) < 0.1 else ("mm", 1)
            arrangement["resolution"] = [size / length for length in self.spacing[::-1]]
            arrangement["resolutionunit"] = "none"
        is_calibrated = bool(self.spacing and pages)
        tiff.write(
            blocks if layout.is_tiled else map(_compressed, layout.strips(blocks)),
            dtype=layout.dtype,
            compression="zlib",
            description=self.description,
            metadata={} if is_calibrated else None,
            software=SOFTWARE,
            extratags=[(code, "s", 0, text, True) for code, text in tags],
            **arrangement,
        )
        if is_calibrated:  # the metadata made a second description, which is where ImageJ finds its unit
            slices = f"slices={pages}\n" * (pages > 1)
            tiff.overwrite_description(f"ImageJ=1.11a\nimages={pages}\n{slices}unit={unit}\n")


@dataclass(frozen=True, kw_only=True)
class StackWriter(_PlainWriter):
    """A writer whose maps become the pages of one file for each path. Closing ``closing`` completes the files."""

    pages: int
    closing: ExitStack
    files: dict[Path, tifffile.TiffWriter] = field(default_factory=dict)

    def write(self, path: Path, blocks: Iterator[Any]) -> None:
        is_first = path not in self.files
        if is_first:
            needs_bigtiff = self.layout._replace(shape=(self.pages, *self.layout.shape)).needs_bigtiff
            self.files[path] = self.closing.enter_context(_created(path, needs_bigtiff))
        self._write_page(self.files[path], blocks, self.pages * is_first)


class _ImageJWriter(MapWriter):
    def write(self, path: Path, blocks: Iterator[np.ndarray]) -> None:
        layout = self.layout
        height, width = self.layout.shape
        about = {"axes": "CYX", "mode": "grayscale", "Labels": list(layout.bands), "Info": self.description}
        with path.open("wb") as file:
            # This writes all but the pixels. Above 4 GB, ImageJ wants just the first directory.
            start, _ = tifffile.imwrite(  # type: ignore[misc]
                file,
                shape=(len(layout.bands), height, width),
                dtype=layout.dtype,
                byteorder="<",
                imagej=True,
                truncate=layout.needs_bigtiff,
                metadata=about,
                software=SOFTWARE,
                returnoffset=True,
            )
            for (rows, columns), values in zip(layout.blocks(), blocks, strict=True):
                for band, plane in enumerate(np.ascontiguousarray(values.transpose(2, 0, 1))):
                    for row, line in enumerate(plane, rows.start):
                        pixel = (band * height + row) * width + columns.start
                        file.seek(start + pixel * layout.dtype.itemsize)
                        file.write(line)


def writer_for(
    layout: Layout,
    settings: Mapping[str, Any],
    style: str,
    image: Georeference | None,
    spacing: tuple[float, ...] | None,
) -> MapWriter:
    if style == "imagej" and len(layout.bands) > 1:
        if image is not None:
            warn("An ImageJ stack cannot hold the image's place in the world, so this map has none.")
        return _ImageJWriter(layout, settings)
    if image is None:
        return _PlainWriter(layout, settings, spacing)
    from .geo import GeoWriter

    return GeoWriter(layout, settings, image)
