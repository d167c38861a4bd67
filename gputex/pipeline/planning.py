"""Settling a job's plan, once and for tables and maps alike."""

from collections.abc import Sequence
from dataclasses import replace

from .channels import settle_channels
from .plan import Plan, checked_features
from .ranges import settle_ranges
from .settings import Recipe
from .sources import Sources
from .spacing import settle_spacing
from .workers import Workers


def resolve(
    recipe: Recipe,
    sources: Sources,
    workers: Workers,
    trained_on: Sequence[str] = (),
    *,
    one_image: bool = False,
) -> Plan:
    """``workers`` are to compute the features, and ``trained_on`` holds the depths that a model expects.

    With ``one_image``, as for a map, the range "image" is that of all the sources and not of each sample.
    """
    features, channel = settle_channels(checked_features(recipe, sources.ndim), sources)
    sources = replace(sources, channel=channel)
    resampling = settle_spacing(recipe, features, sources)
    settled = settle_ranges(features, recipe.value_range, sources, trained_on, one_image)
    backend = workers.backend_for(settled.features)
    tile = recipe.tile and int(recipe.tile)
    return Plan(
        settled.features, tile, channel, backend, settled.depths, settled.measured, resampling=resampling
    )
