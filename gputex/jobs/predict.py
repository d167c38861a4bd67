"""A table of a model's predictions for every sample."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from gputex.backends.threads import one_blas_thread
from gputex.core.answers import Cause, Tally
from gputex.io.tables import Columns
from gputex.models.files import ModelOrPath, as_stored, check_order, file_of
from gputex.models.model import Model
from gputex.pipeline.inputs.discovery import discover
from gputex.pipeline.inputs.images import Images, PathLike, Paths
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.tables.extraction import Extraction
from gputex.pipeline.tables.joining import ShapeColumns, mask_columns
from gputex.pipeline.tables.output import Written, claim_table, write_table
from gputex.pipeline.tables.rows import Rows


def predict(
    model: ModelOrPath,
    images: Images | Paths,
    output: PathLike | None = None,
    *,
    channel: int | str | Sequence[int | str] | None = None,
    value_range: tuple[float, float] | str | None = None,
    crop: Sequence[int] | None = None,
    nodata: float | str | None = None,
    probabilities: bool = False,
    min_confidence: float | None = None,
    guard: bool = True,
    resources: Resources = Resources(),
) -> Written:
    """Make a table of a model's prediction for every sample. With an output file, it resumes after a stop.

    Parameters
    ----------
    model : path or model
        A fitted `ImageClassifier` or `ImageRegressor`, or its file.
    images : path, list of paths, or Images
        A file or a folder, and perhaps its masks, or a table of its files or boxes.
    output : path, optional
        The .csv or .parquet file to write. Without one, the result holds the table, and gives it with ``to_pandas()``.
    channel : int, str, or a list of them, optional
        Replaces the model's own, one for one.
    value_range : (low, high) or "image", optional
        Replaces the model's own.
    crop : (top, bottom, left, right), optional
        Replaces the model's own.
    nodata : float or "none", optional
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
    check_order(model, images)
    trained: Model = as_stored(model).for_samples().asking(guard, min_confidence, probabilities)
    recipe = Recipe(channel=channel, value_range=value_range, crop=crop, nodata=nodata).for_model(trained)
    inventory = discover(
        images, tile=trained.tile, takes_boxes_whole=True, ndim=trained.features.ndim
    ).checked()
    written = Written()
    tally = Tally()
    recipe = replace(recipe, tile=None) if inventory.has_boxes else recipe

    taken = [
        "file",
        "structure",
        "note",
        *(answer.column for answer in trained.outputs),
    ]
    of_shapes = ShapeColumns(inventory, taken, output is not None and str(output).lower().endswith(".csv"))

    def columns_of(rows: Rows) -> list[Columns]:
        predictions = trained.conclude(rows.findings, rows.coverage)
        tally.add(predictions.tally)
        columns = trained.columns(predictions)
        found = (Columns.one(name, values, missing="") for name, values in columns.items())
        return [*mask_columns(rows, inventory.table), *of_shapes.of(rows), *found]

    inputs = chain(inventory.inputs(), [file_of(model)])
    with claim_table(output, inputs) as checkpoint, start_workers(resources) as workers, one_blas_thread():
        origin = trained.origin.for_channel(channel)
        extraction = Extraction.prepare(inventory, recipe, workers, origin, trained)
        write_table(extraction, checkpoint, columns_of, written)
    written.incomplete = tally.incomplete
    written.unsure = tally.withheld[Cause.UNSURE]
    written.unfamiliar = tally.withheld.total() - written.unsure
    tally.warn(written.rows, trained.features.cause_of_nan)
    return written
