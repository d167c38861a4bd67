"""TIFF files. tifffile reads their structure, and their pixels unless they are georeferenced."""

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from gputex.core.arrays import EIGHT_BITS, depth_of
from gputex.core.batch import Box

from .instruments import described, stated_in_tags
from .lattice import known_spacing
from .source import ORIENTATION_TAG, Decoder, ImageError, ImageSource, Level, Stored, from_interleaved
from .stacking import calibrated, stack_of
from .tiff_labels import GDAL_METADATA, own_description, sample_labels
from .tiff_layout import PictureLayout, Plane, has_series, layouts
from .tiff_pages import check_samples, colours_of, has_geo_tags, has_windows

if TYPE_CHECKING:
    from .geo import Raster


_ONE_FILE = {"is_mmstack": False, "is_ndtiff": False}
"""Keywords that keep tifffile from taking a file for all the others of its acquisition."""


def sources(
    path: Path, file: BinaryIO, bookmark: int = 0, has_side_cars: bool = False, as_volumes: bool = False
) -> Iterator[ImageSource]:
    with ExitStack() as stack:
        tiff: Any = stack.enter_context(tifffile.TiffFile(file, **_ONE_FILE))  # type: ignore[arg-type]
        _check_complete(tiff)
        own_xml = own_description(path, tiff.ome_metadata) if tiff.is_ome else None
        if own_xml:
            file.seek(0)
            tiff = stack.enter_context(tifffile.TiffFile(file, omexml=own_xml, **_ONE_FILE))  # type: ignore[arg-type]
        for_gdal = has_side_cars or _is_georeferenced(tiff)
        pictures = layouts(tiff, bookmark, own_xml is not None, as_volumes)
        is_scaled = has_side_cars or bool(re.search('role="(scale|offset)"', _gdal_metadata(tiff)))
        line = _imagej_calibration(tiff.imagej_metadata or {})

        def source_of(layout: PictureLayout) -> ImageSource:
            # A map's overviews are for display, and may be outdated.
            has_no_levels = as_volumes or for_gdal or is_scaled or line != (1, 0)
            source = _source(
                path,
                layout._replace(levels=()) if has_no_levels else layout,
                for_gdal or is_scaled,
                is_scaled,
            )
            return calibrated(source, [line] * source.samples)

        if not as_volumes:
            yield from map(source_of, pictures)
            return
        stacks = defaultdict(list)
        for layout in pictures:
            stacks[layout.stack].append(layout)
        for number, slices in enumerate(stacks.values()):
            pages = list(map(source_of, slices))
            spacing = known_spacing(slices[0].spacing()) or stated_in_tags(tiff, pages[0].shape).spacing
            yield stack_of(pages, spacing, number)


def lone_page(file: BinaryIO) -> tuple[ImageSource, Any] | None:
    """Return the picture of a file with one directory, and its tags; None if its description says more than they do.

    ImageJ's may give a spacing, but neither further planes nor a calibration.
    """
    tiff: Any = tifffile.TiffFile(file, **_ONE_FILE)  # type: ignore[arg-type]
    imagej = tiff.imagej_metadata or {}
    if "cf" in imagej or imagej.get("images", 1) != 1 or (has_series(tiff) and not imagej):
        return None
    layout, *others = layouts(tiff, 0, False, False)
    if others or len(layout.planes) > 1:
        return None
    return _source(Path(), layout, False, False), layout.tags


def _imagej_calibration(imagej: Mapping[str, Any]) -> tuple[float, float]:
    """Return the slope and intercept that undo how ImageJ stores signed and rescaled values as unsigned ones."""
    if "cf" not in imagej:
        return 1.0, 0.0
    if imagej["cf"] != 0:
        raise ImageError("its ImageJ calibration is no straight line; convert it to 32 bits in ImageJ")
    return float(imagej["c1"]), float(imagej["c0"])


def _gdal_metadata(tiff: Any) -> str:
    return str(tiff.pages.first.tags.valueof(GDAL_METADATA))


def is_from_imagej(path: Path) -> bool:
    """Return whether ImageJ itself wrote a file. tifffile writes its format too, but always as version 1.11a."""
    with suppress(tifffile.TiffFileError), tifffile.TiffFile(path) as tiff:
        return str((tiff.imagej_metadata or {}).get("ImageJ", "1.11a")) != "1.11a"
    return False


