"""How users name the channels that they want."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

from .errors import InputError
from .messages import argument

Channel: TypeAlias = int | str | tuple[int | str, ...] | None
"""A channel by its number or its name, two or more of them, or `ALL`; None for the luma."""

ALL = "all"
RGB = ("red", "green", "blue")


def checked_channel(channel: Any) -> Channel:
    if channel is None:
        return None
    listed = list(channel) if isinstance(channel, Sequence) and not isinstance(channel, str) else [channel]
    are_valid = all(isinstance(entry, Integral | str) and not isinstance(entry, bool) for entry in listed)
    if not listed or not are_valid:
        raise InputError(
            f"{argument('channel')} takes a number, a name, several of these or {ALL!r}, not {channel!r}"
        )
    chosen = tuple(entry if isinstance(entry, str) else int(entry) for entry in listed)
    if ALL in chosen and len(chosen) > 1:
        raise InputError(f"{argument('channel', repr(ALL))} takes every channel, so give no other with it")
    return chosen if len(chosen) > 1 else chosen[0]


def numbered_channel(place: int) -> str:
    """Return the name that stands in for a channel without one, such as "c0"."""
    return f"c{place}"
