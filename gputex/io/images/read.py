"""Reading an image file into an array, with no loss of depth."""

import os
from collections.abc import Sequence

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch
from gputex.core.channels import ALL, checked_channel
from gputex.features.inputs import as_array

from .formats import open_sources
from .grey import as_grey
from .source import ImageError, naming


def read_image(
    path: str | os.PathLike[str], *, channel: int | str | Sequence[int | str] | None = None
) -> Array:
    """Read an image file as upright grey values, or as its channels.

    Parameters
    ----------
    path : path
        A PNG, TIFF, JPEG, JPEG 2000, AVIF, BMP, GIF, PNM, WebP, Sun raster, ENVI, NumPy or DICOM file. Of a
        volume, it gives the slices as pages.
    channel : int, str, a list of them, or "all", optional
        Instead of the luma, take a channel by its number from 0, or by its name, such as "red" or "DAPI". With a list,
        or "all" but alpha, the result has a last axis of channels.

    Returns
    -------
    (H, W) array, or (pages, H, W) for a stack
        In the file's own dtype, except that colour becomes unrounded float64 luma. A masked array if the
        file has fully transparent, nodata or padding pixels.

    Raises
    ------
    ValueError
        If the file is damaged, of an unsupported kind, or has more than 2³⁰ pixels.
    """
    chosen, with_axis = checked_channel(channel), channel == ALL or isinstance(channel, list | tuple | range)
    with naming(os.fspath(path)):
        with open_sources(path) as sources:
            pages = [as_grey(source, chosen).read() for source in sources]
        if len({(page.size, page.channel_count) for page in pages}) != 1:
            raise ImageError(f"its {len(pages)} pages do not have one size; the commands take such files")
    arrays = [
        _with_channels_last(page) if with_axis else masked_array(page.planes, page.mask) for page in pages
    ]
    return as_array(arrays) if len(pages) > 1 else arrays[0]


def masked_array(values: Array, inside: Array | None) -> Array:
    return values if inside is None else np.ma.MaskedArray(values, ~inside)


def _with_channels_last(image: ImageBatch) -> Array:
    planes = image.planes[None] if image.as_luma else np.require(image.data, requirements="W")
    return masked_array(planes, image.channel_masks).transpose(1, 2, 0)
