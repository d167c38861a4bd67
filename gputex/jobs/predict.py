"""A table of a model's predictions for every sample."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from gputex.backends.threads import one_blas_thread
from gputex.io import tables
from gputex.io.model_file import load_model
from gputex.io.tables import Columns
from gputex.models.causes import Cause
from gputex.models.model import Model, Tally
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.joining import mask_columns
from gputex.pipeline.listing import list_images
from gputex.pipeline.machines import start_workers
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.rows import Rows
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources
from gputex.pipeline.table_output import Written, write_table


def predict(
    model: Model | PathLike,
    images: Images | PathLike,
    output: PathLike,
    *,
    channel: int | str | Sequence[int | str] | None = None,
    value_range: tuple[float, float] | str | None = None,
    probabilities: bool = False,
    min_confidence: float | None = None,
    guard: bool = True,
    resources: Resources = Resources(),
) -> Written:
    """Write a model's prediction for every sample to a table. Called again after a stop, it resumes.

    Parameters
    ----------
    model : path or model
        A file that `train` wrote, or what `load_model` made of one.
    images : path or Images
        A file or a folder, and perhaps its masks, or a table of its files or boxes.
    output : path
        The .csv or .parquet file to write.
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
    trained = (model if isinstance(model, Model) else load_model(model)).asking(
        guard, min_confidence, probabilities
    )
    recipe = Recipe(channel=channel, value_range=value_range).for_model(trained)
    listing, written, tally = list_images(images, None, ndim=trained.features.ndim), Written(), Tally()
    recipe = replace(recipe, tile=None) if listing.boxes else recipe

    def columns_of(rows: Rows) -> list[Columns]:
        predictions = trained.conclude(rows.features, rows.coverage)
        tally.add(predictions.tally)
        columns = trained.columns(predictions)
        found = (Columns.one(name, values, missing="") for name, values in columns.items())
        return [*mask_columns(rows, listing.labels), *found]

    target = checked_output(
        output, tables.SUFFIXES, chain(listing.inputs(), [] if isinstance(model, Model) else [model])
    )
    with claim(target) as checkpoint, start_workers(resources) as workers, one_blas_thread():
        extraction = Extraction.prepare(listing, recipe, workers, trained.depths)
        write_table(
            replace(extraction, plan=replace(extraction.plan, lenient=True), model=trained),
            checkpoint,
            columns_of,
            written,
        )
    written.incomplete, written.unsure = tally.incomplete, tally.withheld[Cause.UNSURE]
    written.unfamiliar = tally.withheld.total() - written.unsure
    tally.warn(written.rows, trained.features)
    return written
