"""The pages of a TIFF file, read with tifffile and interpreted by their tags."""

import math
import struct
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from gputex.core.arrays import Array
from gputex.core.depths import depth_of

from .map_file import GDAL_NODATA, GEO_TAGS
from .page import (
    MOST_PIXELS,
    ORIENTATION_TAG,
    Channel,
    Colours,
    ImageError,
    Page,
    band_index,
    needs_channel,
    to_grey,
)
from .tiff_samples import Window, has_windows, samples_of

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)


def pages(file: BinaryIO, channel: Channel, bookmark: int = 0) -> Iterator[Page]:
    with tifffile.TiffFile(file) as tiff:
        _check_complete(tiff)
        if tiff.is_imagej or tiff.is_ome:
            for series in tiff.series:
                yield from _hyperstack(series, channel)
            return
        for index in range(bookmark, len(tiff.pages)):
            tags: Any = tiff.pages.get(index)
            if not (tags.is_mask or (tags.is_reduced and index)):
                for plane in range(tags.imagedepth):
                    page = _page(tags, partial(samples_of, tags, plane), channel, _own_mask(tiff, index))
                    page.bookmark = 0 if plane else index
                    yield page


def _check_complete(tiff: Any) -> None:
    """tifffile only logs a broken chain of pages, and gives those before the break."""
    file, layout = tiff.filehandle, tiff.tiff
    if len(tiff.pages):
        file.seek(tiff.pages.next_page_offset)
        link = file.read(layout.offsetsize)
        if len(link) < layout.offsetsize or struct.unpack(layout.offsetformat, link)[0] < file.size:
            return
    raise ImageError("the file is truncated: its list of pages breaks off")


def _own_mask(tiff: Any, index: int) -> Any:
    """The page that marks this one's valid pixels, as GDAL writes it."""
    if index + 1 < len(tiff.pages):
        following = tiff.pages.get(index + 1)
        if following.is_mask and following.shaped[2:4] == tiff.pages.get(index).shaped[2:4]:
            return following
    return None


def _hyperstack(series: Any, channel: Channel) -> Iterator[Page]:
    """The pages of an ImageJ or OME stack, in which channels are stored as pages too."""
    tags = series.keyframe
    outer = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXS"]
    frames = np.arange(math.prod(size for _, size in outer)).reshape([size for _, size in outer])
    if "C" in (axes := [axis for axis, _ in outer]):
        bands = frames.shape[axes.index("C")]
        if channel is None:
            raise needs_channel(bands)
        frames, channel = frames.take([band_index(channel, "other", bands)], axes.index("C")), None
    whole = cache(lambda: series.asarray(out="memmap").reshape(-1, *tags.shaped[2:]))

    def decode(frame: int, window: Window | None) -> Array:
        if series.is_truncated:  # ImageJ lists only the first page of a stack above 4 GB
            return np.array(whole()[frame][window or ...])
        if series[frame] is None:
            raise ImageError(f"plane {frame} of the stack is missing")
        return samples_of(series[frame], 0, window)

    for frame in frames.ravel().tolist():
        yield _page(tags, partial(decode, frame), channel)


def _palette(tags: Any) -> Array:
    """The colour table as (entries, 3), in 8 bits if that is what its 16 hold."""
    table = tags.colormap.T
    for step in (257, 256, 1):
        if not (table % step).any() and table.max() // step < 256:
            return (table // step).astype(np.uint8)
    return table


def _colours(tags: Any, bands: int) -> Colours:
    kind = tags.photometric
    if kind in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE) and bands == 1:
        return "grey"
    if kind == PHOTOMETRIC.YCBCR and tags.compression not in _JPEG:
        raise ImageError("YCbCr samples are read only with JPEG compression; save the file as RGB")
    if kind == PHOTOMETRIC.PALETTE or (kind in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and bands == 3):
        return "rgb"  # the JPEG decoder turns YCbCr into RGB
    return "cmyk" if kind == PHOTOMETRIC.SEPARATED and bands == 4 and tags.dtype.kind == "u" else "other"


def _page(tags: Any, decode: Callable[[Window | None], Array], channel: Channel, mask: Any = None) -> Page:
    if tags.dtype is None or tags.dtype.kind not in "biuf":
        raise ImageError(f"its samples are not real numbers of a usual size ({tags.bitspersample} bits each)")
    if tags.size > 4 * MOST_PIXELS and tags.imagelength * tags.imagewidth <= MOST_PIXELS:
        raise ImageError(f"its {tags.size:,} samples are more than the limit of {4 * MOST_PIXELS:,}")
    palette = _palette(tags) if tags.photometric == PHOTOMETRIC.PALETTE else None
    dtype = (
        palette.dtype if palette is not None else np.dtype(np.uint8) if tags.dtype.kind == "b" else tags.dtype
    )

    def grey(window: Window | None = None) -> Array:
        hidden = None if mask is None else samples_of(mask, 0, window)[..., 0] == 0
        return _interpret(tags, decode(window), palette, channel, hidden)

    page = Page(
        (tags.imagelength, tags.imagewidth), depth_of(dtype), grey, int(tags.tags.valueof(ORIENTATION_TAG, 1))
    )
    if page.orientation == 1:
        page.geo = {code: tags.tags.valueof(code) for code in GEO_TAGS if code in tags.tags}
    if has_windows(tags):
        page.decode_window = lambda rows, columns: grey((rows, columns))
        page.colour_palette = palette is not None and bool((palette != palette[:, :1]).any())
    return page


def _interpret(
    tags: Any, samples: Array, palette: Array | None, channel: Channel, hidden: Array | None
) -> Array:
    hiding = [] if hidden is None else [hidden]
    first_extra = samples.shape[2] - len(tags.extrasamples)
    alphas = [first_extra + k for k, kind in enumerate(tags.extrasamples) if kind != EXTRASAMPLE.UNSPECIFIED]
    if tags.photometric == PHOTOMETRIC.RGB and samples.shape[2] == 4 and not tags.extrasamples:
        alphas = [3]
    if alphas:
        alpha, samples = samples[..., alphas[0]], np.delete(samples, alphas, axis=2)
        hiding.append(alpha == 0)
    colours = _colours(tags, samples.shape[2])
    if GDAL_NODATA in tags.tags:
        used = (
            samples
            if channel is None or palette is not None
            else to_grey(samples, colours, channel)[..., None]
        )
        nodata = float(tags.tags.valueof(GDAL_NODATA).replace(",", "."))
        with np.errstate(over="ignore"):
            hiding.append((np.isnan(used) if math.isnan(nodata) else used == nodata).all(axis=2))

    if palette is not None:
        samples = palette[samples[..., 0].astype(np.intp)]
    else:
        bits = np.max(tags.bitspersample).item()
        if tags.photometric == PHOTOMETRIC.MINISWHITE:
            kind = samples.dtype.kind
            samples = -samples if kind == "f" else (1 << bits) - 1 - samples if kind == "u" else ~samples
        if bits < 8 and isinstance(tags.bitspersample, int):
            samples = np.linspace(0, 255, 1 << bits).round().astype(np.uint8)[samples.view(np.uint8)]
    grey = to_grey(samples, colours, channel, np.logical_or.reduce(hiding) if hiding else None)
    if EXTRASAMPLE.ASSOCALPHA in tags.extrasamples:  # the colours are stored multiplied by the alpha
        opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
        if ((alpha > 0) & (alpha < opaque)).any():
            return grey / np.where(alpha > 0, alpha / opaque, 1)
    return grey
