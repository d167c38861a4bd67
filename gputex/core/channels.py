"""How users name the channels that they want."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

from .errors import InputError
from .messages import argument

Channel: TypeAlias = int | str | tuple[int | str, ...] | None
"""A channel by its number or its name, two or more of them, or `ALL`; None for the luma."""

ALL = "all"
RGB = ("red", "green", "blue")


def _listed_in(text: str) -> list[int | str]:
    """Return the channels of a list such as "0-6", "0,2,4" or "red,green". Any other text is one channel's name."""
    channels: list[int | str] = []
    for part in map(str.strip, text.split(",")):
        if (span := re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part)) and int(span[1]) <= int(
            span[2] or span[1]
        ):
            channels += range(int(span[1]), int(span[2] or span[1]) + 1)
        elif part in RGB:
            channels.append(part)
        else:
            return [text]
    return channels if channels[1:] or "-" in text else [text]


def checked_channel(channel: Any) -> Channel:
    if channel is None:
        return None
    listed = list(channel) if isinstance(channel, Sequence) and not isinstance(channel, str) else [channel]
    are_valid = all(isinstance(entry, Integral | str) and not isinstance(entry, bool) for entry in listed)
    if not listed or not are_valid:
        raise InputError(
            f"{argument('channel')} takes a number, a name, several of these or {ALL!r}, not {channel!r}"
        )
    chosen = tuple(
        one for entry in listed for one in (_listed_in(entry) if isinstance(entry, str) else [int(entry)])
    )
    if ALL in chosen and len(chosen) > 1:
        raise InputError(f"{argument('channel', repr(ALL))} takes every channel, so give no other with it")
    return chosen if len(chosen) > 1 else chosen[0]


def numbered_channel(place: int) -> str:
    """Return the name that stands in for a channel without one, such as "c0"."""
    return f"c{place}"
