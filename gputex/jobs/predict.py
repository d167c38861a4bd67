"""A table of a model's predictions for every sample."""

from itertools import chain

from gputex.core.messages import warn
from gputex.io import tables
from gputex.io.model_file import load_model
from gputex.io.tables import Columns
from gputex.models.model import UNFAMILIAR_NOTE, Model
from gputex.pipeline.checkpoint import claim
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.listing import list_images
from gputex.pipeline.machines import start_workers
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.rows import Rows
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources
from gputex.pipeline.table_output import Written, nan_notes, write_table


def predict(
    model: Model | PathLike,
    images: Images | PathLike,
    output: PathLike,
    *,
    channel: int | str | None = None,
    value_range: tuple[float, float] | str | None = None,
    resources: Resources = Resources(),
) -> Written:
    """Write a model's prediction for every sample to a table. Called again after a stop, it resumes.

    Parameters
    ----------
    model : path or model
        A file that `train` wrote, or what `load_model` made of one.
    images : path or Images
        A file or a folder, and perhaps its masks.
    output : path
        The .csv or .parquet file to write.
    channel : int or str, optional
        Replaces the model's own.
    value_range : (low, high) or "image", optional
        Replaces the model's own.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Written
        With the number of ``rows``, how many of them are ``incomplete`` or ``unfamiliar``, and the ``failures``.
    """
    trained = model if isinstance(model, Model) else load_model(model)
    recipe = Recipe(channel=channel, value_range=value_range).for_model(trained)
    listing, written = list_images(images, trained.tile), Written()

    def columns_of(rows: Rows) -> list[Columns]:
        predictions, notes = (
            trained.predict_rows(rows.features),
            nan_notes(rows.features, trained.features.names),
        )
        notes[predictions.unfamiliar] = UNFAMILIAR_NOTE
        written.unfamiliar += int(predictions.unfamiliar.sum())
        columns = {**trained.readable(predictions), "note": notes}
        return [Columns.one(name, values, missing="") for name, values in columns.items()]

    target = checked_output(
        output, tables.SUFFIXES, chain(listing.inputs(), [] if isinstance(model, Model) else [model])
    )
    with claim(target) as checkpoint, start_workers(resources) as workers:
        write_table(
            Extraction.prepare(listing, recipe, workers, trained.depths), checkpoint, columns_of, written
        )
    if written.incomplete:
        warn(
            f"Left out {written.incomplete} of {written.rows} samples: their regions are too small for the features."
        )
    if written.unfamiliar:
        warn(
            f"Left out {written.unfamiliar} of {written.rows} samples: they are unlike every training sample."
        )
    return written
