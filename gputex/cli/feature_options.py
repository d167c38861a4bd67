"""The options that say which features to compute, with one for each setting that a family declares."""

import inspect
import re
from contextlib import suppress
from dataclasses import dataclass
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
from gputex.core.spacing import length_in
from gputex.features.settings import OCTAVES, all_settings, family_class
from gputex.pipeline.plan.recipe import Recipe

from .messages import option_for
from .options import OptionGroup, flag, option, two_numbers, whole_numbers


class _Option(NamedTuple):
    family: str
    name: str
    setting: Setting
    default: Any

    @property
    def spelling(self) -> str:
        return option_for(f"{self.family}.{self.name}")

    def parameter(self) -> inspect.Parameter:
        panel = all_settings()[self.family].title
        setting = self.setting
        if isinstance(setting, Flag):
            text = f"Do not {setting.help[0].lower()}{setting.help[1:]}" if self.default else setting.help
            annotation: Any = Annotated[bool, flag(panel, text, self.spelling)]
        else:
            metavar, limits = _form(setting)
            usual = getattr(setting, "unless_given", None) or _typed(self.default)
            text = " ".join(filter(None, (setting.help, limits, f"Default: {usual}." if usual else "")))
            annotation = Annotated[str | None, option(panel, text, metavar, self.spelling)]
        unset = False if isinstance(setting, Flag) else None
        name = f"{self.family}_{self.name}"
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=unset, annotation=annotation)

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
    """Return the placeholder for a setting's value, and its limits as a sentence."""
    if isinstance(setting, WholeNumbers):
        return "LIST", f"Each {setting.limits()}."
    if isinstance(setting, WholeNumber):
        other = f", or {setting.none_means}" if setting.none_means else ""
        return "N", f"{setting.limits().capitalize()}{other}."
    if isinstance(setting, OneOf):
        return "NAME", f"One of {', '.join(setting.choices)}."
    if isinstance(setting, Interval | PositiveNumber):
        return "LOW,HIGH" if isinstance(setting, Interval) else "X", ""
    raise TypeError(f"no option is known for a {type(setting).__name__}")


def _typed(value: Any) -> str:
    if not isinstance(value, tuple):
        return "" if value is None else str(value)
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
        """Return the settings that were given as options, by family. A family without any is left out."""
        found: dict[str, dict[str, Any]] = {}
        for key, given in self._given.items():
            entry = _OPTIONS[key]
            found.setdefault(entry.family, {})[entry.name] = entry.value(given)
        return found


@dataclass
class PixelOptions(OptionGroup):
    channel: Annotated[
        list[str] | None,
        option(
            "Images",
            "Channels from 0, such as 2, 0-6 or 0,2,4; a name, such as red; or all. Repeatable.",
            "BAND",
        ),
    ] = None
    value_range: Annotated[
        str | None,
        option("Images", "The intensities' range: LOW,HIGH, or image for each one's own.", "RANGE"),
    ] = None
    crop: Annotated[
        str | None, option("Images", "Leave out so many pixels at each edge.", "TOP,BOTTOM,LEFT,RIGHT")
    ] = None
    nodata: Annotated[
        str | None,
        option("Images", "Pixels of this value have no data; none, if a flat collar is real.", "VALUE|none"),
    ] = None

    def omitted(self) -> dict[str, Any]:
        """Return the arguments ``crop`` and ``nodata``. What is no number stays text, for the job to refuse."""
        nodata: float | str | None = self.nodata
        with suppress(ValueError):
            nodata = self.nodata and float(self.nodata)
        is_list = re.fullmatch(r"\s*\d+(\s*,\s*\d+)*\s*", self.crop or "")
        return {"crop": tuple(map(int, is_list[0].split(","))) if is_list else self.crop, "nodata": nodata}

    def chosen_channel(self) -> list[int | str] | None:
        return [int(given) if given.isdecimal() else given for given in self.channel or ()] or None

    def range(self) -> tuple[float, float] | str | None:
        if self.value_range in (None, "image"):
            return self.value_range
        return two_numbers(str(self.value_range), "--value-range", "0,4095, or image")


@dataclass(kw_only=True)
class FeatureOptions(OptionGroup):
    features: Annotated[
        list[str] | None,
        option("Features", f"{', '.join(all_settings())}. Repeat it to combine them.", "NAME"),
    ] = None
    tile: Annotated[int | None, option("Features", "Cut images into N×N tiles.", "N")] = None
    octaves: Annotated[int | None, option("Features", OCTAVES.help, "N")] = None
    colour: Annotated[
        bool, flag("Features", "Ordinal features and intensities of red, green and blue.", "--colour")
    ] = False
    spacing: Annotated[
        str | None,
        option(
            "Volumes",
            "Resample pixels or voxels to this side: mm, or such as 2um. Default: where they differ.",
            "LENGTH|native",
        ),
    ] = None
    interpolation: Annotated[str | None, option("Volumes", "linear (default) or cubic.", "NAME")] = None
    pixels: PixelOptions
    families: FamilyOptions

    def recipe(self) -> Recipe:
        """Return the recipe. Without --features, its families are those whose options were given, if any were."""
        settings = self.families.settings()
        names = list(dict.fromkeys(name for entry in self.features or settings for name in entry.split(",")))
        kinds = {name: family_class(name) for name in names}
        families = [kind(**settings[name]) if name in settings else name for name, kind in kinds.items()]
        if {"levels", "bin_width"} <= {name for name, value in settings.get("ibsi", {}).items() if value}:
            raise ValueError("give either --ibsi-levels or --ibsi-bin-width")
        if unused := [name for name in settings if name not in names]:
            raise ValueError(f"options for {unused[0]} features were given, but not --features {unused[0]}")
        return Recipe(
            families or None,
            self.tile,
            self.pixels.chosen_channel(),
            self.pixels.range(),
            self.octaves,
            self.colour,
            self._chosen_spacing(),
            self.interpolation,
            **self.pixels.omitted(),
        )

    def _chosen_spacing(self) -> float | str | None:
        text = self.spacing
        if text is None or text == "native":
            return text
        if (length := length_in(text)) is None:
            raise ValueError(
                f"--spacing takes one length in mm or with its unit, such as 1.5 or 2um, or native; not {text!r}"
            )
        return length
