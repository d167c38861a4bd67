"""The pages of a TIFF file, read with tifffile and interpreted by their tags."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.depths import EIGHT_BITS, depth_of
from gputex.io.map_file import GDAL_NODATA, GEO_TAGS

from .colours import ColourModel, Colours
from .source import MOST_PIXELS, ORIENTATION_TAG, ImageError, ImageSource, Stored, from_interleaved
from .tiff_samples import has_windows, samples_of

_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)


def sources(path: Path, file: BinaryIO, bookmark: int = 0) -> Iterator[ImageSource]:
    with tifffile.TiffFile(file) as tiff:
        _check_complete(tiff)
        if tiff.is_imagej or tiff.is_ome:
            for series in tiff.series:
                yield from _hyperstack(path, series)
            return
        for index in range(bookmark, len(tiff.pages)):
            tags: Any = tiff.pages.get(index)
            if not (tags.is_mask or (tags.is_reduced and index)):
                for plane in range(tags.imagedepth):
                    source = _source(path, tags, [partial(samples_of, tags, plane)], _own_mask(tiff, index))
                    yield replace(source, bookmark=0 if plane else index)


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


def _hyperstack(path: Path, series: Any) -> Iterator[ImageSource]:
    """The pictures of an ImageJ or OME stack, in which channels are stored as pages too."""
    tags = series.keyframe
    outer = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXS"}
    frames = np.arange(math.prod(outer.values())).reshape(list(outer.values()))
    frames = np.moveaxis(frames, list(outer).index("C"), -1) if "C" in outer else frames[..., None]
    mapped = cache(lambda: series.asarray(out="memmap").reshape(-1, *tags.shaped[2:]))

    def decode(frame: int, box: Box | None) -> Array:
        if series.is_truncated:  # ImageJ lists only the first page of a stack above 4 GB
            return np.array(mapped()[frame][box or ...])
        if series[frame] is None:
            raise ImageError(f"plane {frame} of the stack is missing")
        return samples_of(series[frame], 0, box)

    for layers in frames.reshape(-1, frames.shape[-1]).tolist():
        yield _source(path, tags, [partial(decode, frame) for frame in layers])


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


def _colours(tags: Any, layers: int) -> Colours:
    samples, extra = tags.samplesperpixel, tags.extrasamples
    alphas = tuple(k for k, kind in enumerate(extra, samples - len(extra)) if kind != EXTRASAMPLE.UNSPECIFIED)
    if tags.photometric == PHOTOMETRIC.RGB and samples == 4 and not extra:
        alphas = (3,)
    return Colours(
        _colour_model(tags, samples - len(alphas)),
        samples,
        alphas,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in extra,
        palette=_palette(tags) if tags.photometric == PHOTOMETRIC.PALETTE else None,
        min_is_white=tags.photometric == PHOTOMETRIC.MINISWHITE,
        bits=tags.bitspersample if isinstance(tags.bitspersample, int) else None,
        layers=layers,
    )


def _has_data(tags: Any, planes: Array) -> Array:
    nodata = float(tags.tags.valueof(GDAL_NODATA).replace(",", "."))
    with np.errstate(over="ignore"):
        return ~(np.isnan(planes) if math.isnan(nodata) else planes == nodata).all(axis=0)


def _source(
    path: Path, tags: Any, layers: Sequence[Callable[[Box | None], Array]], mask: Any = None
) -> ImageSource:
    """Each of ``layers`` gives the (H, W, samples) of one page."""
    if tags.dtype is None or tags.dtype.kind not in "biuf":
        raise ImageError(f"its samples are not real numbers of a usual size ({tags.bitspersample} bits each)")
    if tags.size > 4 * MOST_PIXELS and tags.imagelength * tags.imagewidth <= MOST_PIXELS:
        raise ImageError(f"its {tags.size:,} samples are more than the limit of {4 * MOST_PIXELS:,}")
    colours, orientation = _colours(tags, len(layers)), int(tags.tags.valueof(ORIENTATION_TAG, 1))

    def decode(box: Box | None, channels: Sequence[int]) -> Stored:
        parts = [
            from_interleaved(layers[layer](box), [channel % colours.samples for channel in own])
            for layer, own in groupby(channels, lambda channel: channel // colours.samples)
        ]
        planes = parts[0] if len(parts) == 1 else np.concatenate(parts)
        valid = [] if mask is None else [samples_of(mask, 0, box)[..., 0] != 0]
        if GDAL_NODATA in tags.tags:
            valid.append(
                _has_data(tags, planes[[k % colours.samples not in colours.alphas for k in channels]])
            )
        return Stored(planes, np.logical_and.reduce(valid) if valid else None)

    shown = colours.palette if colours.palette is not None else tags
    return ImageSource(
        (path,),
        (tags.imagelength, tags.imagewidth),
        EIGHT_BITS if shown.dtype.kind == "b" else depth_of(shown.dtype),
        colours,
        decode,
        orientation,
        windowed=has_windows(tags),
        geo={code: tags.tags.valueof(code) for code in GEO_TAGS if code in tags.tags and orientation == 1},
    )
