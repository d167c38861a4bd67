"""A table of a model's predictions for every sample."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gputex.backends.threads import one_blas_thread
from gputex.core.answers import Cause
from gputex.core.arrays import Array
from gputex.core.errors import InputError, NothingDone
from gputex.core.places import VOLUME_COLUMNS
from gputex.io.tables import Columns
from gputex.models.files import as_model, file_of
from gputex.models.model import Model, Tally, tile_columns
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.discovery import discover, discover_one
from gputex.pipeline.inputs.images import Images, PathLike, Paths
from gputex.pipeline.inputs.inventory import Inventory
from gputex.pipeline.inputs.scene import View, open_scenes
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.running.workers import Workers
from gputex.pipeline.tables.extraction import Extraction
from gputex.pipeline.tables.joining import mask_columns
from gputex.pipeline.tables.output import Written, claim_table, write_table
from gputex.pipeline.tables.rows import Rows


def predict(
    model: Model | PathLike,
    images: Images | Paths,
    output: PathLike | None = None,
    *,
    channel: int | str | Sequence[int | str] | None = None,
    value_range: tuple[float, float] | str | None = None,
    probabilities: bool = False,
    min_confidence: float | None = None,
    guard: bool = True,
    resources: Resources = Resources(),
) -> Written:
    """Make a table of a model's prediction for every sample. With an output file, it resumes after a stop.

    Parameters
    ----------
    model : path or model
        A file that `train` wrote, or what `load_model` made of one.
    images : path, list of paths, or Images
        A file or a folder, and perhaps its masks, or a table of its files or boxes.
    output : path, optional
        The .csv or .parquet file to write. Without one, the result holds the table, and gives it with ``to_pandas()``.
    channel : int, str, or a list of them, optional
        Replaces the model's own, one for one.
    value_range : (low, high) or "image", optional
        Replaces the model's own.
    probabilities : bool
        Add a column for each class.
    min_confidence : float, optional
        Withhold classes that are less probable.
    guard : bool
        Withhold the answers for samples that are unlike the training samples.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Written
        With the number of ``rows``, how many of them are ``incomplete``, withheld by the guard as ``unfamiliar``, or
        ``unsure``; and the ``failures``.
    """
    trained = as_model(model).asking(guard, min_confidence, probabilities)
    recipe = Recipe(channel=channel, value_range=value_range).for_model(trained)
    inventory = discover(images, ndim=trained.features.ndim).checked()
    written, tally = Written(), Tally()
    recipe = replace(recipe, tile=None) if inventory.has_boxes else recipe

    def columns_of(rows: Rows) -> list[Columns]:
        predictions = trained.conclude(rows.findings, rows.coverage)
        tally.add(predictions.tally)
        columns = trained.columns(predictions)
        found = (Columns.one(name, values, missing="") for name, values in columns.items())
        return [*mask_columns(rows, inventory.table), *found]

    inputs = chain(inventory.inputs(), [file_of(model)])
    with claim_table(output, inputs) as checkpoint, start_workers(resources) as workers, one_blas_thread():
        extraction = Extraction.prepare(
            inventory, recipe, workers, trained.origin.for_channel(channel), trained
        )
        write_table(extraction, checkpoint, columns_of, written)
    written.incomplete, written.unsure = tally.incomplete, tally.withheld[Cause.UNSURE]
    written.unfamiliar = tally.withheld.total() - written.unsure
    tally.warn(written.rows, trained.features)
    return written


def predict_whole_files(model: Model, paths: Sequence[PathLike], value_range: Any) -> dict[str, Array]:
    """Return what `Model.predict_columns` gives for paths: a row for each, or for each of its tiles."""
    ndim, recipe = model.features.ndim, Recipe(value_range=value_range).for_model(model)
    cases = [case for path in paths for case in discover_one(path, ndim).cases.values()]
    is_cut = np.array([_is_cut(case, model) for case in cases])
    parts, numbers = [], []
    for cutting in np.unique(is_cut):
        numbers.append(np.flatnonzero(is_cut == cutting))
        alike = [cases[k] for k in numbers[-1]]
        parts.append(_findings(model, alike, recipe if cutting else replace(recipe, tile=None)))
    rows = Rows.joined(parts)
    corners = np.column_stack([rows.places[name] for name in VOLUME_COLUMNS[-ndim:]])
    # Files in different folders may share a name, but each one's first tile lies at the origin.
    images = np.concatenate(numbers)[np.cumsum(~corners.any(axis=1)) - 1]
    order = np.argsort(images, kind="stable")
    predictions = model.conclude(rows.findings[order], rows.coverage[order])
    predictions.tally.warn(len(rows), model.features)
    return tile_columns(images[order], corners[order]) | model.columns(predictions)


def _findings(model: Model, cases: Sequence[Case], recipe: Recipe) -> Rows:
    numbered = {str(number): case for number, case in enumerate(cases)}
    inventory = Inventory(path=Path(), cases=numbered, ndim=model.features.ndim)
    workers = Workers(Resources())
    with one_blas_thread(), workers.at_end:
        rows = Extraction.prepare(inventory, recipe, workers, model.origin, model).rows()
    if rows.failures:
        raise NothingDone(rows.failures, "some of the files cannot be used")
    if rows.places["page"].any():
        raise InputError("some of the files have several pages; gputex.predict writes a row for each page")
    return rows


def _is_cut(case: Case, model: Model) -> bool:
    """Whether a file, once resampled, is too large to be one of the model's tiles. One that fails is named later."""
    if model.tile:
        view = View(model.channel, model.resampling, model.origin)
        with suppress(ValueError, OSError), open_scenes(case, view) as scenes:
            shape = next(scenes).shape
            return min(shape) >= model.tile or max(shape) >= 2 * model.tile
    return False
