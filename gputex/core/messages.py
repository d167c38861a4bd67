"""Messages that name arguments. They read as Python, and the command line puts its own names to them.

`argument` marks a name inside a text with a character that no path can hold, so users' text is never taken for one.
"""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Self, TypeAlias

_MARKED = re.compile("\0([\\w.]+)(?:=([^\0]*))?\0")
_log = logging.getLogger("gputex")

Spelling: TypeAlias = Callable[[str, str | None], str]
"""A function from an argument's name, and its value as Python writes it, to the text for both."""


def argument(name: str, value: object = None) -> str:
    """Return an argument's name, and any value, marked for a `Message`. A family's setting is named as "amt.mode"."""
    return f"\0{name}\0" if value is None else f"\0{name}={value}\0"


def marked(text: object) -> str:
    """Return the text of a message or an error with its marks, so that it can become part of another."""
    inner = text.args[0] if isinstance(text, Exception) and text.args else text
    return inner.marked if isinstance(inner, Message) else str(text)


def spelt(text: object, spelling: Spelling) -> str:
    return _MARKED.sub(lambda found: spelling(found[1], found[2]), marked(text))


def _in_python(name: str, value: str | None) -> str:
    return name.rpartition(".")[2] + ("" if value is None else f"={value}")


class Message(str):
    """Text that names arguments as Python does. Its ``marked`` version remembers where they stand."""

    marked: str

    def __new__(cls, text: object) -> Self:
        message = super().__new__(cls, spelt(text, _in_python))
        message.marked = marked(text)
        return message


def inform(text: str) -> None:
    _log.info(Message(text))


def warn(text: str) -> None:
    _log.warning(Message(text))


def some(names: Iterable[object], most: int = 5) -> str:
    """Return the first few names as text, and how many more there are."""
    listed = list(map(str, names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def counted(count: int, thing: str) -> str:
    """Return a count with its noun, as "1 row" or "2 rows"."""
    return f"{count} {thing}{'' if count == 1 else 's'}"


def dimensions(size: Iterable[object]) -> str:
    return "×".join(map(str, size))


def sized(size: Sequence[int]) -> str:
    """Return a size in words, such as "an image of 3×4 pixels"."""
    kind, unit = ("an image", "pixels") if len(size) == 2 else ("a volume", "voxels")
    return f"{kind} of {dimensions(size)} {unit}"
