"""Opening an image file in whichever format it has."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from PIL import BmpImagePlugin, GifImagePlugin, JpegImagePlugin, WebPImagePlugin

from . import pillow, png, pnm, tiff
from .source import ImageError, ImageSource, explained

# A file's first bytes decide how it is read, whatever its suffix.
_READERS: dict[tuple[bytes, ...], Callable[[Path, BinaryIO], Iterator[ImageSource]]] = {
    (b"\x89PNG",): png.sources,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): tiff.sources,
    (b"\xff\xd8",): partial(pillow.sources, JpegImagePlugin.JpegImageFile),
    (b"BM",): partial(pillow.sources, BmpImagePlugin.BmpImageFile),
    (b"GIF8",): partial(pillow.sources, GifImagePlugin.GifImageFile),
    (b"RIFF",): partial(pillow.sources, WebPImagePlugin.WebPImageFile),
    (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6", b"Pf"): pnm.sources,
}


def _with_explanations(sources: Iterator[ImageSource]) -> Iterator[ImageSource]:
    with explained():
        yield from sources


@contextmanager
def open_sources(
    path: str | os.PathLike[str], first: int = 0, bookmark: int = 0
) -> Iterator[Iterator[ImageSource]]:
    """The pictures of a file from number ``first`` on, whose `ImageSource.bookmark` may be given.

    Read a picture's pixels before asking for the next.
    """
    path = Path(path)
    with path.open("rb") as file:
        start = file.read(4)
        file.seek(0)
        reader = next((reader for magic, reader in _READERS.items() if start.startswith(magic)), None)
        if reader is None:
            raise ImageError(
                "it is no PNG, TIFF, JPEG, BMP, GIF, PNM or WebP image" if start else "the file is empty"
            )
        sources = tiff.sources(path, file, bookmark) if bookmark else islice(reader(path, file), first, None)
        yield _with_explanations(sources)
