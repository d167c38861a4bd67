"""The default features: for classes, and for numbers at as many octaves as the images allow."""

from dataclasses import replace

from gputex.core.checks import LONGEST, whole_number
from gputex.core.messages import argument
from gputex.features.amt.family import AngleMeasure
from gputex.features.family import Family
from gputex.features.glcm.family import GreyCooccurrence
from gputex.features.ordinal.family import Ordinal
from gputex.features.sets import FeatureSet
from gputex.pipeline.inputs.inventory import Cohort, Inventory
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.units import divide
from gputex.pipeline.running.workers import Workers

FOR_CLASSES = "ordinal"

_SPECTRUM = AngleMeasure(2, (1, 2, 3, 5))
_MOST_OCTAVES = 6
_OBJECT_SIDE = 128
"""Taken for objects and boxes, whose sizes vary. Octaves that they lack are dropped later."""

_SMALLER = 0.6
"""New images may be smaller than the training images by this factor: the guard answers down to 0.71."""


def _octaves(family: Family, side: int) -> int:
    return min(max((int(side * _SMALLER) // family.smallest_side).bit_length(), 1), _MOST_OCTAVES)


def features_for(side: int) -> FeatureSet:
    """For samples whose shorter side is at least this long. Ordinal features are left out if they do not fit."""
    spectrum, ordinal = (replace(family, octaves=_octaves(family, side)) for family in (_SPECTRUM, Ordinal()))
    families = (spectrum, GreyCooccurrence(octaves=spectrum.octaves), ordinal)
    return FeatureSet(families if side >= ordinal.smallest_side else families[:2])


def shortest_side(source: Inventory, workers: Workers) -> int:
    """That of the whole images or objects of a job, but for those that are too small for any of the features."""
    sides = [min(page.shape) for page in FirstPass(divide(source.cases.values(), None), workers).headers]
    if source.ndim == 3:
        # Resampling changes the sides, so one octave must do; and few objects hold ordinal features.
        return min([*sides, Ordinal().smallest_side - source.has_regions])
    side = min((side for side in sides if side >= _SPECTRUM.smallest_side), default=_OBJECT_SIDE)
    return min(side, _OBJECT_SIDE) if source.has_regions else side


def recipe_for_numbers(recipe: Recipe, source: Cohort, workers: Workers | None) -> Recipe:
    """With the default features. Without ``workers`` no file is looked at."""
    if recipe.tile is not None:
        side = whole_number(recipe.tile, argument("tile"), 1, LONGEST)
    else:
        side = shortest_side(source, workers) if workers and isinstance(source, Inventory) else LONGEST
    return replace(recipe, features=features_for(side))
