"""Reading an image file into an array, with no loss of depth."""

import os

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Channel, ImageBatch
from gputex.core.messages import marked
from gputex.features.inputs import as_array

from .formats import open_sources
from .grey import as_grey
from .source import ImageError


def read_image(path: str | os.PathLike[str], *, channel: Channel = None) -> Array:
    """Read an image file as upright grey values.

    Parameters
    ----------
    path : path
        A PNG, TIFF, JPEG, JPEG 2000, AVIF, BMP, GIF, PNM, WebP, Sun raster, ENVI or NumPy file.
    channel : int or {"red", "green", "blue"}, optional
        Take this channel, counted from 0, instead of the luma.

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
        with open_sources(path) as sources:
            pages = [as_grey(source, channel).read() for source in sources]
        if len({page.size for page in pages}) != 1:
            raise ImageError(f"its {len(pages)} pages do not have one size; the commands take such files")
    except ImageError as error:
        raise ImageError(f"{os.fspath(path)}: {marked(error)}") from error
    return as_array([_masked(page) for page in pages]) if len(pages) > 1 else _masked(pages[0])


def _masked(image: ImageBatch) -> Array:
    return image.planes if image.mask is None else np.ma.MaskedArray(image.planes, ~image.mask)
