"""The options that say which features to compute."""

from dataclasses import dataclass
from typing import Annotated

from gputex.features.catalogue import all_settings, family_class
from gputex.features.settings import OCTAVES
from gputex.pipeline.plan.recipe import Recipe

from .family_options import FamilyOptions
from .groups import OptionGroup
from .options import option, two_numbers


@dataclass
class PixelOptions(OptionGroup):
    channel: Annotated[
        list[str] | None,
        option(
            "Images", "A channel's number from 0, or its name, such as red. Repeat it, or give all.", "BAND"
        ),
    ] = None
    value_range: Annotated[
        str | None,
        option("Images", "The intensities' range: LOW,HIGH, or image for each one's own.", "RANGE"),
    ] = None

    def chosen_channel(self) -> list[int | str] | None:
        return (
            [int(given) if given.isdecimal() else given for given in self.channel] if self.channel else None
        )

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
        bool, option("Features", "Ordinal features and intensities of red, green and blue.", None, "--colour")
    ] = False
    spacing: Annotated[
        str | None,
        option("Volumes", "Resample pixels or voxels to this side. Default: where they differ.", "MM|native"),
    ] = None
    interpolation: Annotated[str | None, option("Volumes", "linear (default) or cubic.", "NAME")] = None
    pixels: PixelOptions
    families: FamilyOptions

    def recipe(self) -> Recipe:
        """Without --features, the families whose options were given; without those, the job's own choice."""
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
        )

    def _chosen_spacing(self) -> float | str | None:
        try:
            return (
                self.spacing
                if self.spacing in (None, "native")
                else float(str(self.spacing).removesuffix("mm"))
            )
        except ValueError:
            raise ValueError(
                f"--spacing takes one length in mm, such as 1.5, or native; not {self.spacing!r}"
            ) from None
