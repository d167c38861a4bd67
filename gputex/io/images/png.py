"""PNG files. imagecodecs decodes them, since Pillow would cut 16-bit colour to 8 bits."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import imagecodecs

from gputex.core.arrays import EIGHT_BITS

from .source import ORIENTATION_TAG, ImageError, ImageSource, PlainPicture, check_pixel_limit, photograph_kind

_PALETTE = 3
_SAMPLES = {0: 1, 2: 3, 4: 2, 6: 4}
"""The samples of a pixel, by the header's colour type."""


def _chunks(data: bytes) -> dict[bytes, slice]:
    """Return where the first chunk of each kind has its content."""
    found: dict[bytes, slice] = {}
    at = 8
    while b"IEND" not in found:
        if at + 8 > len(data):
            raise ImageError("the file is truncated: it ends before its last chunk")
        length, kind = struct.unpack_from(">I4s", data, at)
        found.setdefault(kind, slice(at + 8, at + 8 + length))
        at += length + 12
    return found


def plain_picture(file: BinaryIO) -> PlainPicture | None:
    """Return the picture of a PNG file; None for an animation, and for a picture with a palette."""
    file.seek(0)
    data = file.read()
    width, height, bits, kind = struct.unpack_from(">IIBB", data, 16)
    check_pixel_limit((height, width))
    chunks = _chunks(data)
    if b"acTL" in chunks and bits == 16:
        raise ImageError("animated 16-bit PNG is not read; save the frames as a TIFF stack")
    if b"acTL" in chunks or kind == _PALETTE:  # imagecodecs gives only the first frame, and no indices
        return None
    orientation = 1
    if b"eXIf" in chunks:
        from PIL import Image

        exif = Image.Exif()
        exif.load(data[chunks[b"eXIf"]])
        orientation = int(exif.get(ORIENTATION_TAG, 1))
    # The decoder turns a transparent colour into an alpha channel.
    samples = _SAMPLES[kind] + (b"tRNS" in chunks and kind in (0, 2))
    described = photograph_kind("16-bit" if bits == 16 else EIGHT_BITS, samples, orientation)
    return PlainPicture(described, (height, width), partial(imagecodecs.png_decode, data))


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    if picture := plain_picture(file):
        yield picture.source(path)
        return
    from PIL import PngImagePlugin

    from . import pillow

    file.seek(0)
    yield from pillow.sources(PngImagePlugin.PngImageFile, path, file)
