"""From a picture's stored values to what is analysed: its luma, or some of its channels."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, in_native_order
from gputex.core.batch import ImageBatch, are_all_grey, joined_channels
from gputex.core.channels import ALL, RGB, Channel, numbered_channel
from gputex.core.messages import argument, some

from .source import Colours, ImageError, ImageSource, Picture, explained
from .suffixes import names_an_image

_USUAL = {"grey": ("grey",), "rgb": RGB, "cmyk": ("cyan", "magenta", "yellow", "black"), "other": ()}


def channel_count(colours: Colours) -> int:
    """Return how many channels can be picked by number: the layers, the palette's columns, or else the samples."""
    return colours.layers if colours.layers > 1 else colours.samples if colours.palette is None else 3


def _usual_names(colours: Colours) -> dict[int, str | None]:
    if colours.layers > 1:
        return dict.fromkeys(range(colours.layers))
    if colours.palette is not None:
        is_grey = (colours.palette[:, 1:3] == colours.palette[:, :1]).all()
        return dict(enumerate(_USUAL["grey" if is_grey else "rgb"]))
    return dict.fromkeys(colours.visible) | dict(zip(colours.visible, _USUAL[colours.model], strict=False))


def channel_names(source: ImageSource) -> dict[int, str]:
    """Return the channels' names by number, without alpha. Unnamed ones and namesakes are called c0, c1, …"""
    names = _usual_names(source.colours)
    with explained():
        labels = source.labels()
    if len(labels) == channel_count(source.colours) and source.colours.palette is None:
        names = {k: " ".join((labels[k] or "").split()) or usual for k, usual in names.items()}
    uses = Counter(name.casefold() for name in names.values() if name)
    return {
        k: name if name and uses[name.casefold()] == 1 else numbered_channel(k) for k, name in names.items()
    }


def find_channels(source: ImageSource, wanted: Sequence[int | str]) -> list[int]:
    """Return the numbers of the channels that are wanted by number, or by name in any letter case."""
    colours = source.colours
    count = channel_count(source.colours)
    if all(isinstance(channel, int) and 0 <= channel < count for channel in wanted):
        return list(map(int, wanted))
    if wanted == RGB and source.labels is tuple and colours.palette is None and colours.model == "rgb":
        return colours.visible  # a photograph's, which jobs on small files ask for most
    names = channel_names(source)
    numbers = {text: k for k in range(count) for text in (str(k), numbered_channel(k))}
    for known in (_usual_names(colours), names):
        numbers |= {name.casefold(): k for k, name in known.items() if name}
    found = [
        channel if isinstance(channel, int) and 0 <= channel < count else numbers.get(str(channel).casefold())
        for channel in wanted
    ]
    if None in found and wanted == RGB and count == 1:
        raise ImageError(f"it is grey, but {argument('colour')} or the model needs red, green and blue")
    if None in found:
        raise ImageError(
            f"there is no channel {wanted[found.index(None)]}: the image has 0 to {count - 1}, "
            f"called {some(names.values(), 12)}"
        )
    return [number for number in found if number is not None]


def stored_names(source: ImageSource, channel: Channel) -> tuple[str, ...]:
    """Return the file's own name for each channel that was picked by its number, and "" for the others."""
    picked = channel if isinstance(channel, tuple) else (channel,)
    if not any(isinstance(number, int) for number in picked):
        return ()
    usual = _usual_names(source.colours)
    own = {
        k: name for k, name in channel_names(source).items() if name not in (usual[k], numbered_channel(k))
    }
    names = (own.get(k, "") if isinstance(k, int) else "" for k in picked)
    return tuple("" if names_an_image(name) else name for name in names)


def by_known_names(source: ImageSource, channel: Channel, known: Sequence[str]) -> Channel:
    """Return ``channel`` with each pick moved to wherever this file keeps the channel of its ``known`` name."""
    if not known:
        return channel
    numbers = {name.casefold(): k for k, name in channel_names(source).items()}
    if isinstance(channel, tuple):
        return tuple(numbers.get(name.casefold(), given) for given, name in zip(channel, known, strict=True))
    return numbers.get(known[0].casefold(), channel)


def _luma(red: np.ndarray, green: np.ndarray, blue: np.ndarray, divisor: int = 1) -> np.ndarray:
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
    """Return one plane as it is; or the luma of three, or of cyan, magenta, yellow and black."""
    if len(planes) < 4:
        return planes[0] if len(planes) == 1 else _luma(*planes)
    white = int(np.iinfo(planes.dtype).max)
    light = white - planes.astype(np.int64)
    return _luma(light[0] * light[3], light[1] * light[3], light[2] * light[3], white)


