"""Reading image files as grey, with no loss of depth."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, JpegImagePlugin, WebPImagePlugin

from gputex.core.arrays import Array
from gputex.core.messages import marked

from . import formats, tiff
from .page import Channel, ImageError, Page

# A file's first bytes decide how it is read, whatever its suffix.
_READERS: dict[tuple[bytes, ...], Callable[[BinaryIO, Channel], Iterator[Page]]] = {
    (b"\x89PNG",): formats.png,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): tiff.pages,
    (b"\xff\xd8",): partial(formats.with_pillow, JpegImagePlugin.JpegImageFile),
    (b"BM",): partial(formats.with_pillow, BmpImagePlugin.BmpImageFile),
    (b"GIF8",): partial(formats.with_pillow, GifImagePlugin.GifImageFile),
    (b"RIFF",): partial(formats.with_pillow, WebPImagePlugin.WebPImageFile),
    (b"P1", b"P2", b"P3", b"P4", b"P5", b"P6", b"Pf"): formats.pnm,
}


def _explained(function: Callable[..., Any], *args: Any) -> Any:
    """Call a decoder. Each has its own kinds of error for a bad file."""
    try:
        return function(*args)
    except (ImageError, MemoryError):
        raise
    except Exception as error:
        raise ImageError(f"the file is damaged, truncated or of an unsupported kind ({error})") from error


def _guarded(pages: Iterator[Page]) -> Iterator[Page]:
    while (page := _explained(next, pages, None)) is not None:
        page.decode = partial(_explained, page.decode)
        page.decode_window = page.decode_window and partial(_explained, page.decode_window)
        yield page


@contextmanager
def open_pages(
    path: str | os.PathLike[str], channel: Channel = None, first: int = 0, bookmark: int = 0
) -> Iterator[Iterator[Page]]:
    """The pages of a file from number ``first`` on, whose `Page.bookmark` may be given.

    Read a page's pixels before asking for the next.
    """
    with Path(path).open("rb") as file:
        start = file.read(4)
        file.seek(0)
        reader = next((reader for magic, reader in _READERS.items() if start.startswith(magic)), None)
        if reader is None:
            raise ImageError(
                "it is no PNG, TIFF, JPEG, BMP, GIF, PNM or WebP image" if start else "the file is empty"
            )
        yield _guarded(
            tiff.pages(file, channel, bookmark) if bookmark else islice(reader(file, channel), first, None)
        )


def read_image(path: str | os.PathLike[str], *, channel: Channel = None) -> Array:
    """Read a PNG, TIFF, JPEG, BMP, GIF, PNM or WebP file as upright grey values.

    Parameters
    ----------
    path : path
    channel : int or {"red", "green", "blue"}, optional
        Take this band, counted from 0, instead of the luma.

    Returns
    -------
    (H, W) array, or (pages, H, W) for a stack
        In the file's own dtype, except that colour becomes unrounded float64 luma. A masked array if the
        file has fully transparent or nodata pixels.

    Raises
    ------
    ValueError
        If the file is damaged, of an unsupported kind, or has more than 2³⁰ pixels.
    """
    try:
        with open_pages(path, channel) as pages:
            stack = [page.pixels for page in pages]
        if len({page.shape for page in stack}) != 1:
            raise ImageError(f"its {len(stack)} pages do not have one size; the commands take such files")
    except ImageError as error:
        raise ImageError(f"{os.fspath(path)}: {marked(error)}") from error
    if len(stack) == 1:
        return stack[0]
    return (np.ma.stack if any(np.ma.isMaskedArray(page) for page in stack) else np.stack)(stack)
