"""What the tags of one TIFF directory say of its samples."""

from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from gputex.core.arrays import Array

from .colours import ColourModel, Colours
from .source import MOST_PIXELS, ImageError

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)


def _palette(tags: Any) -> Array:
    """The colour table as (entries, 3), in 8 bits if that is what its 16 hold."""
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


_GEO_TAGS = (33550, 33922, 34264, 34735, 42113, 50844)
"""Pixel scale, tie points, transformation, GeoTIFF's keys, GDAL's nodata value, and RPCs."""


def has_geo_tags(tags: Any) -> bool:
    return any(code in tags.parent.pages.first.tags for code in _GEO_TAGS)


def colours_of(tags: Any, layers: int) -> Colours:
    samples, extra = tags.samplesperpixel, tags.extrasamples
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
    if tags.dtype is None or tags.dtype.kind not in "biuf":
        raise ImageError(f"its samples are not real numbers of a usual size ({tags.bitspersample} bits each)")
    if tags.size > 4 * MOST_PIXELS and tags.imagelength * tags.imagewidth <= MOST_PIXELS:
        raise ImageError(f"its {tags.size:,} samples are more than the limit of {4 * MOST_PIXELS:,}")


def is_level_of(tags: Any, larger: Any) -> bool:
    """Whether a page is a level of a pyramid that its writer did not mark: tiled, and half the size or less."""
    factor = round(larger.imagewidth / tags.imagewidth)
    sizes = [(larger.imagelength, tags.imagelength), (larger.imagewidth, tags.imagewidth)]
    in_proportion = factor >= 2 and all(abs(large / factor - small) <= 1 for large, small in sizes)
    return bool(in_proportion and larger.is_tiled and tags.is_tiled and tags.dtype == larger.dtype)
