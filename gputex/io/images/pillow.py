"""What Pillow opens: BMP, GIF, WebP, PNM, Sun raster, AVIF and HEIC files, and unusual JPEG and PNG files."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    JpegImagePlugin,
    PpmImagePlugin,
    SunImagePlugin,
    WebPImagePlugin,
)

from gputex.core.arrays import EIGHT_BITS, Array

from .source import ORIENTATION_TAG, Colours, ImageError, ImageSource, check_pixel_limit, whole

_SAMPLES = {"L": 1, "F": 1, "RGB": 3, "RGBA": 4}
_STRIP_PIXELS = 1 << 16
_LARGE = 1 << 20
_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_PNM_HEADER = re.compile(rb"P([2356])" + _GAP + rb"(\d+)" + _GAP + rb"(\d+)" + _GAP + rb"(\d+)\s")
_HIGH_BIT_DEPTH = 0x40
"""The flag for more than 8 bits, in the third byte of an AVIF codec's configuration box."""


def _table_of(image: Any) -> bytes:
    """Return an image's palette as RGB bytes. Asking the image itself would decode its pixels."""
    carrier = Image.new("P", (1, 1))
    carrier.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
    return bytes(carrier.getpalette("RGB") or ())


def _palette(image: Any) -> np.ndarray:
    """Return the palette as (256, 4) RGBA, since a damaged file may hold indices beyond its own table."""
    table = np.zeros((256, 4), np.uint8)
    entries = np.reshape(np.frombuffer(_table_of(image), np.uint8), (-1, 3))
    table[: len(entries), :3] = entries
    table[:, 3] = 255
    transparency = image.info.get("transparency")
    if isinstance(transparency, int):
        table[transparency, 3] = 0
    elif transparency:
        table[: len(transparency), 3] = list(transparency)
    return table


def _colours(image: Any, frames: int) -> tuple[Colours, str]:
    """Return the colours and the mode to decode in. An animation has no indices, as its frames overlay each other."""
    if image.mode == "CMYK":
        return Colours("cmyk", 4), "CMYK"
    if image.mode == "P" and frames == 1:
        return Colours("rgb", 1, palette=_palette(image)), "P"
    is_still = frames == 1 or image.format == "MPO"
    plain = image.mode in _SAMPLES and "transparency" not in image.info and is_still
    return (Colours.plain(_SAMPLES[image.mode]), image.mode) if plain else (Colours.plain(4), "RGBA")


def _in_strips(image: Any, mode: str) -> Array:
    """Return the pixels, converted strip by strip. Pillow would make two more copies of the whole picture."""
    image.load()
    step = max(1, _STRIP_PIXELS // image.width)
    out = None
    for top in range(0, image.height, step):
        strip = image.crop((0, top, image.width, min(top + step, image.height)))
        rows = np.asarray(strip if image.mode == mode else strip.convert(mode))
        out = np.empty((image.height, *rows.shape[1:]), rows.dtype) if out is None else out
        out[top : top + step] = rows
    return out


def sources(plugin: Any, path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    """Yield a file's frames. The plugin is called directly, as ``Image.open`` has a lower, global pixel limit."""
    image = plugin(file)
    check_pixel_limit(image.size[::-1])  # before EXIF or frames are looked for
    frames = getattr(image, "n_frames", 1)
    colours, mode = _colours(image, frames)
    depth = "floating-point" if mode == "F" else EIGHT_BITS
    orientation = int(image.getexif().get(ORIENTATION_TAG, 1))

    def decode(frame: int) -> Array:
        if frames == 1 and image.width * image.height > _LARGE:
            file.seek(0)
            # It gets a decoder of its own, whose copy of the pixels is then freed.
            return _in_strips(plugin(file), mode)
        image.seek(frame)
        return np.asarray(image if image.mode == mode else image.convert(mode))

    for frame in range(frames):
        decoder = whole(partial(decode, frame))
        yield ImageSource((path,), image.size[::-1], depth, colours, decoder, orientation)


jpeg_sources = partial(sources, JpegImagePlugin.JpegImageFile)
gif_sources = partial(sources, GifImagePlugin.GifImageFile)
webp_sources = partial(sources, WebPImagePlugin.WebPImageFile)
sun_sources = partial(sources, SunImagePlugin.SunImageFile)


def bmp_sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    header_size, core_bits, bits = struct.unpack_from("<I6xH2xH", file.read(30), 14)
    file.seek(0)
    mode = BmpImagePlugin.BmpImageFile(file).mode
    file.seek(0)
    (source,) = sources(BmpImagePlugin.BmpImageFile, path, file)
    # Pillow drops a palette of plain greys, and then takes the size of a pixel from the number of those.
    if {"1": 1, "L": 8}.get(mode) not in (None, core_bits if header_size == 12 else bits):
        decode = whole(lambda: imagecodecs.bmp_decode(path.read_bytes(), asrgb=True))
        source = replace(source, colours=Colours.plain(3), decode=decode)
    yield source


def pnm_sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    header = _PNM_HEADER.match(file.read(1 << 16))
    if header is None or int(header[4]) < 256:
        file.seek(0)
        yield from sources(PpmImagePlugin.PpmImageFile, path, file)
        return
    kind, width, height = map(int, header.groups()[:3])
    colours = Colours.plain(3 if kind in (3, 6) else 1)
    count = height * width * colours.samples

    def decode() -> np.ndarray:
        file.seek(header.end())
        if kind in (5, 6):
            data = file.read(2 * count)
            samples = np.frombuffer(data, ">u2", len(data) // 2)
        else:
            samples = np.array(re.sub(rb"#.*", b"", file.read()).split()[:count], np.uint16)
        if len(samples) < count:
            raise ImageError("the file is truncated: its pixels end early")
        return samples.reshape(height, width, -1)

    yield ImageSource((path,), (height, width), "16-bit", colours, whole(decode))


def avif_sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    from PIL import AvifImagePlugin

    data = file.read()
    pictures = list(sources(AvifImagePlugin.AvifImageFile, path, io.BytesIO(data)))

    def decode(frame: int, samples: int) -> np.ndarray:
        pixels = np.atleast_3d(imagecodecs.avif_decode(data, index=frame))
        if pixels.shape[2] == samples:
            return pixels
        # The header is Pillow's, which may promise colour for a grey picture, and alpha for an opaque one.
        colour = pixels[..., [0, 0, 0] if pixels.shape[2] < 3 else [0, 1, 2]]
        alpha = pixels[..., -1] if pixels.shape[2] in (2, 4) else np.ones_like(pixels[..., 0])
        return np.dstack([colour, alpha])

    deep = data[data.index(b"av1C") + 6] & _HIGH_BIT_DEPTH
    for frame, source in enumerate(pictures):
        decoder = whole(partial(decode, frame, source.colours.samples))
        yield replace(source, depth="16-bit", decode=decoder) if deep else source


def heif_sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    """Yield the pictures of a HEIC file. Its library turns them upright, and gives more bits than Pillow would."""
    import pillow_heif

    for picture in pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False):
        bands, _, is_deep = picture.mode.partition(";")
        colours = replace(Colours.plain(len(bands)), premultiplied=picture.premultiplied_alpha)
        decode = whole(partial(np.array, picture))
        yield ImageSource((path,), picture.size[::-1], "16-bit" if is_deep else EIGHT_BITS, colours, decode)