def _mixes_exactly(planes: np.ndarray) -> bool:
    """Return whether the planes are true colours whose luma can wait for the backend."""
    return (
        len(planes) == planes.ndim == 3
        and planes.dtype.kind in "iu"
        and planes.dtype.itemsize <= 2
        and not are_all_grey(planes)
    )


def brightness(samples: np.ndarray, colours: Colours) -> np.ndarray:
    """Return the samples with bright as high, and those of under 8 bits spread over 0 to 255."""
    bits = colours.bits or 8 * samples.dtype.itemsize
    if colours.min_is_white:
        kind = samples.dtype.kind
        samples = -samples if kind == "f" else (1 << bits) - 1 - samples if kind == "u" else ~samples
    if bits < 8:
        samples = np.linspace(0, 255, 1 << bits).round().astype(np.uint8)[samples.view(np.uint8)]
    return samples


def _unmultiplied(grey: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
    return grey / np.where(alpha > 0, alpha / opaque, 1) if ((alpha > 0) & (alpha < opaque)).any() else grey


def _without_transparent(image: ImageBatch, alpha: np.ndarray) -> ImageBatch:
    return image if alpha.all() else image.within(alpha != 0)


class Conversion(NamedTuple):
    """The way from the stored values of any picture of one kind to what is analysed."""

    stored: list[int]
    """The numbers of the samples that it needs."""

    convert: Callable[[ImageBatch], ImageBatch]
    apart: bool = False
    """Whether it needs to know for each of them where it has no data."""


def _grey(colours: Colours, number: int | None) -> Conversion:
    """Return the conversion to one plane: the luma, a layer's luma, or one channel."""
    first = 0
    palette = colours.palette
    if colours.layers > 1 and number is not None:
        first = number * colours.samples
        number = None
    elif number is None and colours.layers > 1:
        colours = replace(colours, model="other")
    if number is None and colours.model == "other":
        count = channel_count(colours)
        raise ImageError(
            f"its {count} bands are neither grey nor colour; give {argument('channel', repr(ALL))}, "
            f"or pick one with {argument('channel', 0)} to {count - 1}"
        )
    chosen = [number] if number is not None else colours.visible if palette is None else [0, 1, 2]
    if palette is None and chosen[0] in colours.alphas:  # picked by its number, alpha is a measurement too
        colours = Colours("other", colours.samples, bits=colours.bits)

    def convert(image: ImageBatch) -> ImageBatch:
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

    needed = (*(chosen if palette is None else [0]), *colours.alphas[:1])
    return Conversion([first + k for k in needed], convert)


def _several(colours: Colours, numbers: list[int]) -> Conversion:
    """Return the conversion to several channels. Each is what it would be alone, but the file is read once."""
    greys = [_grey(colours, number) for number in numbers]
    stored = list(dict.fromkeys(sample for grey in greys for sample in grey.stored))
    as_stored = colours.palette is None and [grey.stored for grey in greys] == [[sample] for sample in stored]

    def convert(image: ImageBatch) -> ImageBatch:
        if as_stored:
            planes = in_native_order(brightness(image.data, colours))
            # Every later step is faster on separate planes, but a large page is not worth a second copy.
            planes = np.ascontiguousarray(planes) if planes.size <= 1 << 22 else planes
            return ImageBatch(planes, image.mask, image.geometry)
        masks = image.mask if image.masks_channels_apart else None
        channels = []
        for grey in greys:
            indices = [stored.index(sample) for sample in grey.stored]
            mask = image.mask if masks is None else masks[indices].any(axis=0)
            channels.append(grey.convert(ImageBatch(image.data[indices], mask, image.geometry)))
        return joined_channels(channels)

    return Conversion(stored, convert, apart=True)


def conversion_for(source: ImageSource, channel: Channel) -> Conversion:
    if channel == ALL:
        return _several(source.colours, list(channel_names(source)))
    if isinstance(channel, tuple):
        return _several(source.colours, find_channels(source, channel))
    if channel in RGB and source.colours.model == "grey" and source.colours.layers == 1:
        channel = None  # one colour of a grey picture is its grey
    elif channel in RGB and source.colours.palette is not None:
        channel = RGB.index(str(channel))
    return _grey(source.colours, None if channel is None else find_channels(source, [channel])[0])


def as_grey(source: ImageSource, channel: Channel = None) -> Picture:
    """Return the luma or some channels, in the file's dtype where that holds them, and masked where transparent."""
    stored, convert, apart = conversion_for(source, channel)
    return Picture(source, lambda box: convert(source.read(box, stored, apart=apart)))
