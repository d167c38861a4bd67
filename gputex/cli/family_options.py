"""An option for each setting that a family declares."""

import inspect
from typing import Annotated, Any, NamedTuple

from gputex.core.settings import (
    Flag,
    Interval,
    OneOf,
    PositiveNumber,
    Setting,
    ValueRange,
    WholeNumber,
    WholeNumbers,
    declared,
)
from gputex.features.catalogue import all_settings

from .groups import OptionGroup
from .options import option, two_numbers, whole_numbers
from .spelling import option_for


class _Option(NamedTuple):
    family: str
    name: str
    setting: Setting
    default: Any

    @property
    def spelling(self) -> str:
        return option_for(f"{self.family}.{self.name}")

    def parameter(self) -> inspect.Parameter:
        panel, setting = all_settings()[self.family].title, self.setting
        if isinstance(setting, Flag):
            text = f"Do not {setting.help[0].lower()}{setting.help[1:]}" if self.default else setting.help
            annotation: Any = Annotated[bool, option(panel, text, None, self.spelling)]
        else:
            metavar, limits = _form(setting)
            usual = getattr(setting, "unless_given", None) or (
                self.default is not None and _typed(self.default)
            )
            text = " ".join(filter(None, (setting.help, limits, f"Default: {usual}." if usual else "")))
            annotation = Annotated[str | None, option(panel, text, metavar, self.spelling)]
        unset = False if isinstance(setting, Flag) else None
        return inspect.Parameter(
            f"{self.family}_{self.name}", inspect.Parameter.KEYWORD_ONLY, default=unset, annotation=annotation
        )

    def value(self, given: Any) -> Any:
        setting = self.setting
        if isinstance(setting, Flag):
            return not self.default
        if isinstance(setting, WholeNumbers):
            return whole_numbers(given, self.spelling)
        if isinstance(setting, WholeNumber):
            try:
                return None if given == setting.none_means else int(given)
            except ValueError:
                other = f" or {setting.none_means}" if setting.none_means else ""
                raise ValueError(f"{self.spelling} takes a whole number{other}, not {given!r}") from None
        if isinstance(setting, Interval):
            return two_numbers(given, self.spelling, "-1000,400 or 0,inf")
        if isinstance(setting, PositiveNumber):
            try:
                return float(given)
            except ValueError:
                raise ValueError(f"{self.spelling} takes a number, not {given!r}") from None
        return given


def _form(setting: Setting) -> tuple[str, str]:
    """The placeholder for its value, and its limits as a sentence."""
    if isinstance(setting, WholeNumbers):
        return "LIST", f"Each {setting.limits()}."
    if isinstance(setting, WholeNumber):
        return "N", setting.limits().capitalize() + (
            f", or {setting.none_means}." if setting.none_means else "."
        )
    if isinstance(setting, OneOf):
        return "NAME", f"One of {', '.join(setting.choices)}."
    if isinstance(setting, Interval | PositiveNumber):
        return "LOW,HIGH" if isinstance(setting, Interval) else "X", ""
    raise TypeError(f"no option is known for a {type(setting).__name__}")


def _typed(value: Any) -> str:
    if not isinstance(value, tuple):
        return str(value)
    unbroken = len(value) > 2 and value == tuple(range(value[0], value[-1] + 1))
    return f"{value[0]}-{value[-1]}" if unbroken else ",".join(map(str, value))


_OPTIONS = {
    f"{family}_{name}": _Option(family, name, setting, getattr(kind, name))
    for family, kind in all_settings().items()
    for name, setting in declared(kind).items()
    if not isinstance(setting, ValueRange)  # one option serves all families
}


class FamilyOptions(OptionGroup):
    __signature__ = inspect.Signature([entry.parameter() for entry in _OPTIONS.values()])

    def __init__(self, **given: Any) -> None:
        self._given = {key: value for key, value in given.items() if value not in (None, False)}

    def settings(self) -> dict[str, dict[str, Any]]:
        """For each family of which an option was given, the settings that were."""
        found: dict[str, dict[str, Any]] = {}
        for key, given in self._given.items():
            entry = _OPTIONS[key]
            found.setdefault(entry.family, {})[entry.name] = entry.value(given)
        return found
