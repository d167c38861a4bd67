"""A job's plan, which determines all its numbers. It is settled first from the headers, and then from the pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gputex import __version__
from gputex.core.arrays import Array
from gputex.core.channels import ALL, Channel, checked_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.omission import Omission
from gputex.core.origin import Origin
from gputex.core.spacing import Resampling
from gputex.features.requests import as_feature_set, channel_axis_of, ndim_of
from gputex.features.sets import FeatureSet
from gputex.pipeline.inputs.view import View

from .first_pass import FirstPass
from .headers import settle_channels, settle_spacing
from .ranges import settle_ranges
from .recipe import Recipe


@dataclass(frozen=True)
class Plan:
    features: FeatureSet
    """The features, with their intensity ranges."""

    tile: int | None
    channel: Channel
    backend: str

    depths: tuple[str, ...]
    """The depths of the files, if the features depend on an intensity range."""

    range_measured: bool
    """Whether a range came from the pixels, so that it must be stored with the result."""

    resampling: Resampling | None = None
    """How the files are resampled, or None for flat images that are taken as they are."""

    origin: Origin = field(default_factory=Origin)
    """The origin of the training files, if the job applies a model."""

    eight_bit_example: str | None = None
    """A file of 8 bits, if all are presumed to be like it. Each is then checked only when it is read."""

    omission: Omission = Omission()
    takes_small_images: bool = False
    """Whether an image that holds no tile, but is about as large as one, is a sample. Otherwise it fails."""

    def tile_for(self, shape: tuple[int, ...]) -> int | None:
        """Return the side of the tiles into which a page of this shape is cut, or None if it stays whole."""
        is_small = self.tile and min(shape) < self.tile and max(shape) < 2 * self.tile
        return None if is_small and self.takes_small_images else self.tile

    @property
    def view(self) -> View:
        return View(self.channel, self.resampling, self.origin, self.omission)

    def reduced(self, octaves: Sequence[int], X: Array) -> tuple["Plan", Array]:
        """Return the plan with only so many octaves of each family (0 drops it), and those columns of ``X``."""
        features, X = self.features.reduced(octaves, X)
        return replace(self, features=features, depths=self.depths if features.ranges else ()), X

    def description(self) -> dict[str, Any]:
        """Return the plan as values for JSON. Tables, maps and checkpoints all store this."""
        stored: dict[str, Any] = {"gputex": __version__, "backend": self.backend}
        stored |= {"features": self.features.description(), "tile": self.tile, "channel": self.channel}
        stored |= self.resampling.description() if self.resampling else {}
        stored |= self.omission.description()
        families = self.features.by_channel[0].families
        if facts := [{"family": family.family, **family.facts()} for family in families if family.facts()]:
            stored["reported"] = facts
        return stored


def ndim_asked(recipe: Recipe) -> int | None:
    """Return the number of axes that a model's features or transformers for volumes demand, or else None."""
    if isinstance(recipe.features, FeatureSet):
        return recipe.features.ndim
    return 3 if ndim_of(recipe.features) == 3 else None


def checked_features(recipe: Recipe, ndim: int) -> FeatureSet:
    """Return the recipe's features, after checking that its tiles are large enough for them."""
    features = as_feature_set(recipe.features).with_ndim(ndim)
    if not isinstance(recipe.features, FeatureSet):  # which is settled, as a model's is
        features = FeatureSet(tuple(family.beside(features.families) for family in features.families))
    if channel_axis_of(recipe.features) is not None:
        raise InputError(
            f"files have no channel_axis; give the recipe {argument('channel', repr(ALL))} instead"
        )
    if recipe.octaves is not None:
        features = features.with_octaves([recipe.octaves] * len(features.families))
    return features.checked_for_tile(recipe.tile)


class Outline(NamedTuple):
    """What the headers settle. It is enough to know a map's size, before any pixel is read."""

    recipe: Recipe
    features: FeatureSet
    view: View
    first_pass: FirstPass


def outline(recipe: Recipe, first_pass: FirstPass, origin: Origin = Origin()) -> Outline:
    """Settle the channels and the spacing from the files' headers. ``origin`` is that of a model's training files."""
    features = checked_features(recipe, first_pass.ndim)
    first_pass = replace(first_pass, channel=checked_channel(recipe.channel))
    features, channel = settle_channels(features, first_pass.channel, first_pass)
    view = View(channel, settle_spacing(recipe, features, first_pass), origin, recipe.omission)
    return Outline(recipe, features, view, first_pass)


def settle(outlined: Outline, backend_for: Callable[[FeatureSet], str]) -> Plan:
    """Complete a plan with its intensity ranges, which may need the pixels, and with its backend."""
    recipe, features, view, first_pass = outlined
    features, depths, measured, example = settle_ranges(features, recipe.value_range, view, first_pass)
    tile = recipe.tile and int(recipe.tile)
    backend = backend_for(features)
    return Plan(
        features,
        tile,
        view.channel,
        backend,
        depths,
        measured,
        view.resampling,
        view.origin,
        example,
        view.omission,
    )
