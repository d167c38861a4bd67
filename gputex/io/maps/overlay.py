"""The picture of a segmentation: its image, lightly tinted and outlined by class, above a legend."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from gputex.core.arrays import Array

from .layout import SOFTWARE, colours_for, printable_name

_TINT = 0.25
_LEAST_WIDTH, _LINE = 320, 24


def _as_shown(channels: Array) -> Array:
    """(H, W, 3) from (1 or 3, H, W). Values of more than 8 bits are stretched, and NaN is black."""
    if channels.dtype != np.uint8:
        finite = channels[np.isfinite(channels)]
        low, high = np.percentile(finite, [1, 99]) if finite.size else (0, 1)
        channels = np.nan_to_num(255 * (channels - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
    return np.repeat(channels, 3 // len(channels), axis=0).transpose(1, 2, 0)


def _tinted(shown: Array, classes: Array, colours: Array) -> Array:
    at_border = np.zeros(classes.shape, bool)
    at_border[1:] = classes[1:] != classes[:-1]
    at_border[:, 1:] |= classes[:, 1:] != classes[:, :-1]
    weights = (np.where(at_border, np.float32(0.9), np.float32(_TINT)) * (classes >= 0))[..., None]
    return (shown + weights * (colours.astype(np.float32)[classes] - shown)).round().astype(np.uint8)


def write_overlay(file: BinaryIO, channels: Array, classes: Array, names: Sequence[str]) -> None:
    """``classes`` has the index of each pixel's, or -1 for none."""
    colours, font, (height, width) = colours_for(names), ImageFont.load_default(14), classes.shape
    width, x, y, entries = max(width, _LEAST_WIDTH), 6, height + 6, []
    for name in (printable_name(name)[:36] for name in names):
        length = int(font.getlength(name)) + 36
        x, y = (6, y + _LINE) if x + length > width else (x, y)
        entries.append((x, y, name))
        x += length
    picture = Image.new("RGB", (width, y + _LINE), "white")
    picture.paste(Image.fromarray(_tinted(_as_shown(channels), classes.astype(np.intp), colours)))
    draw = ImageDraw.Draw(picture)
    for (x, y, name), colour in zip(entries, colours.tolist(), strict=True):
        draw.rectangle((x, y, x + 15, y + 15), tuple(colour))
        draw.text((x + 21, y), name, "black", font)
    (about := PngInfo()).add_text("Software", SOFTWARE)
    picture.save(file, "png", compress_level=1, pnginfo=about)
