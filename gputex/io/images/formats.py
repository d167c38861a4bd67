"""Opening an image file in whichever format it has."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import GifImagePlugin, JpegImagePlugin, SunImagePlugin, WebPImagePlugin

from gputex.io.stamps import unchanged

from . import avif, bmp, jpeg2000, npy, pillow, png, pnm, tiff
from .side_cars import geo_side_cars, header_of
from .source import ImageError, ImageSource, explained
from .suffixes import FORMATS, SIGNATURE_BYTES, why_unreadable


class _Format(NamedTuple):
    start: bytes
    """A pattern for a file's first bytes, which decide how it is read whatever its suffix."""

    sources: Callable[[Path, BinaryIO], Iterator[ImageSource]]
    driver: str | None = None
    """GDAL's, if it is to read the side-car files of such an image."""


_FORMATS = [
    _Format(rb"\x89PNG", png.sources, "PNG"),
    _Format(rb"II[*+]\0|MM\0[*+]", tiff.sources),
    _Format(rb"\xff\xd8", partial(pillow.sources, JpegImagePlugin.JpegImageFile), "JPEG"),
    _Format(rb"BM", bmp.sources, "BMP"),
    _Format(rb"GIF8", partial(pillow.sources, GifImagePlugin.GifImageFile), "GIF"),
    _Format(rb"RIFF", partial(pillow.sources, WebPImagePlugin.WebPImageFile), "WEBP"),
    _Format(rb"P[1-6f]", pnm.sources, "PNM"),
    _Format(rb"\x59\xa6\x6a\x95", partial(pillow.sources, SunImagePlugin.SunImageFile)),
    _Format(rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", jpeg2000.sources),
    _Format(rb"(?s)....ftyp.{0,24}avi[fs]", avif.sources),
    _Format(rb"\x93NUMPY", npy.sources),
]


def driver_for_bare_samples(path: Path) -> str | None:
    """GDAL's, if a header file beside this one makes it an ENVI or ESRI raster."""
    if (header := header_of(path)) is None:
        return None
    with header.open("rb") as file:
        text = file.read(4096).lower()
    return "ENVI" if text.lstrip().startswith(b"envi") else "EHdr" if b"ncols" in text else None


def _sources(
    path: Path, file: BinaryIO, first: int, bookmark: int, look_beside: bool
) -> Iterator[ImageSource]:
    start = file.read(SIGNATURE_BYTES)
    file.seek(0)
    if look_beside and (driver := driver_for_bare_samples(path)):
        from . import geo

        yield from [geo.source_of(path, driver)][first:]
        return
    if cause := why_unreadable(path.name, start):
        raise ImageError(cause)
    kind = next((kind for kind in _FORMATS if re.match(kind.start, start)), None)
    if kind is None:
        advice = "; for an ENVI raster, name the data file" if start.startswith(b"ENVI") else ""
        raise ImageError(f"it is no {FORMATS} image{advice}" if start else "the file is empty")
    described = look_beside and bool(geo_side_cars(path))
    if kind.sources is tiff.sources:
        yield from islice(tiff.sources(path, file, bookmark, described), 0 if bookmark else first, None)
        return
    for source in islice(kind.sources(path, file), first, None):
        if described and kind.driver and source.orientation == 1:
            from . import geo

            source = geo.Raster.at(path, kind.driver).describing(source)
        yield source


def _with_explanations(sources: Iterator[ImageSource]) -> Iterator[ImageSource]:
    with explained():
        yield from sources


@contextmanager
def open_sources(
    path: str | os.PathLike[str], first: int = 0, bookmark: int = 0, *, look_beside: bool = True
) -> Iterator[Iterator[ImageSource]]:
    """The pictures of a file from number ``first`` on, whose `ImageSource.bookmark` may be given.

    Read a picture's pixels before asking for the next. If the file has changed by the end, that is an error.
    Without ``look_beside``, it is known to have no side-car files.
    """
    path = path if isinstance(path, Path) else Path(path)
    with unchanged(path), path.open("rb") as file:
        yield _with_explanations(_sources(path, file, first, bookmark, look_beside))


def count_pages(path: Path) -> int:
    with open_sources(path) as sources:
        return sum(1 for _ in sources)
