"""BMP files."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from PIL import BmpImagePlugin

from . import pillow
from .colours import Colours
from .source import ImageSource, whole


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    header_size, core_bits, bits = struct.unpack_from("<I6xH2xH", file.read(30), 14)
    file.seek(0)
    mode = BmpImagePlugin.BmpImageFile(file).mode
    file.seek(0)
    (source,) = pillow.sources(BmpImagePlugin.BmpImageFile, path, file)
    # Pillow drops a palette of plain greys, and then takes the size of a pixel from the number of those.
    if {"1": 1, "L": 8}.get(mode) not in (None, core_bits if header_size == 12 else bits):
        import imagecodecs

        source = replace(
            source,
            colours=Colours.plain(3),
            decode=whole(lambda: imagecodecs.bmp_decode(path.read_bytes(), asrgb=True)),
        )
    yield source
