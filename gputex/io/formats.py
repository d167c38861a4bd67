"""The pages of PNG, PNM, JPEG, BMP, GIF and WebP files. Pillow reads all that it does not cut to 8 bits."""

import io
import re
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin, PpmImagePlugin

from gputex.core.arrays import Array
from gputex.core.depths import EIGHT_BITS

from .page import ORIENTATION_TAG, Channel, ImageError, Page, plain_to_grey, to_grey

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_PNM_HEADER = re.compile(rb"P([2356])" + _GAP + rb"(\d+)" + _GAP + rb"(\d+)" + _GAP + rb"(\d+)\s")


def with_pillow(plugin: Any, file: BinaryIO, channel: Channel) -> Iterator[Page]:
    """A plugin is called directly because ``Image.open`` has a lower pixel limit, in a global setting."""
    image = plugin(file)

    def decode(frame: int) -> Array:
        image.seek(frame)
        if image.mode == "CMYK":
            return to_grey(np.asarray(image), "cmyk", channel)
        plain = image.mode in ("L", "RGB", "RGBA", "F") and "transparency" not in image.info
        return plain_to_grey(np.asarray(image if plain else image.convert("RGBA")), channel)

    depth = "floating-point" if image.mode == "F" else EIGHT_BITS
    page = partial(Page, image.size[::-1], depth)
    page(partial(decode, 0))  # refuses an oversized image before EXIF or frames are looked for
    orientation = int(image.getexif().get(ORIENTATION_TAG, 1))
    for frame in range(getattr(image, "n_frames", 1)):
        yield page(partial(decode, frame), orientation)


def png(file: BinaryIO, channel: Channel) -> Iterator[Page]:
    data = file.read()
    width, height, bits = struct.unpack_from(">IIB", data, 16)
    depth = "16-bit" if bits == 16 else EIGHT_BITS
    page = Page((height, width), depth, lambda: plain_to_grey(imagecodecs.png_decode(data), channel))
    at, kind = 8, b""
    while kind != b"IEND":
        if at + 8 > len(data):
            raise ImageError("the file is truncated: it ends before its last chunk")
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"acTL":
            if bits == 16:
                raise ImageError("animated 16-bit PNG is not read; save the frames as a TIFF stack")
            yield from with_pillow(PngImagePlugin.PngImageFile, io.BytesIO(data), channel)
            return
        if kind == b"eXIf":
            exif = Image.Exif()
            exif.load(data[at + 8 : at + 8 + length])
            page.orientation = int(exif.get(ORIENTATION_TAG, 1))
        at += length + 12
    yield page


def pnm(file: BinaryIO, channel: Channel) -> Iterator[Page]:
    header = _PNM_HEADER.match(file.read(1 << 16))
    if header is None or int(header[4]) < 256:
        file.seek(0)
        yield from with_pillow(PpmImagePlugin.PpmImageFile, file, channel)
        return
    kind, width, height = int(header[1]), int(header[2]), int(header[3])
    count = height * width * (3 if kind in (3, 6) else 1)

    def decode() -> Array:
        file.seek(header.end())
        if kind in (5, 6):
            data = file.read(2 * count)
            samples = np.frombuffer(data, ">u2", len(data) // 2)
        else:
            samples = np.array(re.sub(rb"#.*", b"", file.read()).split()[:count], np.uint16)
        if len(samples) < count:
            raise ImageError("the file is truncated: its pixels end early")
        return plain_to_grey(samples.reshape(height, width, -1), channel)

    yield Page((height, width), "16-bit", decode)
