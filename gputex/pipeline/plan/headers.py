"""Settling what the files' headers decide for a whole job: its channels, its spacing and its axes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from gputex.core.channels import ALL, RGB, Channel, numbered_channel
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some, warn
from gputex.core.spacing import (
    AXIAL,
    NATIVE,
    Resampling,
    are_alike,
    checked_length,
    geometric_mean,
    spacing_in_words,
)
from gputex.features.sets import FeatureSet
from gputex.io.images.suffixes import names_an_image
from gputex.pipeline.inputs.inventory import SEE_INSPECT

from .first_pass import FirstPass, PageHeader
from .recipe import Recipe

_Channels: TypeAlias = tuple[tuple[int, str], ...]
"""The numbers and names of some channels."""


def _by_file(first_pass: FirstPass) -> dict[str, _Channels]:
    return {page.file: page.channels for page in first_pass.headers if page.channels}


def _numbered_if_file_names(by_file: dict[str, _Channels]) -> dict[str, _Channels]:
    """Number the channels if their names are files' names that differ, as ImageJ gives them to merged channels."""
    sets = set(map(frozenset, by_file.values()))
    if len(sets) == 1 or not all(names_an_image(name) for channels in sets for _, name in channels):
        return by_file
    return {file: tuple((k, numbered_channel(k)) for k, _ in channels) for file, channels in by_file.items()}


def _check_one_set(by_file: dict[str, _Channels]) -> None:
    """Refuse files that differ in their channels, other than in order, since "all" would then have no one meaning."""
    examples = {frozenset(name.casefold() for _, name in by_file[file]): file for file in reversed(by_file)}
    if len(examples) > 1:
        files = sorted(examples.values())[:3]
        sets = (f"{file} has {some(name for _, name in by_file[file])}" for file in files)
        raise InputError(
            f"the files differ in their channels: {'; '.join(sets)}. Give the names or numbers that you want with "
            f"{argument('channel')}, or pick the files with {argument('include')}. {SEE_INSPECT}"
        )


def settle_channels(
    features: FeatureSet, asked: Channel, first_pass: FirstPass
) -> tuple[FeatureSet, Channel]:
    """Return the features for each channel, and the channels. One that has a name is sought by it in every file."""
    if features.channels or not (asked == ALL or isinstance(asked, tuple)):
        return features, asked
    # Red, green and blue have the same names in any file, so a few files will do.
    by_file = _by_file(first_pass.of_few_cases()) if asked == RGB else {}
    by_file = by_file or _by_file(first_pass)
    if not by_file:  # every file will fail, and name its cause
        return features.for_channels(list(map(str, asked))) if isinstance(asked, tuple) else features, asked
    if asked == ALL:
        by_file = _numbered_if_file_names(by_file)
        _check_one_set(by_file)
    channels = next(iter(by_file.values()))
    if len(set(channels)) < len(channels):
        raise InputError(f"{argument('channel')} names {Counter(channels).most_common(1)[0][0][1]} twice")
    chosen = [number if name == numbered_channel(number) else name for number, name in channels]
    if isinstance(asked, tuple) and len(set(by_file.values())) > 1:  # numbers then stay numbers
        pairs = zip(asked, chosen, strict=True)
        chosen = [given if isinstance(given, int) else named for given, named in pairs]
        numbers = [k for k, given in enumerate(asked) if isinstance(given, int)]
        if any(len({found[k] for found in by_file.values()}) > 1 for k in numbers):
            warn(
                f"The files have different names for the same {argument('channel')} number; names would match them up."
            )
    if len(chosen) == 1:
        return features, chosen[0]
    names = [channel if isinstance(channel, str) else numbered_channel(channel) for channel in chosen]
    return features.for_channels(names), tuple(chosen)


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
    size = geometric_mean(medians)
    usual = spacing_in_words(medians)
    tolerant = len(medians) == 3 and all(map(are_alike, [*spacings.tolist(), *spacings.T.tolist()]))
    if tolerant:
        inform(f"The voxels are all near {usual}, so they are taken as they are.")
    else:
        inform(
            f"The {'volumes' if medians[2:] else 'images'} are resampled to a spacing of {spacing_in_words([size])}, "
            f"from a median of {usual}; {argument('spacing')} replaces it."
        )
    return Resampling(size, interpolation, tolerant)


def _warn_of_unlike_pixels(headers: Sequence[PageHeader]) -> None:
    sides = [side for page in headers if page.spacing for side in page.spacing[1:]]
    if sides and not are_alike(sides):
        warn(
            f"The slices are taken as they are, although their pixels measure {spacing_in_words([min(sides)])} to "
            f"{spacing_in_words([max(sides)])}. "
            f"Texture is not comparable across sizes; {argument('spacing')} gives them one."
        )


def _check_spacing(recipe: Recipe) -> None:
    """Refuse a spacing or an interpolation that is known to be wrong before any file is read."""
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


def _for_volumes(recipe: Recipe, in_slices: bool, first_pass: FirstPass) -> Resampling:
    interpolation = recipe.interpolation or "linear"
    if recipe.spacing is None and in_slices:
        _warn_of_unlike_pixels(first_pass.headers)
        return Resampling()
    if recipe.spacing is None:
        return _measured(first_pass.headers, interpolation)
    if recipe.spacing == NATIVE:
        return Resampling()
    return Resampling(checked_length(recipe.spacing), interpolation, in_slices=in_slices)


def _for_flat_images(recipe: Recipe, first_pass: FirstPass) -> Resampling | None:
    """Return how flat images are resampled: unasked, only if their spacings differ, and never for a map."""
    interpolation = recipe.interpolation or "linear"
    if recipe.spacing is not None:
        return None if recipe.spacing == NATIVE else Resampling(checked_length(recipe.spacing), interpolation)
    headers = [] if first_pass.is_for_map else first_pass.of_cases_with_spacing().headers
    lengths = [length for page in headers for length in page.spacing or ()]
    return _measured(headers, interpolation) if lengths and not are_alike(lengths) else None


def settle_spacing(recipe: Recipe, features: FeatureSet, first_pass: FirstPass) -> Resampling | None:
    """Return how the job's files are resampled, or None for flat images that are taken as they are."""
    _check_spacing(recipe)
    if isinstance(recipe.spacing, Resampling):
        return recipe.spacing
    if features.ndim == 2:
        return _for_flat_images(recipe, first_pass)
    voxels = _for_volumes(recipe, _goes_by_slices(features), first_pass)
    return replace(voxels, axes=_usual_axes(first_pass.headers)) if features.has_directions else voxels
