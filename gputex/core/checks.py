"""Checking the numbers and names that users pass. Importing this costs nothing."""

import math
from collections.abc import Hashable
from numbers import Integral
from typing import Any, Literal, TypeAlias

from .errors import InputError
from .messages import argument

LONGEST = 1 << 30
"""The limit on any length in pixels. No image is longer."""

Range: TypeAlias = tuple[float, float] | Literal["image"]


def whole_number(value: Any, name: str, lowest: int, highest: int | None = None) -> int:
    whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not whole or int(value) < lowest or (highest is not None and int(value) > highest):
        allowed = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}")
    return int(value)


def one_of(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if isinstance(value, bool) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def truth_value(value: Any, name: str) -> bool:
    if not isinstance(value, Hashable) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def checked_range(value_range: Any) -> Range | None:
    if value_range is None or (isinstance(value_range, str) and value_range == "image"):
        return None if value_range is None else "image"
    name = argument("value_range")
    try:
        low, high = map(float, [value_range] if isinstance(value_range, str) else value_range)
    except (TypeError, ValueError):
        raise InputError(f'{name} must be None, "image" or (low, high), not {value_range!r}') from None
    if not (low < high and math.isfinite(high - low)):
        raise InputError(f"{name} must be finite, with low below high, not {value_range!r}")
    return low, high
