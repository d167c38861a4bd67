"""All that determines a job's numbers."""

from dataclasses import dataclass
from typing import Any

from gputex import __version__
from gputex.core.channels import ALL, Channel
from gputex.core.checks import LONGEST, whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.spacing import Resampling
from gputex.features.requests import as_feature_set, channel_axis_of, ndim_of
from gputex.features.sets import FeatureSet

from .settings import Recipe


@dataclass(frozen=True)
class Plan:
    features: FeatureSet
    """With their intensity ranges."""

    tile: int | None
    channel: Channel
    backend: str

    depths: tuple[str, ...]
    """Those of the files, where they matter."""

    range_measured: bool
    """Whether a range came from the pixels, so that it must be stored with the result."""

    lenient: bool = False
    """Whether an image that is too small only for the coarse octaves gives NaN, rather than a failure."""

    resampling: Resampling | None = None
    """For volumes."""

    def description(self) -> dict[str, Any]:
        """For JSON."""
        chosen = {"features": self.features.description(), "tile": self.tile, "channel": self.channel}
        chosen |= self.resampling.description() if self.resampling else {}
        facts = [
            {"family": own.family, **own.facts()}
            for own in self.features.by_channel[0].families
            if own.facts()
        ]
        return {
            "gputex": __version__,
            "backend": self.backend,
            **chosen,
            **({"reported": facts} if facts else {}),
        }


def ndim_asked(recipe: Recipe) -> int | None:
    """That of a model's features, or of transformers for volumes. Any others follow the files."""
    return (
        recipe.features.ndim
        if isinstance(recipe.features, FeatureSet)
        else 3
        if ndim_of(recipe.features) == 3
        else None
    )


def checked_features(recipe: Recipe, ndim: int) -> FeatureSet:
    """The recipe's features, once its tiles are known to be large enough for them."""
    features, tile = as_feature_set(recipe.features).with_ndim(ndim), recipe.tile
    if channel_axis_of(recipe.features) is not None:
        raise InputError(
            f"files have no channel_axis; give the recipe {argument('channel', repr(ALL))} instead"
        )
    if recipe.octaves is not None:
        features = features.with_octaves([recipe.octaves] * len(features.families))
    if tile is not None and not features.fits((whole_number(tile, argument("tile"), 1, LONGEST),) * ndim):
        least = features.smallest_side
        raise InputError(
            f"a tile of {tile} pixels is too small for these features, which need {least}; "
            f"give a larger {argument('tile')}, or other features, windows, scales or octaves"
        )
    return features
