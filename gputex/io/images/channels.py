"""The channels that a picture offers, by number and by name."""

from collections import Counter
from collections.abc import Sequence

from gputex.core.channels import RGB, Channel, numbered_channel
from gputex.core.messages import some

from .colours import Colours
from .source import ImageError, ImageSource, explained
from .suffixes import names_an_image

_USUAL = {"grey": ("grey",), "rgb": RGB, "cmyk": ("cyan", "magenta", "yellow", "black"), "other": ()}


def channel_count(colours: Colours) -> int:
    """Of those that have a number: the layers, the palette's columns, or else the samples."""
    return colours.layers if colours.layers > 1 else colours.samples if colours.palette is None else 3


def _usual_names(colours: Colours) -> dict[int, str | None]:
    if colours.layers > 1:
        return dict.fromkeys(range(colours.layers))
    if colours.palette is not None:
        is_grey = (colours.palette[:, 1:3] == colours.palette[:, :1]).all()
        return dict(enumerate(_USUAL["grey" if is_grey else "rgb"]))
    return dict.fromkeys(colours.visible) | dict(zip(colours.visible, _USUAL[colours.model], strict=False))


def channel_names(source: ImageSource) -> dict[int, str]:
    """By number, and without alpha. One that the file does not name, or names like another, is called c0, c1, …"""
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
    """Their numbers. A name may have any letter case."""
    colours, count = source.colours, channel_count(source.colours)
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
    if None in found:
        raise ImageError(
            f"there is no channel {wanted[found.index(None)]}: the image has 0 to {count - 1}, "
            f"called {some(names.values(), 12)}"
        )
    return [number for number in found if number is not None]


def given_names(source: ImageSource, channel: Channel) -> tuple[str, ...]:
    """For each picked channel, what the file calls it if it was picked by its number; otherwise ""."""
    picked = channel if isinstance(channel, tuple) else (channel,)
    if not any(isinstance(number, int) for number in picked):
        return ()
    usual = _usual_names(source.colours)
    names = {
        k: name for k, name in channel_names(source).items() if name not in (usual[k], numbered_channel(k))
    }
    return tuple(
        names.get(k, "") if isinstance(k, int) and not names_an_image(names.get(k, "")) else ""
        for k in picked
    )


def by_known_names(source: ImageSource, channel: Channel, known: Sequence[str]) -> Channel:
    """The same channels, each wherever the file keeps the one of its known name."""
    if not known:
        return channel
    numbers = {name.casefold(): k for k, name in channel_names(source).items()}
    if isinstance(channel, tuple):
        return tuple(numbers.get(name.casefold(), given) for given, name in zip(channel, known, strict=True))
    return numbers.get(known[0].casefold(), channel)
