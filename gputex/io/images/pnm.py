"""PNM files. Those of more than 8 bits are read here, since Pillow would rescale or cut them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import PpmImagePlugin

from gputex.core.arrays import Array

from . import pillow
from .colours import Colours
from .source import ImageError, ImageSource, whole

_GAP = rb"(?:\s|#[^\r\n]*[\r\n])+"
_HEADER = re.compile(rb"P([2356])" + _GAP + rb"(\d+)" + _GAP + rb"(\d+)" + _GAP + rb"(\d+)\s")


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    header = _HEADER.match(file.read(1 << 16))
    if header is None or int(header[4]) < 256:
        file.seek(0)
        yield from pillow.sources(PpmImagePlugin.PpmImageFile, path, file)
        return
    kind, width, height = int(header[1]), int(header[2]), int(header[3])
    colours = Colours.plain(3 if kind in (3, 6) else 1)
    count = height * width * colours.samples

    def decode() -> Array:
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
