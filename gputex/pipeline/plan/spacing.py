"""Finding one size of pixel or voxel, and one set of axes, for all the files of a job: texture depends on both."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gputex.core.axes import AXIAL
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, warn
from gputex.core.spacing import (
    NATIVE,
    Resampling,
    are_alike,
    checked_length,
    geometric_mean,
    spacing_in_words,
)
from gputex.features.sets import FeatureSet

from .first_pass import FirstPass, PageHeader
from .recipe import Recipe


def _goes_by_slices(features: FeatureSet) -> bool:
    kinds = {family.goes_by_slices() for family in features.families}
    if len(kinds) > 1:
        raise InputError(
            "features that go slice by slice need another grid than the others; run a job for each"
        )
    return kinds.pop()


def _measured(headers: Sequence[PageHeader], interpolation: str) -> Resampling:
    each = [page.spacing for page in headers]
    spacings = np.array(list(filter(None, each)))
    if not len(spacings):
        if each:
            inform("The files do not say how large their voxels are, so these are taken for cubes.")
        return Resampling()
    medians = np.median(spacings, axis=0).tolist()
    size, usual = geometric_mean(medians), spacing_in_words(medians)
    if tolerant := len(medians) == 3 and all(
        are_alike(lengths) for lengths in [*spacings.tolist(), *spacings.T.tolist()]
    ):
        inform(f"The voxels are all near {usual}, so they are taken as they are.")
    else:
        inform(
            f"The {'volumes' if medians[2:] else 'images'} are resampled to a spacing of {size:g} mm, "
            f"from a median of {usual}; {argument('spacing')} replaces it."
        )
    return Resampling(size, interpolation, tolerant)


def _name_unlike_pixels(headers: Sequence[PageHeader]) -> None:
    sides = [side for page in headers if page.spacing for side in page.spacing[1:]]
    if sides and not are_alike(sides):
        warn(
            f"The slices are taken as they are, although their pixels measure {min(sides):g} to {max(sides):g} mm. "
            f"Texture is not comparable across sizes; {argument('spacing')} gives them one."
        )


def check_spacing(recipe: Recipe) -> None:
    """All that can be known before a file is read."""
    if recipe.spacing == NATIVE and recipe.interpolation is not None:
        raise InputError(
            f"{argument('spacing', repr(NATIVE))} resamples nothing; leave out {argument('interpolation')}"
        )
    if not (recipe.spacing in (None, NATIVE) or isinstance(recipe.spacing, Resampling)):
        checked_length(recipe.spacing)
    Resampling(interpolation=recipe.interpolation or "linear")


def _usual_axes(headers: Sequence[PageHeader]) -> str | None:
    counts = Counter(page.axes for page in headers if page.axes)
    usual = max(sorted(counts), key=lambda axes: (counts[axes], axes == AXIAL), default=None)
    if usual and len(counts) > 1:
        inform(
            f"{counts.total() - counts[usual]} volumes are stored along other axes than the usual ones, {usual}. "
            "Their samples are turned, so that a direction means the same in all."
        )
    return usual


def _voxels(recipe: Recipe, in_slices: bool, first_pass: FirstPass) -> Resampling:
    interpolation = recipe.interpolation or "linear"
    if recipe.spacing is None and in_slices:
        _name_unlike_pixels(first_pass.headers)
        return Resampling()
    if recipe.spacing is None:
        return _measured(first_pass.headers, interpolation)
    if recipe.spacing == NATIVE:
        return Resampling()
    return Resampling(checked_length(recipe.spacing), interpolation, in_slices=in_slices)


def _pixels(recipe: Recipe, first_pass: FirstPass) -> Resampling | None:
    """Flat images are resampled only where their sizes call for it. The map of one stays on its own grid."""
    interpolation = recipe.interpolation or "linear"
    if recipe.spacing is not None:
        return None if recipe.spacing == NATIVE else Resampling(checked_length(recipe.spacing), interpolation)
    headers = [] if first_pass.is_for_map else first_pass.of_cases_with_spacing().headers
    lengths = [length for page in headers for length in page.spacing or ()]
    return _measured(headers, interpolation) if lengths and not are_alike(lengths) else None


def settle_spacing(recipe: Recipe, features: FeatureSet, first_pass: FirstPass) -> Resampling | None:
    """None for flat images that are taken as they are."""
    check_spacing(recipe)
    if isinstance(recipe.spacing, Resampling):
        return recipe.spacing
    if features.ndim == 2:
        return _pixels(recipe, first_pass)
    voxels = _voxels(recipe, _goes_by_slices(features), first_pass)
    return replace(voxels, axes=_usual_axes(first_pass.headers)) if features.has_directions else voxels
