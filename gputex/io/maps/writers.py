"""Choosing how a map is written, and knowing one again."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tifffile

from gputex.core.messages import warn
from gputex.io.images.georeference import Georeference

from . import volumes
from .imagej import ImageJWriter
from .layout import SOFTWARE, Layout, MapWriter
from .plain import PlainWriter

LAYOUTS = ("tiled", "imagej")


def writer_for(
    layout: Layout, settings: Mapping[str, Any], style: str, image: Georeference | None
) -> MapWriter:
    if style == "imagej" and len(layout.bands) > 1:
        if image is not None:
            warn("An ImageJ stack cannot hold the image's place in the world, so this map has none.")
        return ImageJWriter(layout, settings)
    if image is None:
        return PlainWriter(layout, settings)
    from .geo import GeoWriter

    return GeoWriter(layout, settings, image)


def is_own_output(folder: Path, name: str) -> bool:
    """Whether a file is a map, or the picture of one."""
    if name.lower().endswith(volumes.SUFFIXES):
        return volumes.is_volume_map(folder / name)
    if not name.lower().endswith((".tif", ".tiff", ".overlay.png")):
        return False
    with suppress(OSError, ValueError, IndexError), (folder / name).open("rb") as file:
        start = file.read(1 << 14)
        if name.lower().endswith(".png"):
            return b"Software\0Matplotlib" in start
        # Few files pass this test, so few are parsed. A map's description may push the tag's value further on.
        if b'{"bands": [' in start or SOFTWARE.encode() in start:
            file.seek(0)
            with tifffile.TiffFile(file) as tiff:
                return tiff.pages.first.software == SOFTWARE
    return False
