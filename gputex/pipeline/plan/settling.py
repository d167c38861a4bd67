"""Settling a job's plan, once and for tables and maps alike: first from the headers, and then from the pixels."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gputex.core.channels import checked_channel
from gputex.core.origin import Origin
from gputex.features.sets import FeatureSet
from gputex.pipeline.inputs.scene import View

from .channels import settle_channels
from .first_pass import FirstPass
from .plan import Plan, checked_features
from .ranges import settle_ranges
from .recipe import Recipe
from .spacing import settle_spacing


class Outline(NamedTuple):
    """What the headers settle. It is enough to know a map's size, before any pixel is read."""

    recipe: Recipe
    features: FeatureSet
    view: View
    first_pass: FirstPass


def outline(recipe: Recipe, first_pass: FirstPass, origin: Origin = Origin()) -> Outline:
    """``origin`` is that of a model's training files."""
    features = checked_features(recipe, first_pass.ndim)
    first_pass = replace(first_pass, channel=checked_channel(recipe.channel))
    features, channel = settle_channels(features, first_pass.channel, first_pass)
    return Outline(
        recipe, features, View(channel, settle_spacing(recipe, features, first_pass), origin), first_pass
    )


def settle(
    outlined: Outline,
    backend_for: Callable[[FeatureSet], str],
) -> Plan:
    """The rest of the plan, which may need the pixels."""
    recipe, features, view, first_pass = outlined
    features, depths, measured, example = settle_ranges(features, recipe.value_range, view, first_pass)
    tile = recipe.tile and int(recipe.tile)
    return Plan(
        features,
        tile,
        view.channel,
        backend_for(features),
        depths,
        measured,
        view.resampling,
        view.origin,
        example,
    )
