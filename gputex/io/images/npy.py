"""NumPy's own files. Nothing in them is ever unpickled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gputex.core.arrays import EIGHT_BITS, depth_of
from gputex.core.batch import Box

from .source import Colours, ImageError, ImageSource, Stored, check_bands_are_not_last, from_interleaved


def _mapped(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        message = f"it is truncated, or holds Python objects, which are never loaded ({error})"
        raise ImageError(message) from error


def holds_planes(path: Path, most_axes: int) -> bool:
    """Return whether a file holds real numbers on 2 to ``most_axes`` axes, and so counts as an image in a folder."""
    try:
        array = _mapped(path)
    except (ValueError, OSError):
        return False
    return bool(2 <= array.ndim <= most_axes and array.dtype.kind in "biuf" and array.size)


def _decode(picture: np.ndarray, box: Box | None, channels: Sequence[int]) -> Stored:
    return Stored(np.array(from_interleaved(picture[box or ...], channels)))


def sources(path: Path, file: BinaryIO) -> Iterator[ImageSource]:
    """Yield an array's pictures. (H, W) and (H, W, 1 to 4) are one picture; an axis before those makes pages."""
    array = _mapped(path)
    if array.dtype.kind not in "biuf" or not array.size:
        raise ImageError(f"it holds no real numbers, but {array.dtype} of the shape {array.shape}")
    pictures = array if array.ndim > 2 and array.shape[-1] <= 4 else array[..., None]
    if pictures.ndim not in (3, 4):
        raise ImageError(f"an array of the shape {array.shape} is neither an image nor a stack of images")
    if array.ndim == 3 and pictures.ndim == 4:
        check_bands_are_not_last(*array.shape)
    samples = pictures.shape[-1]
    # Of 2 or 4 samples, nothing says that one is alpha.
    colours = Colours.plain(samples) if samples % 2 else Colours("other", samples)
    colours = replace(colours, bits=1) if array.dtype == bool else colours
    depth = EIGHT_BITS if array.dtype == bool else depth_of(array.dtype)
    for picture in pictures if pictures.ndim == 4 else [pictures]:
        decode = partial(_decode, picture)
        yield ImageSource((path,), picture.shape[:2], depth, colours, decode, windowed=True)
