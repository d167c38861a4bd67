"""BMP, GIF and WebP files, unusual JPEG files, and those PNG and PNM files that Pillow does not cut to 8 bits."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image, JpegImagePlugin, SunImagePlugin, WebPImagePlugin

from gputex.core.arrays import Array
from gputex.core.depths import EIGHT_BITS

from .colours import Colours
from .source import ORIENTATION_TAG, ImageSource, check_pixel_limit, whole

_SAMPLES = {"L": 1, "F": 1, "RGB": 3, "RGBA": 4}
_STRIP_PIXELS = 1 << 16
_LARGE = 1 << 20


def _table_of(image: Any) -> bytes:
    """The palette as RGB. Asking the image itself would decode its pixels."""
    carrier = Image.new("P", (1, 1))
    carrier.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
    return bytes(carrier.getpalette("RGB") or ())


def _palette(image: Any) -> Array:
    """(256, 4): a damaged file may hold indices beyond its own table."""
    table = np.zeros((256, 4), np.uint8)
    entries = np.reshape(np.frombuffer(_table_of(image), np.uint8), (-1, 3))
    table[: len(entries), :3], table[:, 3] = entries, 255
    transparency = image.info.get("transparency")
    if isinstance(transparency, int):
        table[transparency, 3] = 0
    elif transparency:
        table[: len(transparency), 3] = list(transparency)
    return table


def _colours(image: Any, frames: int) -> tuple[Colours, str]:
    """With the mode to decode in. The frames of an animation are painted over each other, so they have no indices."""
    if image.mode == "CMYK":
        return Colours("cmyk", 4), "CMYK"
    if image.mode == "P" and frames == 1:
        return Colours("rgb", 1, palette=_palette(image)), "P"
    plain = (
        image.mode in _SAMPLES and "transparency" not in image.info and (frames == 1 or image.format == "MPO")
    )
    return (Colours.plain(_SAMPLES[image.mode]), image.mode) if plain else (Colours.plain(4), "RGBA")


def _in_strips(image: Any, mode: str) -> Array:
    """Pillow would make two more copies of the whole picture on its way to an array."""
    image.load()
    step, out = max(1, _STRIP_PIXELS // image.width), None
    for top in range(0, image.height, step):
        strip = image.crop((0, top, image.width, min(top + step, image.height)))
        rows = np.asarray(strip if image.mode == mode else strip.convert(mode))
        out = np.empty((image.height, *rows.shape[1:]), rows.dtype) if out is None else out
        out[top : top + step] = rows
    return out


def sources(plugin: Any, path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    """A plugin is called directly because ``Image.open`` has a lower pixel limit, in a global setting."""
    image = plugin(file)
    check_pixel_limit(image.size[::-1])  # before EXIF or frames are looked for
    frames = getattr(image, "n_frames", 1)
    colours, mode = _colours(image, frames)
    depth = "floating-point" if mode == "F" else EIGHT_BITS
    orientation = int(image.getexif().get(ORIENTATION_TAG, 1))

    def decode(frame: int) -> Array:
        if frames == 1 and image.width * image.height > _LARGE:
            file.seek(0)
            return _in_strips(
                plugin(file), mode
            )  # a decoder of its own, whose copy of the pixels is then freed
        image.seek(frame)
        return np.asarray(image if image.mode == mode else image.convert(mode))

    for frame in range(frames):
        yield ImageSource(
            (path,), image.size[::-1], depth, colours, whole(partial(decode, frame)), orientation
        )


jpeg_sources = partial(sources, JpegImagePlugin.JpegImageFile)
gif_sources = partial(sources, GifImagePlugin.GifImageFile)
webp_sources = partial(sources, WebPImagePlugin.WebPImageFile)
sun_sources = partial(sources, SunImagePlugin.SunImageFile)
