"""How well features and a model predict samples that the model has not seen."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.answers import NOTES
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, warn
from gputex.core.spacing import NATIVE
from gputex.evaluation.overlap import without_training_samples
from gputex.evaluation.results import Classification, Evaluation
from gputex.io import tables
from gputex.io.files import replacing
from gputex.io.tables import Columns, leading_columns
from gputex.models.conditions import CONDITION
from gputex.models.training.dataset import Dataset, load_dataset
from gputex.models.training.folds import check_cv, leaves_one_sample_out
from gputex.models.training.sources import Source, labelled_source
from gputex.models.training.trainers import trainer_for
from gputex.pipeline.inputs.images import Images, PathLike, Paths, as_images
from gputex.pipeline.plan.recipe import Recipe, as_recipe
from gputex.pipeline.running.outputs import checked_output
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.invariance import VARIANTS
from gputex.pipeline.tables.joining import mask_columns
from gputex.pipeline.tables.stored import FeatureTable

_LISTED = (
    "label",
    "group",
    "masks",
    "mask_threshold",
    "structures",
    "volume",
    "slices",
    "include",
    "exclude",
)


def evaluate(
    images: Images | Paths,
    recipe: Recipe | str | Sequence[str] = Recipe(),
    *,
    cv: int | str = 5,
    test: Images | Paths | None = None,
    invariance: bool = False,
    seed: int = 0,
    model: Mapping[str, Any] | None = None,
    regressor: str | None = None,
    tune: bool = False,
    positive: str | None = None,
    predictions: PathLike | None = None,
    near_copies: bool = True,
    degraded_copies: bool = True,
    resources: Resources = Resources(),
) -> Evaluation:
    """Cross-validate on labelled images, or train on them and test on others.

    Parameters
    ----------
    images : path, list of paths, or Images
        A file, a folder or a Parquet table from `extract`, and perhaps masks and a label table. Without that, the
        classes are the sub-folders.
    recipe : Recipe, or the names of families
        How an image becomes rows of features; by default those that suit classes or numbers.
    cv : int or "loo"
        The number of folds, or leave-one-out.
    test : path or Images, optional
        Test on these instead of cross-validating.
    invariance : bool
        Also test each sample under changes of its grey scale, and turned.
    seed : int
        Shuffles the folds.
    model : dict, optional
        Settings for `TextureSVC`; or if the images have targets, for `TextureRegressor` or `NPLS`.
    regressor : {"kernel", "npls"}, optional
        By default N-PLS for AMT features alone or with its own settings, and otherwise kernel regression.
    tune : bool
        Search C and gamma inside each fold, or on the training set.
    positive : str, optional
        The class that sensitivity and specificity are about; by default the rarer of two.
    predictions : path, optional
        A .csv or .parquet file to write, with each tested sample's truth and prediction.
    near_copies : bool
        Keep pictures of one thing in one fold, even if they are turned, cropped, saved again or exposed otherwise.
    degraded_copies : bool
        Also learn from changed copies of some samples: blurred, noisy, compressed, rescaled or cropped.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Evaluation
        With ``summary()``, ``truth``, ``predicted`` and ``failures``. `write_report` makes a page of it.
    """
    check_cv(cv)
    recipe = as_recipe(recipe).spelt_out()
    source = labelled_source(images, recipe)
    trainer = trainer_for(
        source,
        recipe,
        model,
        backend=resources.backend,
        regressor=regressor,
        tune=tune,
        seed=seed,
        positive=positive,
        degraded_copies=degraded_copies,
    )
    variants = VARIANTS if invariance else ()
    test_source = None if test is None else _test_source(test, recipe, source, as_images(images).group)
    if test_source is None and cv == "loo":
        _check_no_leakage(source, tune, model or {})
    if invariance and isinstance(test_source or source, FeatureTable):
        raise InputError(f"{argument('invariance')} needs the images, not a table of their features")
    inputs = chain(source.inputs(), test_source.inputs() if test_source else ())
    table = None if predictions is None else checked_output(predictions, tables.SUFFIXES, inputs)
    with start_workers(resources) as workers:
        training = trainer.load(workers, () if test_source else variants)
        if training.rows.in_colour:
            inform(
                f"These are colour images, and only their luma counts; {argument('colour', True)} uses the colours too."
            )
        is_plain_loo = test_source is None and leaves_one_sample_out(training, cv)
        near = near_copies and not is_plain_loo
        if not is_plain_loo:
            training = trainer.with_copies(training, workers, near=near).with_specimens()
        tested = test_source and _test_set(test_source, training, recipe, workers, variants)

    from gputex.evaluation.validation import cross_validate, validate_on

    def assess(data: Dataset) -> Evaluation:
        if tested:
            return validate_on(trainer, data, tested)
        return cross_validate(trainer, data, cv)

    result = training.learn(assess, workers)
    if isinstance(result, Classification):
        result.asked_positive = trainer.positive
    given = as_images(images)
    result.asked = {
        "seed": seed,
        "tune": tune,
        "near_copies": near,
        "degraded_copies": training.views is not None,
        **{name: value for name in _LISTED if (value := getattr(given, name))},
    }
    result.training.on_card = None  # the result is not to hold the card's memory
    if table:
        _write_predictions(result, table)
    return result


def _check_no_leakage(source: Source, tune: bool, settings: Mapping[str, Any]) -> None:
    """Refuse settings that learn from labels: the ranklet paper's leave-one-out fits the space only once."""
    is_grouped = (
        any(entry.group for entry in source.entries())
        or source.patient_groups(source.cases)
        or source.has_separate_files
    )
    if not is_grouped and (tune or settings.get("whiten")):
        raise InputError(
            f"{argument('tune' if tune else 'whiten')} would learn from the sample that leave-one-out tests; "
            f"give {argument('cv')} a number of folds"
        )