def _check_complete(tiff: Any) -> None:
    """Refuse a broken chain of pages. tifffile only logs it, and gives the pages before the break."""
    file = tiff.filehandle
    layout = tiff.tiff
    if len(tiff.pages):
        file.seek(tiff.pages.next_page_offset)
        link = file.read(layout.offsetsize)
        if len(link) < layout.offsetsize or struct.unpack(layout.offsetformat, link)[0] < file.size:
            return
    raise ImageError("the file is truncated: its list of pages breaks off")


def _is_georeferenced(tiff: Any) -> bool:
    """Return whether a file has a place in the world, or any of GDAL's ways to mark pixels without data."""
    first = tiff.pages.first
    return bool(
        has_geo_tags(first)
        or first.compression == COMPRESSION.LERC
        or "NODATA_VALUES" in _gdal_metadata(tiff)
        or (len(tiff.pages) > 1 and tiff.pages.get(1).is_mask)
    )


def _raster(path: Path, tags: Any, directory: int) -> "Raster":
    from .geo import Raster

    is_first = directory == tags.parent.pages.first.offset
    as_stored = "GTIFF_RAW:" if tags.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB) else ""
    return Raster.at(path, "GTiff", as_stored + ("" if is_first else f"GTIFF_DIR:off:{directory}:"))


def _with_tifffile(plane: Plane) -> Decoder:
    return lambda box, channels: Stored(from_interleaved(plane.read(box), channels))


def _layered(decoders: Sequence[Decoder], samples: int) -> Decoder:
    """Return one decoder for the channels of several pages."""

    def decode(box: Box | None, channels: Sequence[int]) -> Stored:
        by_layer = groupby(channels, lambda channel: channel // samples)
        parts = [decoders[layer](box, [k % samples for k in of_layer]) for layer, of_layer in by_layer]
        if len(parts) == 1:
            return parts[0]
        masks = [
            np.broadcast_to(True if part.valid is None else part.valid, part.samples.shape) for part in parts
        ]
        valid = None if all(part.valid is None for part in parts) else np.concatenate(masks)
        return Stored(np.concatenate([part.samples for part in parts]), valid)

    return decode


def _level(layout: Callable[[], PictureLayout]) -> Level:
    tags, planes, *_ = layout()
    decode = _layered(list(map(_with_tifffile, planes)), tags.samplesperpixel)
    return Level((tags.imagelength, tags.imagewidth), decode, has_windows(tags))


def _source(path: Path, layout: PictureLayout, for_gdal: bool, is_scaled: bool) -> ImageSource:
    tags, planes, bookmark, labels, _, spacing, levels, hyperstack = layout
    check_samples(tags)
    colours = colours_of(tags, len(planes))
    orientation = int(tags.tags.valueof(ORIENTATION_TAG, 1))
    rasters = [
        _raster(path, tags, plane.directory) if for_gdal and plane.directory is not None else None
        for plane in planes
    ]
    decoders = [
        raster.decoder(colours.alphas) if raster else _with_tifffile(plane)
        for plane, raster in zip(planes, rasters, strict=True)
    ]
    if len(planes) <= 1:
        labels = partial(sample_labels, tags, rasters[0].labels if rasters[0] else labels)
    shown = tags if colours.palette is None else colours.palette
    source = ImageSource(
        (path,),
        (tags.imagelength, tags.imagewidth),
        EIGHT_BITS if shown.dtype.kind == "b" else depth_of(shown.dtype),
        colours,
        _layered(decoders, colours.samples),
        orientation,
        windowed=has_windows(tags),
        labels=labels,
        bookmark=bookmark,
        hyperstack=hyperstack,
        stored_spacing=lambda: spacing()[1:],
        levels=[partial(_level, level) for level in levels],
    )
    source = described(source, cache(partial(stated_in_tags, tags.parent, source.stored_shape)))
    placed = rasters[0].placing(source, is_scaled) if rasters[0] else source
    return placed if orientation == 1 else replace(placed, georeference=source.georeference)
