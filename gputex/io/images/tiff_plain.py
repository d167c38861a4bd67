"""Small TIFF files of one page. tifffile takes longer over a directory than over such a picture's pixels.

So it reads only the first of the files whose directories are the same but for where their strips lie.
"""

import io
import struct
from collections.abc import Callable, Hashable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .source import ImageSource, PlainPicture

_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}
_STRIP_OFFSETS, _STRIP_SIZES = 273, 279
_YCBCR = 6
_UNCOMPRESSED = 1
_FOR_PEOPLE = frozenset((269, 285, 306, 315, 316, 33432, 34675))
"""The names of the document and the page, the date, the artist, the computer, the copyright and the colour profile."""

_OF_PIXELS = (254, 256, 257, 258, 259, 262, 266, 274, 277, 278, 284, 317, 318, 319, 338, 339)
_DESCRIBING = frozenset((*_OF_PIXELS, 282, 283, 296, 297, 270, 305))
"""TIFF 6's tags for the size, samples and compression; the resolution, page number, description and software."""

_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 7: 1}
_WHOLE_TYPES = {3: "H", 4: "I"}
_MOST_TAG_BYTES = 1 << 12
_MOST_SAMPLES = 1 << 20
_MOST_KINDS = 64


class _Directory(NamedTuple):
    meaning: Hashable
    """All that the directory says, except where the strips lie and the notes for people."""

    offsets: tuple[int, ...]
    sizes: tuple[int, ...]


class _Kind(NamedTuple):
    source: ImageSource
    decode_strip: Callable[[bytes, int], Any]
    strips: int
    least_bytes: int
    """The bytes that the strips must hold together."""


_kinds: dict[Hashable, _Kind | None] = {}


def _only_directory(file: BinaryIO) -> _Directory | None:
    """Return a file's directory; None if it has further ones, or tags other than those listed above."""
    file.seek(0)
    if not (order := _BYTE_ORDERS.get(file.read(4))):
        return None
    file.seek(*struct.unpack(f"{order}I", file.read(4)))
    entries = file.read(12 * struct.unpack(f"{order}H", file.read(2))[0])
    if file.read(4) != bytes(4):
        return None
    meaning = []
    strips = {}
    for tag, data_type, count, value in struct.iter_unpack(f"{order}HHI4s", entries):
        if tag in _FOR_PEOPLE:
            continue
        if (size := _TYPE_SIZES[data_type] * count) > _MOST_TAG_BYTES:
            return None
        if size > 4:
            file.seek(*struct.unpack(f"{order}I", value))
            value = file.read(size)
        if tag in _DESCRIBING:
            meaning.append((tag, data_type, value[:size]))
        elif tag in (_STRIP_OFFSETS, _STRIP_SIZES) and tag not in strips:
            strips[tag] = struct.unpack_from(f"{order}{count}{_WHOLE_TYPES[data_type]}", value)
        else:
            return None
    return _Directory((order, *meaning), strips[_STRIP_OFFSETS], strips[_STRIP_SIZES])


def _kind_of(file: BinaryIO) -> _Kind | None:
    from .tiff import lone_page

    file.seek(0)
    if not (found := lone_page(file)):
        return None
    source, tags = found
    is_in_whole_samples = tags.bitspersample == 8 * tags.dtype.itemsize and tags.shaped[0] == 1
    if not is_in_whole_samples or tags.size > _MOST_SAMPLES or tags.photometric == _YCBCR:
        return None
    least_bytes = tags.nbytes if tags.compression == _UNCOMPRESSED else 0
    return _Kind(source, tags.decode, tags.chunked[0], least_bytes)


def plain_picture(file: BinaryIO) -> PlainPicture | None:
    """Return the picture of a small, plain TIFF file; None for any that tifffile must read, such as a damaged one."""
    try:
        if not (directory := _only_directory(file)):
            return None
    except (struct.error, KeyError):
        return None
    meaning, offsets, sizes = directory
    end = file.seek(0, io.SEEK_END)
    if not all(0 < offset < offset + size <= end for offset, size in zip(offsets, sizes, strict=False)):
        return None
    if not (kind := _kinds.get(meaning)) and meaning not in _kinds:
        if len(_kinds) >= _MOST_KINDS:
            _kinds.clear()
        kind = _kinds[meaning] = _kind_of(file)
    if not (kind and len(offsets) == len(sizes) == kind.strips and sum(sizes) >= kind.least_bytes):
        return None

    def decode() -> np.ndarray:
        strips = []
        for number, offset in enumerate(offsets):
            file.seek(offset)
            strips.append(kind.decode_strip(file.read(sizes[number]), number)[0][0])
        return np.concatenate(strips)[: kind.source.stored_shape[0]]

    return PlainPicture(kind.source, kind.source.stored_shape, decode)
