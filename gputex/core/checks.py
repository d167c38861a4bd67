"""Checking the numbers and names that users pass. Importing this costs nothing."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from .errors import InputError


def whole_number(value: Any, name: str, lowest: int, highest: int | None = None) -> int:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or int(value) < lowest or (highest is not None and int(value) > highest):
        allowed = f"of at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}")
    return int(value)


def whole_numbers(values: Any, name: str, lowest: int, highest: int | None = None) -> tuple[int, ...]:
    """One number or several, as a tuple. ``name`` is the singular."""
    listed = values if isinstance(values, Iterable) else [values]
    numbers = tuple(whole_number(value, f"a {name}", lowest, highest) for value in listed)
    if not numbers:
        raise InputError(f"at least one {name} is needed")
    return numbers


def one_of(value: Any, name: str, choices: tuple[Any, ...]) -> None:
    if isinstance(value, bool) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
