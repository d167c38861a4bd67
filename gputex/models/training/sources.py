"""Where a job that learns gets its samples, from images or from a table; and which features it takes by default."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from gputex.core.checks import LONGEST, whole_number
from gputex.core.errors import Failure, InputError, NothingDone, cause_of
from gputex.core.messages import argument, inform, some
from gputex.features.amt.family import AngleMeasure
from gputex.features.family import Family
from gputex.features.glcm.family import GreyCooccurrence
from gputex.features.ordinal.family import Ordinal
from gputex.features.sets import FeatureSet
from gputex.io import tables
from gputex.io.labels.lookup import Lookup, Slices, stored_slice_finder
from gputex.models.canvas import counts_of
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.discovery import by_name, discover
from gputex.pipeline.inputs.images import Images, Paths, as_images
from gputex.pipeline.inputs.inventory import Cohort, Inventory
from gputex.pipeline.inputs.labelling import (
    read_table,
    with_folder_classes,
    with_table_labels,
    without_group_of_files,
)
from gputex.pipeline.inputs.parts import Part, strip_rows
from gputex.pipeline.inputs.scene import open_scenes
from gputex.pipeline.inputs.search import Selection
from gputex.pipeline.inputs.shapes import drawn_on_each
from gputex.pipeline.inputs.view import View
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import ndim_asked
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.units import divide
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.stored import FeatureTable, read_feature_table

Source: TypeAlias = Inventory | FeatureTable

FEATURES_FOR_CLASSES = ["ordinal"]

_SPECTRUM = AngleMeasure(2, (1, 2, 3, 5))
_MOST_OCTAVES = 6
_OBJECT_SIDE = 128
"""This side is assumed for objects and boxes, whose sizes vary. Octaves that they lack are dropped later."""

_SMALLER = 0.6
"""New images may be smaller than the training images by this factor: the guard answers down to 0.71."""


def labelled_source(images: Images | Paths, recipe: Recipe, ndim: int | None = None) -> Source:
    images = as_images(images)
    source: Source
    if Path(images.root).suffix.lower() in tables.SUFFIXES and Path(images.root).is_file():
        source = _labelled_table(images, recipe)
    else:
        ndim = ndim or ndim_asked(recipe)
        source = discover(images, need="needed", tile=recipe.tile, ndim=ndim).checked()
        if (
            not source.place_columns
            and source.table is None
            and source.ndim == 2
            and not any("/" in name for name in source.cases)
        ):
            _check_masks_are_no_classes(list(source.cases.values()))
    if not source.is_labelled and any(case.has_outlines for case in source.cases.values()):
        if failures := _failures_of_outlines(source):
            raise NothingDone([*source.failures, *failures])
        raise NothingDone(
            source.failures,
            f"the shapes have no classes, or only one; name their attribute with {argument('class_field')}",
        )
    if not source.is_labelled:
        raise NothingDone(
            source.failures,
            f"the images in {images.root} have no classes: put them into one sub-folder per class, list them with "
            f"{argument('labels')}, or give {argument('tile')} to make each file a class",
        )
    return source


def _failures_of_outlines(source: Cohort) -> list[Failure]:
    """Return why outlines cannot be read, which may be why they gave no classes."""
    failures = []
    for case in source.cases.values():
        try:
            with open_scenes(case, View(0), Part(0, 1)) as scenes:
                next(scenes)
        except (ValueError, OSError) as error:
            failures.append(Failure(case.name, cause_of(error)))
    return failures


def _values_of_mask(case: Case) -> set[int]:
    with suppress(ValueError, OSError), open_scenes(case, View(0), Part(0, 1)) as scenes:  # reported later
        scene = next(scenes)
        if scene.objects:
            strips = Part().strips(scene.shape, strip_rows(scene.source, 1))
            return {value for strip in strips for value in counts_of(scene.objects.labels(strip))} - {0}
    return set()


def _check_masks_are_no_classes(cases: Sequence[Case]) -> None:
    """Refuse masks whose values look like classes. In a flat folder the files' names would be learnt instead."""
    values = [_values_of_mask(case) for case in cases[:8] if case.masks and not case.has_outlines]
    advice = f"To learn the classes that masks show, use gputex segment with {argument('labelled')}"
    found = set[int]().union(*values)
    recur = 2 * sum(map(len, values)) > len(found) * len(values)
    if 1 < len(found) <= 32 and recur:
        raise InputError(
            f"the masks' values, {some(sorted(found))}, look like classes, but {argument('masks')} only says "
            f"which pixels count, and each file's name would be its class. {advice}; if the files are the "
            f"classes, give {argument('mask_threshold', 1)}"
        )
    if values:
        inform(f"Each file's name is its class, and its mask only says which pixels count. {advice}.")


