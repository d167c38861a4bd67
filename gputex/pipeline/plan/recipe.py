"""What a job computes, as its user states it. Importing this costs nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gputex.core.channels import ALL, RGB, Channel, checked_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.omission import Omission
from gputex.core.spacing import NATIVE, Resampling

if TYPE_CHECKING:
    from gputex.pipeline.protocol import Predictor

FEATURES_FOR_COLOUR = ["ordinal", "intensity"]


@dataclass(frozen=True)
class Recipe:
    """How an image becomes rows of features.

    Parameters
    ----------
    features : transformer, str, or a list of them, optional
        By default the job's own choice.
    tile : int, optional
        Cut the images into squares of this side, dropping what is left over at the right and the bottom.
    channel : int, str, a list of them, or "all", optional
        Instead of the luma, take channels by their numbers from 0, or by their names, such as "red" or "DAPI".
    value_range : (low, high) or "image", optional
        For features that depend on the intensities. By default it is found from the files.
    octaves : int, optional
        For every family: its features again on the image halved, and halved again, at this many sizes in all.
    colour : bool
        The features that do best on colour photographs: ordinal ones and intensities of red, green and blue, or of
        the channels that are given.
    spacing : float or "native", optional
        Resample to square pixels or cubic voxels of this side in mm, or not at all. By default files are resampled
        where their spacings differ from each other, or between their axes, by more than 10 %.
    interpolation : {"linear", "cubic"}, optional
        How they are resampled; by default linearly.
    crop : (top, bottom, left, right), optional
        Leave out so many pixels at each edge. A data bar that a microscope's file names is left out too, unless all
        four are 0.
    nodata : float or "none", optional
        Pixels of this value have no data. "none" says that a flat collar is a part of the scene.
    """

    features: Any = None
    tile: int | None = None
    channel: int | str | Sequence[int | str] | None = None
    value_range: tuple[float, float] | str | None = None
    octaves: int | None = None
    colour: bool = False
    spacing: float | str | Resampling | None = None
    interpolation: str | None = None
    crop: Sequence[int] | None = None
    nodata: float | str | None = None

    @property
    def omission(self) -> Omission:
        return Omission.checked(self.crop, self.nodata)

    def omitting(self, learnt: Omission) -> "Recipe":
        """Return the recipe with a model's margins and fill value, where it has none of its own."""
        return replace(self, **learnt.description() | self.omission.description())

    def spelt_out(self) -> "Recipe":
        """Return the recipe with its channels checked, and with ``colour`` replaced by what it stands for."""
        channel = checked_channel(self.channel)
        if not self.colour:
            return replace(self, channel=channel)
        if self.features is not None:
            raise InputError(
                f"{argument('colour', True)} brings its own features; for others on every channel, "
                f"give {argument('channel', repr(ALL))} instead"
            )
        channel = RGB if channel is None else channel
        return replace(self, features=FEATURES_FOR_COLOUR, channel=channel, colour=False)

    def for_model(self, model: "Predictor") -> "Recipe":
        """Return the recipe with the model's features, tile size and spacing, and by default with its channel."""
        if self.spacing is not None or self.interpolation is not None:
            raise InputError(f"a model brings its own {argument('spacing')} and {argument('interpolation')}")
        return replace(
            self.omitting(model.omission),
            features=model.features,
            tile=model.tile or self.tile,
            channel=self.channel_for(model.channel, len(model.features.by_channel)),
            spacing=model.resampling or NATIVE,
        )

    def channel_for(self, learnt: Channel, count: int) -> Channel:
        """Return the ``count`` channels for a model: those that it ``learnt`` from, unless the recipe names others."""
        channel = checked_channel(self.channel)
        channel = learnt if channel is None or (channel == ALL and count > 1) else channel
        if channel == ALL or (len(channel) if isinstance(channel, tuple) else 1) != count:
            raise InputError(
                f"the model takes {count} channel{'s' * (count > 1)}; name as many with {argument('channel')}, or none"
            )
        return channel

    @property
    def leaves_features_open(self) -> bool:
        """Whether the user has named no features, but at most asked for colour."""
        return self.features is None or self.features is FEATURES_FOR_COLOUR

    @property
    def asks_for_tiles(self) -> bool:
        """Whether it has settings that, in segmenting, only a model of tiles can use."""
        return not (self.features is None and self.tile is None and self.octaves is None)

    def with_default(self, features: str | list[str]) -> "Recipe":
        return self if self.features is not None else replace(self, features=features)


def as_recipe(recipe: Recipe | str | Sequence[str]) -> Recipe:
    """Return the recipe, or one with the features that stand in its place."""
    return recipe if isinstance(recipe, Recipe) else Recipe(recipe)
