"""From a picture's stored values to grey: its luma, or one of its channels."""

import numpy as np

from gputex.core.arrays import Array, in_native_order
from gputex.core.batch import Box, Channel, ImageBatch
from gputex.core.luma import are_all_grey
from gputex.core.messages import argument

from .colours import Colours
from .source import ImageError, ImageSource, Picture

_COLOURS = {"red": 0, "green": 1, "blue": 2}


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


def _mixed(planes: Array) -> Array:
    """One plane as it is; or the luma of three, or of cyan, magenta, yellow and black."""
    if len(planes) < 4:
        return planes[0] if len(planes) == 1 else _luma(*planes)
    white = int(np.iinfo(planes.dtype).max)
    light = white - planes.astype(np.int64)
    return _luma(light[0] * light[3], light[1] * light[3], light[2] * light[3], white)


def _mixes_exactly(planes: Array) -> bool:
    """Whether they are true colours whose luma can wait for the backend."""
    return (
        len(planes) == 3
        and planes.dtype.kind in "iu"
        and planes.dtype.itemsize <= 2
        and not are_all_grey(planes)
    )


def _numbered(channel: Channel, count: int, *, named: bool = False) -> int:
    if channel is None:
        raise ImageError(
            f"its {count} bands are neither grey nor colour; pick one with {argument('channel', 0)} to {count - 1}"
        )
    if not str(channel).isdecimal() or int(channel) >= count:
        names = ", or red, green or blue" if named else ""
        raise ImageError(f"there is no channel {channel}: the image has 0 to {count - 1}{names}")
    return int(channel)


def _chosen(channel: Channel, colours: Colours) -> list[int]:
    """The samples that make the grey, or the palette's columns. Every colour of a grey picture is its grey."""
    model, visible = colours.model, colours.visible if colours.palette is None else [0, 1, 2]
    if channel is None and model != "other":
        return visible
    if channel in _COLOURS and model in ("rgb", "grey"):
        return [visible[_COLOURS[str(channel)] if model == "rgb" else 0]]
    return [_numbered(channel, colours.samples if colours.palette is None else 3, named=model == "rgb")]


def brightness(samples: Array, colours: Colours) -> Array:
    """Samples with bright as high, and those of under 8 bits spread over 0 to 255."""
    bits = colours.bits or 8 * samples.dtype.itemsize
    if colours.min_is_white:
        kind = samples.dtype.kind
        samples = -samples if kind == "f" else (1 << bits) - 1 - samples if kind == "u" else ~samples
    if bits < 8:
        samples = np.linspace(0, 255, 1 << bits).round().astype(np.uint8)[samples.view(np.uint8)]
    return samples


def _unmultiplied(grey: Array, alpha: Array) -> Array:
    opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
    return grey / np.where(alpha > 0, alpha / opaque, 1) if ((alpha > 0) & (alpha < opaque)).any() else grey


def _without_transparent(image: ImageBatch, alpha: Array) -> ImageBatch:
    return image if alpha.all() else image.within(alpha != 0)


def as_grey(source: ImageSource, channel: Channel = None) -> Picture:
    """The luma or one channel, in the file's dtype where that holds it, and masked where it is transparent."""
    colours, first = source.colours, 0
    if colours.layers > 1:
        first, channel = _numbered(channel, colours.layers) * colours.samples, None
    palette = colours.palette
    chosen = _chosen(channel, colours)
    if (
        palette is None and chosen[0] in colours.alphas
    ):  # asked for by its number, it is a measurement like any other
        colours = Colours("other", colours.samples, bits=colours.bits)
    stored = [first + k for k in (*(chosen if palette is None else [0]), *colours.alphas[:1])]

    def convert(box: Box | None) -> ImageBatch:
        image = source.read(box, stored)
        if palette is None:
            planes = in_native_order(brightness(image.data[: len(chosen)], colours))
            if _mixes_exactly(planes) and not colours.premultiplied:
                colour = ImageBatch(planes, image.mask, image.geometry, as_luma=True)
                return _without_transparent(colour, image.data[-1]) if colours.alphas else colour
            grey = _mixed(planes)
        else:
            indices = image.planes.view(np.uint8) if image.data.dtype == bool else image.planes
            grey = _mixed([palette[:, k][indices] for k in chosen])
            if palette.shape[1] == 4:
                image = _without_transparent(image, palette[:, 3][indices])
        grey = np.ascontiguousarray(grey, grey.dtype.newbyteorder("="))
        if colours.alphas:
            image = _without_transparent(image, image.data[-1])
        if colours.premultiplied:
            grey = _unmultiplied(grey, image.data[-1])
        return ImageBatch.of_planes(grey, image.mask, image.geometry)

    return Picture(source, convert)
