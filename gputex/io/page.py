"""One picture of an image file, and the rules that turn its bands into grey."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gputex.core.arrays import Array
from gputex.core.errors import InputError
from gputex.core.messages import argument

ORIENTATION_TAG = 274
MOST_PIXELS = 1 << 30

Colours = Literal["grey", "rgb", "cmyk", "other"]
Channel = int | str | None
_CHANNEL_NAMES = {"red": 0, "green": 1, "blue": 2}


class ImageError(InputError):
    """A file cannot be read as an image. The message gives the cause."""


@dataclass
class Page:
    """What a header says of a picture, and the way to its pixels, which are decoded on demand."""

    stored_shape: tuple[int, int]
    depth: str
    decode: Callable[[], Array]
    """Gives the grey picture as it is stored."""

    orientation: int = 1
    """The EXIF code of how to turn it upright."""

    decode_window: Callable[[slice, slice], Array] | None = None
    """Gives some rows and columns without decoding the rest, where the file allows it."""

    geo: dict[int, Any] = field(default_factory=dict)
    """Its GeoTIFF tags."""

    colour_palette: bool = False
    """Whether a file that gives windows has a palette with colours, which a window may not show."""

    bookmark: int = 0
    """If not 0, lets `open_pages` start at this page without reading those before it."""

    def __post_init__(self) -> None:
        height, width = self.stored_shape
        if height * width > MOST_PIXELS:
            raise ImageError(f"{width}×{height} pixels are more than the limit of {MOST_PIXELS:,}")

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored_shape[::-1] if 5 <= self.orientation <= 8 else self.stored_shape

    @cached_property
    def pixels(self) -> Array:
        """The upright grey picture; a masked array if some of it is transparent or nodata."""
        pixels = self.decode()
        if 5 <= self.orientation <= 8:
            pixels = pixels.T
        rows = -1 if self.orientation in (3, 4, 7, 8) else 1
        return pixels[::rows, :: -1 if self.orientation in (2, 3, 6, 7) else 1]

    @property
    def streams(self) -> bool:
        """Whether `window` takes memory for its own pixels only."""
        return self.decode_window is not None and self.orientation == 1

    def window(self, rows: slice, columns: slice = slice(None)) -> Array:
        """The same as ``pixels[rows, columns]``."""
        rows, columns = (
            slice(*part.indices(n)[:2]) for part, n in zip((rows, columns), self.shape, strict=True)
        )
        whole = (rows.stop - rows.start, columns.stop - columns.start) == self.shape
        if self.decode_window and self.streams and not whole:
            return self.decode_window(rows, columns)
        return self.pixels[rows, columns]


def _luma(red: Array, green: Array, blue: Array, divisor: int = 1) -> Array:
    if divisor == 1 and np.array_equal(red, green) and np.array_equal(red, blue):
        return red
    exact = red.dtype.kind != "f" and (red.dtype.itemsize <= 4 or divisor > 1)
    wide = np.float64 if not exact else np.int32 if red.dtype.itemsize <= 2 else np.int64
    total = np.multiply(red, 299, dtype=wide)
    with np.errstate(invalid="ignore"):
        total += np.multiply(green, 587, dtype=wide)
        total += np.multiply(blue, 114, dtype=wide)
    grey = total / (1000 * divisor)
    return grey if exact else np.where((red == green) & (red == blue), red, grey)


def band_index(channel: int | str, colours: Colours, bands: int) -> int:
    """The band that ``channel`` names. Every colour of a grey picture is its grey."""
    if channel in _CHANNEL_NAMES and colours in ("rgb", "grey"):
        return _CHANNEL_NAMES[str(channel)] if colours == "rgb" else 0
    if not str(channel).isdecimal() or int(channel) >= bands:
        names = ", or red, green or blue" if colours == "rgb" else ""
        raise ImageError(f"there is no channel {channel}: the image has 0 to {bands - 1}{names}")
    return int(channel)


def needs_channel(bands: int) -> ImageError:
    return ImageError(
        f"its {bands} bands are neither grey nor colour; pick one with {argument('channel', 0)} to {bands - 1}"
    )


def to_grey(samples: Array, colours: Colours, channel: Channel, hidden: Array | None = None) -> Array:
    """Grey from (H, W, bands) samples without their alpha. ``hidden`` pixels are masked."""
    bands = np.moveaxis(samples, -1, 0)
    if channel is not None:
        grey = bands[band_index(channel, colours, len(bands))]
    elif colours == "grey":
        grey = bands[0]
    elif colours == "rgb":
        grey = _luma(bands[0], bands[1], bands[2])
    elif colours == "cmyk":
        white = int(np.iinfo(samples.dtype).max)
        light = white - bands.astype(np.int64)
        grey = _luma(light[0] * light[3], light[1] * light[3], light[2] * light[3], white)
    else:
        raise needs_channel(len(bands))
    grey = np.ascontiguousarray(grey, grey.dtype.newbyteorder("="))
    return np.ma.MaskedArray(grey, hidden) if hidden is not None and hidden.any() else grey


def plain_to_grey(samples: Array, channel: Channel) -> Array:
    """Grey from grey, grey + alpha, RGB or RGBA samples."""
    samples = np.atleast_3d(samples)
    bands = samples.shape[2]
    if bands % 2:
        return to_grey(samples, "grey" if bands == 1 else "rgb", channel)
    return to_grey(samples[..., :-1], "grey" if bands == 2 else "rgb", channel, samples[..., -1] == 0)
