"""The picture of a segmentation or of a model's map: its image, tinted and outlined by class, above a legend."""

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from .layout import SOFTWARE, colours_for, printable_name

_TINT = 0.3
_LEAST_SIDE = 800
"""A smaller image is enlarged by a whole factor, until its longer side has about this many pixels."""

_LEAST_WIDTH = 320
_MOST_LISTED = 12
"""Of more classes than this, the legend names only those that occur."""

_LINE_HEIGHT = 24
_LOW_TO_HIGH = np.frombuffer(
    bytes.fromhex("440154 46327e 365c8d 277f8e 1fa187 4ac16d a0da39 fde725"), np.uint8
)
"""Eight steps of the colour map viridis."""


class Overlay(NamedTuple):
    """An image and one band of its map, as `gputex.plot_map` takes them. Lengths are in the image's pixels."""

    image: np.ndarray
    """(H, W), or (H, W, 3) in colour; NaN where it is masked."""

    values: np.ndarray
    """Numbers with NaN for none, or the indices of classes with -1 for none."""

    tile: float = 1
    stride: float = 1


def _as_shown(image: np.ndarray) -> np.ndarray:
    """Return (H, W, 3) bytes. Values of more than 8 bits are stretched, and NaN is black."""
    if image.dtype != np.uint8:
        finite = image[np.isfinite(image)]
        low, high = np.percentile(finite, [1, 99]) if finite.size else (0, 1)
        image = np.nan_to_num(255 * (image - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
    return image if image.ndim == 3 else np.dstack([image] * 3)


def _in_steps(values: np.ndarray, name: str) -> tuple[np.ndarray, list[str]]:
    """Divide numbers into eight classes of equal width, and name each by its range."""
    finite = values[np.isfinite(values)]
    edges = np.linspace(finite.min(), finite.max(), 9) if finite.size else np.zeros(9)
    steps = np.where(np.isfinite(values), np.digitize(values, edges[1:-1]), -1)
    return steps, [f"{name[:14]} {low:.4g} to {high:.4g}" for low, high in pairwise(edges)]


def _at_each_pixel(classes: np.ndarray, overlay: Overlay, zoom: int) -> np.ndarray:
    """Return the class of each pixel of the enlarged image: that of the tile whose centre is nearest, or -1."""
    edge = (overlay.tile - overlay.stride) / 2
    classes = np.pad(classes.astype(np.int16), 1, constant_values=-1)
    for axis in (0, 1):
        centres = (np.arange(overlay.image.shape[axis] * zoom) + 0.5) / zoom
        classes = classes.take(np.floor((centres - edge) / overlay.stride).astype(int) + 1, axis, mode="clip")
    return classes


def _tinted(shown: np.ndarray, classes: np.ndarray, colours: np.ndarray) -> Image.Image:
    at_border = np.zeros(classes.shape, bool)
    at_border[1:] = classes[1:] != classes[:-1]
    at_border[:, 1:] |= classes[:, 1:] != classes[:, :-1]
    opacity = np.where(at_border, np.uint8(230), np.uint8(255 * _TINT)) * (classes >= 0)
    image = Image.fromarray(shown).resize(classes.shape[::-1], Image.Resampling.NEAREST)
    return Image.composite(Image.fromarray(colours.take(classes, axis=0)), image, Image.fromarray(opacity))


def _font() -> ImageFont.FreeTypeFont:
    """Return the font that comes with Matplotlib, without importing that. Pillow's own has only Latin letters."""
    folder = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    return ImageFont.truetype(folder / "mpl-data/fonts/ttf/DejaVuSans.ttf", 14)


def write_overlay(file: BinaryIO, overlay: Overlay, names: Sequence[str], band: str = "") -> None:
    """Write the picture as a PNG. Without the ``names`` of classes, the values are the numbers of a ``band``."""
    classes, colours = overlay.values, colours_for(names) if names else _LOW_TO_HIGH.reshape(-1, 3)
    if not names:
        classes, names = _in_steps(overlay.values, band)
    zoom = max(round(_LEAST_SIDE / max(overlay.image.shape[:2])), 1)
    tinted = _tinted(_as_shown(overlay.image), _at_each_pixel(classes, overlay, zoom), colours)
    listed = range(len(names)) if len(names) <= _MOST_LISTED else np.unique(classes[classes >= 0]).astype(int)
    legend = [(names[k], tuple(colours[k].tolist())) for k in listed]
    legend += [("uncoloured: no prediction", (255, 255, 255))] * bool((classes < 0).any())

    font = _font()
    width = max(tinted.width, _LEAST_WIDTH)
    x, y = 6, tinted.height + 6
    entries = []
    for name, colour in legend:
        length = int(font.getlength(name := printable_name(name)[:36])) + 36
        x, y = (6, y + _LINE_HEIGHT) if x + length > width else (x, y)
        entries.append((x, y, name, colour))
        x += length
    picture = Image.new("RGB", (width, y + _LINE_HEIGHT), "white")
    picture.paste(tinted)
    draw = ImageDraw.Draw(picture)
    for x, y, name, colour in entries:
        draw.rectangle((x, y, x + 15, y + 15), colour, "grey")
        draw.text((x + 21, y), name, "black", font)
    (about := PngInfo()).add_text("Software", SOFTWARE)
    picture.save(file, "png", compress_level=1, pnginfo=about)
