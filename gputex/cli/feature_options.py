"""The options that say which features to compute."""

import re
from dataclasses import dataclass, replace
from typing import Annotated, Any

from gputex.pipeline.settings import Recipe

from .options import option, whole_numbers


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


@dataclass
class RankletOptions:
    windows: Annotated[
        str | None, option("Ranklets", "Even windows. Default: 4,6,8,10,12,14,26.", "LIST")
    ] = None
    no_average: Annotated[
        bool, option("Ranklets", "Keep the three orientations apart.", None, "--no-average")
    ] = False

    def settings(self) -> dict[str, Any]:
        return _given(
            windows=whole_numbers(self.windows, "--windows"), average=False if self.no_average else None
        )


@dataclass
class AMTOptions:
    amt_mode: Annotated[int | None, option("AMT", "0, 1, 2 or 3 (default).", "N")] = None
    amt_scales: Annotated[str | None, option("AMT", "Default: 1-30.", "LIST")] = None
    amt_samples: Annotated[
        str | None, option("AMT", "Origins for each scale and angle (default: 1000), or all.", "N")
    ] = None
    amt_seed: Annotated[int | None, option("AMT", "Seeds the origins. Default: 0.", "N")] = None
    amt_directions: Annotated[
        int | None, option("AMT", "Angles go in steps of 180° / N. Default: 4.", "N")
    ] = None
    amt_border: Annotated[str | None, option("AMT", "inside (default) or reflect.", "NAME")] = None
    amt_step: Annotated[str | None, option("AMT", "euclidean (default) or chessboard.", "NAME")] = None
    amt_geometry: Annotated[str | None, option("AMT", "linear (default), or circle in mode 0.", "NAME")] = (
        None
    )

    def settings(self) -> dict[str, Any]:
        given = _given(**{name.removeprefix("amt_"): value for name, value in vars(self).items()})
        if self.amt_scales is not None:
            given["scales"] = whole_numbers(self.amt_scales, "--amt-scales")
        if self.amt_samples is not None:
            if not (self.amt_samples == "all" or self.amt_samples.isdecimal()):
                raise ValueError(f"--amt-samples takes a whole number or all, not {self.amt_samples!r}")
            given["samples"] = None if self.amt_samples == "all" else int(self.amt_samples)
        return given


@dataclass
class GLCMOptions:
    glcm_distances: Annotated[str | None, option("Co-occurrence", "Default: 1.", "LIST")] = None
    glcm_levels: Annotated[
        int | None, option("Co-occurrence", "Grey levels, up to 256. Default: 32.", "N")
    ] = None
    glcm_statistics: Annotated[
        str | None, option("Co-occurrence", "haralick (default) or moments.", "NAME")
    ] = None

    def settings(self) -> dict[str, Any]:
        distances = whole_numbers(self.glcm_distances, "--glcm-distances")
        return _given(distances=distances, levels=self.glcm_levels, statistics=self.glcm_statistics)


@dataclass
class PixelOptions:
    channel: Annotated[str | None, option("Images", "One band, from 0; or red, green or blue.", "BAND")] = (
        None
    )
    value_range: Annotated[
        str | None, option("Images", "For glcm and amt: LOW,HIGH, or image for each one's own.", "RANGE")
    ] = None

    def band(self) -> int | str | None:
        return int(self.channel) if self.channel and self.channel.isdecimal() else self.channel

    def range(self) -> tuple[float, float] | str | None:
        if self.value_range in (None, "image"):
            return self.value_range
        try:
            low, high = map(float, re.split(r"\s*(?:,|:|\.\.|(?<=\d)-|\s)\s*", str(self.value_range).strip()))
        except ValueError:
            raise ValueError(
                f"--value-range takes LOW,HIGH such as 0,4095, or image; not {self.value_range!r}"
            ) from None
        return low, high


@dataclass(kw_only=True)
class FeatureOptions:
    features: Annotated[
        list[str] | None,
        option("Features", "ordinal, ranklet, amt or glcm. Repeat it to combine them.", "NAME"),
    ] = None
    tile: Annotated[int | None, option("Features", "Cut images into N×N tiles.", "N")] = None
    pixels: PixelOptions
    ranklet: RankletOptions
    amt: AMTOptions
    glcm: GLCMOptions

    def recipe(self) -> Recipe:
        """Without --features, the families whose options were given; without those, the job's own choice."""
        from gputex.features.families import as_family

        settings = {
            "ranklet": self.ranklet.settings(),
            "amt": self.amt.settings(),
            "glcm": self.glcm.settings(),
        }
        set_up = [name for name, given in settings.items() if given]
        names = list(dict.fromkeys(name for entry in self.features or set_up for name in entry.split(",")))
        families = [replace(as_family(name), **settings.get(name, {})) for name in names]
        if unused := [name for name in set_up if name not in names]:
            raise ValueError(f"options for {unused[0]} features were given, but not --features {unused[0]}")
        return Recipe(families or None, self.tile, self.pixels.band(), self.pixels.range())