def _test_source(test: Images | Paths, recipe: Recipe, training: Source, group: str | None) -> Source:
    """Return the source of the test set. If its table has the training set's column of groups, those count too."""
    recipe = Recipe(tile=training.plan.tile) if isinstance(training, FeatureTable) else recipe
    test = as_images(test)
    source = None
    if training.has_separate_files:
        test, group = replace(test, group="file"), None
    if group and test.group is None:
        with suppress(InputError):
            source = labelled_source(replace(test, group=group), recipe, training.ndim)
    if source is None:
        source = labelled_source(test, recipe, training.ndim)
        if group and test.group is None:
            warn(f"The test set has no column {group}, so a group that is in both sets goes unnoticed.")
    if source.targets != training.targets:
        raise InputError("the test set must have the same targets as the training set")
    return source


def _test_set(
    source: Source, training: Dataset, given: Recipe, workers: Workers, variants: Sequence[str]
) -> Dataset:
    plan = training.plan
    spacing = plan.resampling or NATIVE
    recipe = Recipe(plan.features, plan.tile, plan.channel, given.value_range, spacing=spacing).omitting(
        plan.omission
    )
    source = source.matching(plan) if isinstance(source, FeatureTable) else source
    data = load_dataset(source, recipe, workers, variants=variants, origin=training.origin)
    return without_training_samples(training, replace(data, offers_contrast=training.offers_contrast))


def _write_predictions(result: Evaluation, path: Path) -> None:
    rows = result.tested.rows
    notes = np.array([NOTES[cause] for cause in result.causes.tolist()], object)
    condition = {name: values[0] for name, values in result.answers.items() if name == CONDITION.column}
    columns = [
        Columns.one(name, values) for name, values in (result.columns() | condition | {"note": notes}).items()
    ]
    with replacing(path) as file:
        stretch = leading_columns(rows.files, rows.places) + mask_columns(rows, result.tested.source.table)
        tables.write(file, path.suffix, [stretch + columns], result.training.plan.description())
