"""Choosing how a map is written."""

from collections.abc import Mapping
from typing import Any

from gputex.core.messages import warn
from gputex.io.images.georeference import Georeference

from .imagej import ImageJWriter
from .layout import Layout, MapWriter
from .plain import PlainWriter

LAYOUTS = ("tiled", "imagej")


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
        return ImageJWriter(layout, settings)
    if image is None:
        return PlainWriter(layout, settings, spacing)
    from .geo import GeoWriter

    return GeoWriter(layout, settings, image)