def _labelled_table(images: Images, recipe: Recipe) -> FeatureTable:
    if (path := Path(images.root)).suffix.lower() == ".csv":
        raise InputError(
            f"{path} is a CSV table. Features are taken only from the Parquet tables of extract, which keep their "
            f"settings; a table of labels goes with {argument('labels')}"
        )
    for name in ("masks", "structures", "slices"):
        if getattr(images, name):
            option = argument(name)
            raise InputError(f"a table's features are computed already, so {option} can change nothing")
    images, has_separate_files = without_group_of_files(images)
    stored = replace(read_feature_table(path).for_recipe(recipe), has_separate_files=has_separate_files)
    selection = Selection.of(images)
    selection.warn_of_idle_patterns(stored.cases)
    cases = [case for case in stored.cases.values() if selection.picks(case.name)]
    if images.labels is None and not (images.label or images.targets or images.group):
        cases, failures = with_folder_classes(cases, "needed", stored.plan.tile is not None, stored.folder)
        return replace(stored, cases=by_name(cases), failures=failures)
    has_masks = bool(stored.rows.places["mask"].any())
    lookup = Lookup.in_stored(path, stored.known_names(), has_masks, bool(stored.rows.structures))
    find_slice = stored_slice_finder(case.series for case in stored.cases.values())
    lookup = lookup._replace(slices=Slices(find_slice, are_pages=stored.ndim == 2), tile=stored.plan.tile)
    # Without a label table, the labels are among the columns that extract kept.
    labels = path if images.labels is None else images.labels
    table = read_table(replace(images, labels=labels), lookup, "needed")
    return replace(stored, cases=by_name(with_table_labels(cases, table)), table=table)


def _octaves(family: Family, side: int) -> int:
    return min(max((int(side * _SMALLER) // family.smallest_side).bit_length(), 1), _MOST_OCTAVES)


def _features_for(side: int) -> FeatureSet:
    """Return the default features for numbers, for samples with sides this long or more; ordinal ones if they fit."""
    spectrum, ordinal = (replace(family, octaves=_octaves(family, side)) for family in (_SPECTRUM, Ordinal()))
    families = (spectrum, GreyCooccurrence(octaves=spectrum.octaves), ordinal)
    return FeatureSet(families if side >= ordinal.smallest_side else families[:2])


def _shortest_side(source: Inventory, workers: Workers) -> int:
    """Return the shortest side of a job's whole images or objects, but for those too small for any of the features."""
    sides = [min(page.shape) for page in FirstPass(divide(source.cases.values(), None), workers).headers]
    if source.ndim == 3:
        # Resampling changes the sides, so one octave must do; and few objects hold ordinal features.
        return min([*sides, Ordinal().smallest_side - source.has_regions])
    side = min((side for side in sides if side >= _SPECTRUM.smallest_side), default=_OBJECT_SIDE)
    return min(side, _OBJECT_SIDE) if source.has_regions else side


def recipe_for_shapes(recipe: Recipe, source: Cohort) -> Recipe:
    """Return the recipe with intensities as its default features, if most shapes are too small to have a texture."""
    if not source.shapes_are_labelled or recipe.features is not None or recipe.tile is not None:
        return recipe
    sides = [
        side for _, drawn in drawn_on_each(list(source.cases.values())) for side in drawn.shorter_sides()
    ]
    if 2 * sum(side < Ordinal().smallest_side for side in sides) <= len(sides):
        return recipe
    inform(
        f"Most shapes are under {Ordinal().smallest_side} pixels across, which is too small for the default "
        f"{argument('features')}, so their intensities are taken."
    )
    return replace(recipe, features="intensity")


def recipe_for_numbers(recipe: Recipe, source: Cohort, workers: Workers | None) -> Recipe:
    """Return the recipe with the default features for numbers. Without ``workers`` no file is looked at."""
    if recipe.tile is not None:
        side = whole_number(recipe.tile, argument("tile"), 1, LONGEST)
    else:
        side = _shortest_side(source, workers) if workers and isinstance(source, Inventory) else LONGEST
    return replace(recipe, features=_features_for(side))
