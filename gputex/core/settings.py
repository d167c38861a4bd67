"""Settings that declare their limits and their help once. Importing this costs nothing.

A dataclass declares one as ``mode: Annotated[int, WholeNumber("What it does.", 0, 3)] = 3``. Checks, docstrings and
the command line's options all follow from that.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, get_args

from .checks import LONGEST, Range, checked_range, one_of, truth_value, whole_number
from .errors import InputError


@dataclass(frozen=True)
class Setting:
    help: str
    """Whole sentences, which hold for Python and for the command line alike."""

    def check(self, value: Any, name: str) -> Any:
        """The value in its plain form, or an `InputError` that calls it ``name``."""
        raise NotImplementedError

    def in_python(self) -> str:
        """Its type and limits, for a docstring."""
        raise NotImplementedError


def _limits(lowest: int, highest: int | None) -> str:
    return f"from {lowest}" + (f" to {highest:,}" if highest and highest < LONGEST else "")


@dataclass(frozen=True)
class WholeNumber(Setting):
    lowest: int
    highest: int | None = None
    none_means: str | None = None
    """If None is allowed too, a word for it."""

    def check(self, value: Any, name: str) -> int | None:
        return (
            None
            if value is None and self.none_means
            else whole_number(value, name, self.lowest, self.highest)
        )

    def limits(self) -> str:
        return _limits(self.lowest, self.highest)

    def in_python(self) -> str:
        return f"int {self.limits()}" + (f", or None for {self.none_means}" if self.none_means else "")


@dataclass(frozen=True)
class WholeNumbers(Setting):
    """One number or several."""

    singular: str
    lowest: int
    highest: int | None = None

    def check(self, value: Any, name: str) -> tuple[int, ...]:
        listed = value if isinstance(value, Iterable) else [value]
        each = f"{name}: a {self.singular}"
        if not (numbers := tuple(whole_number(number, each, self.lowest, self.highest) for number in listed)):
            raise InputError(f"{name}: at least one {self.singular} is needed")
        return numbers

    def limits(self) -> str:
        return _limits(self.lowest, self.highest)

    def in_python(self) -> str:
        return f"sequence of int {self.limits()}"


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
    """The settings of a dataclass, by name, in the order of its signature."""
    return _declared(kind)


@cache
def _declared(kind: Any) -> dict[str, Setting]:
    ordered = sorted(fields(kind), key=lambda field: field.kw_only is True)
    return {
        field.name: extra for field in ordered for extra in get_args(field.type) if isinstance(extra, Setting)
    }
