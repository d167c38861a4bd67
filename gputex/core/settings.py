"""Settings that declare their limits and their help once. Importing this costs nothing.

A dataclass declares one as ``mode: Annotated[int, WholeNumber("What it does.", 0, 3)] = 3``. Checks, docstrings and
the command line's options all follow from that.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from numbers import Real
from typing import Any, get_args

from .checks import LONGEST, Range, checked_range, one_of, truth_value, whole_number
from .errors import InputError


@dataclass(frozen=True)
class Setting:
    help: str
    """What the setting does, in whole sentences that hold for Python and for the command line alike."""

    def check(self, value: Any, name: str) -> Any:
        """Return the value in its plain form, or raise an `InputError` that calls it ``name``."""
        raise NotImplementedError

    def in_python(self) -> str:
        """Return the setting's type and limits, as a docstring gives them."""
        raise NotImplementedError


def _limits(lowest: int, highest: int | None) -> str:
    return f"from {lowest}" + (f" to {highest:,}" if highest and highest < LONGEST else "")


@dataclass(frozen=True)
class WholeNumber(Setting):
    lowest: int
    highest: int | None = None
    none_means: str | None = None
    """A word for what None stands for, if None is allowed too."""

    def check(self, value: Any, name: str) -> int | None:
        if value is None and self.none_means:
            return None
        return whole_number(value, name, self.lowest, self.highest)

    def limits(self) -> str:
        return _limits(self.lowest, self.highest)

    def in_python(self) -> str:
        or_none = {None: "", "none": ", or None"}.get(self.none_means, f", or None for {self.none_means}")
        return f"int {self.limits()}{or_none}"


@dataclass(frozen=True)
class WholeNumbers(Setting):
    """A setting that takes one whole number or several."""

    singular: str
    lowest: int
    highest: int | None = None
    unless_given: str | None = None
    """If None is allowed too, the numbers that it stands for, in words."""

    def check(self, value: Any, name: str) -> Any:
        return None if value is None and self.unless_given else self.numbers(value, name)

    def numbers(self, value: Any, name: str) -> tuple[int, ...]:
        listed = value if isinstance(value, Iterable) else [value]
        each = f"{name}: a {self.singular}"
        if not (numbers := tuple(whole_number(number, each, self.lowest, self.highest) for number in listed)):
            raise InputError(f"{name}: at least one {self.singular} is needed")
        return numbers

    def limits(self) -> str:
        return _limits(self.lowest, self.highest)

    def in_python(self) -> str:
        default = f"; by default {self.unless_given}" if self.unless_given else ""
        return f"sequence of int {self.limits()}{default}"


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class PositiveNumber(Setting):
    """A setting that takes a positive number, or None."""

    def check(self, value: Any, name: str) -> float | None:
        if value is not None and not (_is_number(value) and 0 < value < math.inf):
            raise InputError(f"{name} must be a positive number, not {value!r}")
        return None if value is None else float(value)

    def in_python(self) -> str:
        return "float, optional"


@dataclass(frozen=True)
class Interval(Setting):
    """A setting that takes (low, high) or None. An open end, None or infinite, is kept as None, which JSON has."""

    def check(self, value: Any, name: str) -> tuple[float | None, ...] | None:
        if value is None:
            return None
        given = list(value) if isinstance(value, Iterable) else []
        open_ends = (-math.inf, math.inf)
        ends = [bound if end is None else end for end, bound in zip(given, open_ends, strict=False)]
        if len(given) != 2 or not all(map(_is_number, ends)) or not ends[0] < ends[1]:
            raise InputError(f"{name} must be two numbers, the lower first, not {value!r}")
        return tuple(float(end) if math.isfinite(end) else None for end in ends)

    def in_python(self) -> str:
        return "(low, high), optional"


@dataclass(frozen=True)
class OneOf(Setting):
    choices: tuple[str, ...]

    def check(self, value: Any, name: str) -> str:
        one_of(value, name, self.choices)
        return str(value)

    def in_python(self) -> str:
        return "{" + ", ".join(f'"{choice}"' for choice in self.choices) + "}"


@dataclass(frozen=True)
class Flag(Setting):
    def check(self, value: Any, name: str) -> bool:
        return truth_value(value, name)

    def in_python(self) -> str:
        return "bool"


@dataclass(frozen=True)
class ValueRange(Setting):
    def check(self, value: Any, name: str) -> Range | None:
        return checked_range(value)

    def in_python(self) -> str:
        return '(low, high) or "image", optional'


def declared(kind: type) -> dict[str, Setting]:
    """Return the settings of a dataclass by name, in the order of its signature."""
    return _declared(kind)


@cache
def _declared(kind: Any) -> dict[str, Setting]:
    ordered = sorted(fields(kind), key=lambda field: field.kw_only is True)
    return {
        field.name: extra for field in ordered for extra in get_args(field.type) if isinstance(extra, Setting)
    }
