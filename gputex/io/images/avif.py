"""AVIF files. Pillow reads them, but would cut those of 10 and 12 bits to 8."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from gputex.core.arrays import Array

from . import pillow
from .source import ImageSource, whole

_HIGH_BIT_DEPTH = 0x40
"""In the third byte of the codec's configuration box."""


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    from PIL import AvifImagePlugin

    data = file.read()
    pictures = list(pillow.sources(AvifImagePlugin.AvifImageFile, path, io.BytesIO(data)))

    def decode(frame: int, samples: int) -> Array:
        pixels = np.atleast_3d(imagecodecs.avif_decode(data, index=frame))
        if pixels.shape[2] == samples:
            return pixels
        # The header is Pillow's, which may promise colour for a grey picture, and alpha for an opaque one.
        colour = pixels[..., [0, 0, 0] if pixels.shape[2] < 3 else [0, 1, 2]]
        return np.dstack(
            [colour, pixels[..., -1] if pixels.shape[2] in (2, 4) else np.ones_like(pixels[..., 0])]
        )

    deep = data[data.index(b"av1C") + 6] & _HIGH_BIT_DEPTH
    for frame, source in enumerate(pictures):
        yield (
            replace(source, depth="16-bit", decode=whole(partial(decode, frame, source.colours.samples)))
            if deep
            else source
        )
