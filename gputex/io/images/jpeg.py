"""JPEG files. imagecodecs decodes the usual ones, in half of Pillow's time and with the same library."""

import io
import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from gputex.core.arrays import EIGHT_BITS

from .source import ORIENTATION_TAG, ImageSource, PlainPicture, photograph_kind

_START, _END = b"\xff\xd8", b"\xff\xd9"
_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)
"""The markers of baseline, extended and progressive pictures."""

_SCAN = 0xFFDA
_EXIF_OR_XMP = 0xFFE1
_SKIPPED = frozenset((0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, 0xFFE0, *range(0xFFE2, 0xFFF0)))
"""The decoder's tables, the restart interval, comments, and the other applications' segments."""

_LONGEST_TABLES = 1024
_SEGMENT_START = struct.Struct(">HH")
_FRAME_START = struct.Struct(">4xBHHB")


@lru_cache(maxsize=16)
def _orientation(header: bytes) -> int:
    from PIL.JpegImagePlugin import JpegImageFile

    return int(JpegImageFile(io.BytesIO(header)).getexif().get(ORIENTATION_TAG, 1))


def _segments(file: BinaryIO) -> dict[int, bytes]:
    """Return the segments up to the first scan that say what the picture is, by their markers."""
    found: dict[int, bytes] = {}
    file.seek(len(_START))
    while _SCAN not in found and len(start := file.read(4)) == 4:
        marker, length = _SEGMENT_START.unpack(start)
        if length < 2 or marker < 0xFFC0:
            break
        if marker in _SKIPPED:
            file.seek(length - 2, io.SEEK_CUR)
        else:
            key = _FRAMES[0] if marker in _FRAMES else marker
            found[key] = found.get(key, b"") + start + file.read(length - 2)
    return found


def _ends_well(file: BinaryIO) -> bool:
    """Return whether the file ends with the closing marker, and not within a scan's header or its tables."""
    file.seek(max(file.seek(0, io.SEEK_END) - _LONGEST_TABLES, 0))
    tail = file.read()
    last = max(tail.rfind(b"\xff\xda"), tail.rfind(b"\xff\xc4"))
    end_of_last = last + 2 + int.from_bytes(tail[last + 2 : last + 4]) if last >= 0 else 0
    return tail.endswith(_END) and end_of_last <= len(tail) - len(_END)


def plain_picture(file: BinaryIO) -> PlainPicture | None:
    """Return a grey or colour picture of 8 bits; None for any other, and for one that may be cut short."""
    segments = _segments(file)
    frame = segments.pop(_FRAMES[0], b"")
    metadata = segments.pop(_EXIF_OR_XMP, b"")
    # The decoder would fill the rest of a truncated picture with grey.
    if list(segments) != [_SCAN] or len(frame) < _FRAME_START.size or not _ends_well(file):
        return None
    bits, height, width, samples = _FRAME_START.unpack_from(frame)
    if bits != 8 or samples not in (1, 3):
        return None
    orientation = _orientation(_START + metadata + frame + segments[_SCAN]) if metadata else 1

    def decode() -> np.ndarray:
        file.seek(0)
        return np.asarray(imagecodecs.jpeg8_decode(file.read()))

    return PlainPicture(photograph_kind(EIGHT_BITS, samples, orientation), (height, width), decode)


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    if picture := plain_picture(file):
        yield picture.source(path)
        return
    from . import pillow

    file.seek(0)
    yield from pillow.jpeg_sources(path, file)
