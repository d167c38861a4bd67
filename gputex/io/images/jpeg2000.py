"""JPEG 2000 files and bare codestreams. imagecodecs decodes them at their full depth."""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from gputex.core.arrays import depth_of

from .source import Colours, ImageSource, whole
from .suffixes import geo_side_cars

_CODESTREAM = b"\xff\x4f\xff\x51"
_GEO_BOXES = (bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"), b"gml.data")  # GeoJP2 and GMLJP2


def _codestream_at(data: mmap.mmap) -> int:
    at = 0
    while data[at : at + 4] != _CODESTREAM:
        length, kind, long_length = struct.unpack_from(">I4sQ", data, at)
        header_size, box_size = (16, long_length) if length == 1 else (8, length)
        at += header_size if kind == b"jp2c" else max(8, box_size)
    return at


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = _codestream_at(data)
        boxes = data[:at]
        right, bottom, left, top, samples, precision = struct.unpack_from(">4I16xHB", data, at + 8)
    if any(box in boxes for box in _GEO_BOXES) or geo_side_cars(path):
        from . import geo

        yield geo.source_of(path, "JP2OpenJPEG")
        return
    bits = (precision & 0x7F) + 1
    signed = precision >> 7
    if (palette := boxes.find(b"pclr")) >= 0:  # the decoder applies it
        samples = boxes[palette + 6]
        bits = (boxes[palette + 7] & 0x7F) + 1
    has_alpha = samples in (2, 4) and b"cdef" in boxes
    colours = Colours.plain(samples) if samples in (1, 3) or has_alpha else Colours("other", samples)
    depth = depth_of(np.dtype(f"{'i' if signed else 'u'}{1 if bits <= 8 else 2 if bits <= 16 else 4}"))
    decode = whole(lambda: imagecodecs.jpeg2k_decode(path.read_bytes(), planar=False))
    colours = replace(colours, bits=None if signed else bits)
    yield ImageSource((path,), (bottom - top, right - left), depth, colours, decode)
