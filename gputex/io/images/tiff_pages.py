"""One page of a TIFF file: what its tags say of its samples, and reading those whole or in part."""

import math
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div, lengths_of

from .source import MOST_PIXELS, ColourModel, Colours, ImageError

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_LARGEST_SEGMENT = 1 << 24
_GEO_TAGS = (33550, 33922, 34264, 34735, 42113, 50844)
"""The tags of the pixel scale, tie points, transformation, GeoTIFF's keys, GDAL's nodata value, and RPCs."""


def _palette(tags: Any) -> Array:
    """Return the colour table as (entries, 3), in 8 bits if that is all that its 16 hold."""
    table = tags.colormap.T
    for step in (257, 256, 1):
        if not (table % step).any() and table.max() // step < 256:
            return (table // step).astype(np.uint8)
    return table


def _colour_model(tags: Any, visible: int) -> ColourModel:
    kind = tags.photometric
    if kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE) and visible == 1:
        return "grey"
    if kind == PHOTOMETRIC.YCBCR and tags.compression not in _JPEG:
        raise ImageError("YCbCr samples are read only with JPEG compression; save the file as RGB")
    if kind == PHOTOMETRIC.PALETTE or (kind in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and visible == 3):
        return "rgb"  # the JPEG decoder turns YCbCr into RGB
    return "cmyk" if kind == PHOTOMETRIC.SEPARATED and visible == 4 and tags.dtype.kind == "u" else "other"


def has_geo_tags(tags: Any) -> bool:
    return any(code in tags.parent.pages.first.tags for code in _GEO_TAGS)


def colours_of(tags: Any, layers: int) -> Colours:
    samples = tags.samplesperpixel
    extra = tags.extrasamples
    alphas = tuple(k for k, kind in enumerate(extra, samples - len(extra)) if kind != EXTRASAMPLE.UNSPECIFIED)
    if tags.photometric == PHOTOMETRIC.RGB and samples == 4 and not extra:
        alphas = (3,)
    colours = Colours(
        _colour_model(tags, samples - len(alphas)),
        samples,
        alphas,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in extra,
        palette=_palette(tags) if tags.photometric == PHOTOMETRIC.PALETTE else None,
        min_is_white=tags.photometric == PHOTOMETRIC.MINISWHITE,
        bits=tags.bitspersample if isinstance(tags.bitspersample, int) else None,
        may_be_pages=tags.photometric == PHOTOMETRIC.RGB and tags.planarconfig == 2 and tags.parent.is_shaped,
        layers=layers,
    )
    # These store how a band is shown, in place of its colours.
    if tags.parent.is_imagej or tags.parent.is_ome or (colours.palette is not None and has_geo_tags(tags)):
        model = "grey" if tags.photometric == PHOTOMETRIC.PALETTE else colours.model
        return replace(colours, model=model, palette=None, min_is_white=False)
    return colours


def check_samples(tags: Any) -> None:
    if tags.photometric == PHOTOMETRIC.CFA:
        raise ImageError(
            "it is a Bayer mosaic, whose neighbouring pixels measure different colours; "
            "demosaic it, as the camera's software or dcraw does, and save it as RGB"
        )
    if tags.dtype is None or tags.dtype.kind not in "biuf":
        raise ImageError(f"its samples are not real numbers of a usual size ({tags.bitspersample} bits each)")
    if tags.size > 4 * MOST_PIXELS and tags.imagelength * tags.imagewidth <= MOST_PIXELS:
        raise ImageError(f"its {tags.size:,} samples are more than the limit of {4 * MOST_PIXELS:,}")


def is_level_of(tags: Any, larger: Any) -> bool:
    """Return whether a page is a level of a pyramid that its writer did not mark: tiled, and at most half the size."""
    factor = round(larger.imagewidth / tags.imagewidth)
    sizes = [(larger.imagelength, tags.imagelength), (larger.imagewidth, tags.imagewidth)]
    in_proportion = factor >= 2 and all(abs(large / factor - small) <= 1 for large, small in sizes)
    return bool(in_proportion and larger.is_tiled and tags.is_tiled and tags.dtype == larger.dtype)


def has_windows(tags: Any) -> bool:
    """Return whether a box can be read alone, which it cannot from a page that is compressed in (nearly) one piece."""
    return bool(tags.imagedepth == 1 and (tags.is_final or math.prod(_segment(tags)) <= _LARGEST_SEGMENT))


def _segment(tags: Any) -> tuple[int, int]:
    if tags.is_tiled:
        return tags.tilelength, tags.tilewidth
    return tags.rowsperstrip or tags.imagelength, tags.imagewidth


def samples_of(page: Any, plane: int, window: Box | None) -> np.ndarray:
    """Return the (H, W, samples) values of one plane of a page, whole or within a window."""
    tags = page.keyframe
    file = page.parent.filehandle
    if (np.add(page.dataoffsets, page.databytecounts, dtype=np.int64) > file.size).any():
        raise ImageError("the file is truncated: its pixels end early")
    if window is None:
        samples = page.asarray(maxworkers=1).reshape(tags.shaped)[:, plane]
    elif tags.is_final:  # stored as it is, in one piece
        dtype = tags.dtype.newbyteorder(page.parent.byteorder)
        stored = file.memmap_array(dtype, tags.shaped, page.dataoffsets[0])
        samples = np.array(stored[:, 0, window[0], window[1]])
    else:
        samples = _from_segments(page, *window)
    return interleaved(samples)


def interleaved(samples: np.ndarray) -> np.ndarray:
    """Return (H, W, samples) from tifffile's (separate samples, H, W, contiguous samples)."""
    return np.moveaxis(samples, 0, 2).reshape(*samples.shape[1:3], -1)


def _from_segments(page: Any, rows: slice, columns: slice) -> np.ndarray:
    tags = page.keyframe
    file = page.parent.filehandle
    separate, _, height, width, together = tags.shaped
    tall, wide = _segment(tags)
    down, across = ceil_div(height, tall), ceil_div(width, wide)
    out = np.full((separate, *lengths_of((rows, columns)), together), tags.nodata, tags.dtype)
    segment_rows = range(rows.start // tall, ceil_div(rows.stop, tall))
    segment_columns = range(columns.start // wide, ceil_div(columns.stop, wide))
    for sample, i, j in product(range(separate), segment_rows, segment_columns):
        index = (sample * down + i) * across + j
        if page.databytecounts[index]:  # a sparse file leaves out its empty segments
            file.seek(page.dataoffsets[index])
            data = file.read(page.databytecounts[index])
            segment = tags.decode(data, index, jpegtables=page.jpegtables, jpegheader=tags.jpegheader)[0][0]
            top, left = i * tall - rows.start, j * wide - columns.start
            target = out[sample, max(top, 0) : top + tall, max(left, 0) : left + wide]
            target[:] = segment[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
    return out
