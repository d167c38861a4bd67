"""The jobs that write a table: ``extract`` and ``predict``."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import warn
from gputex.io import tables
from gputex.io.atomic import replacing
from gputex.io.model_file import load_model
from gputex.io.tables import Chunk, Columns
from gputex.models.trained import UNFAMILIAR_NOTE, Model
from gputex.pipeline.checkpoint import Checkpoint, claim
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.listing import list_images
from gputex.pipeline.machines import start_workers
from gputex.pipeline.outputs import checked_output
from gputex.pipeline.rows import Failure, NothingDone, Rows
from gputex.pipeline.settings import Images, PathLike, Recipe, Resources, input_files


@dataclass
class Written:
    rows: int = 0
    incomplete: int = 0
    """Rows with NaN features."""

    unfamiliar: int = 0
    failures: list[Failure] = field(default_factory=list)


def _nan_notes(features: Array, names: list[str]) -> list[str]:
    missing = np.isnan(features)
    return [f"the region is too small for {names[row.argmax()]}" if row.any() else "" for row in missing]


def _write(
    extraction: Extraction,
    checkpoint: Checkpoint,
    columns: Columns,
    chunk_of: Callable[[Rows], Chunk],
    written: Written,
) -> None:
    def chunks() -> Iterator[Chunk]:
        for rows in extraction.stream(checkpoint):
            written.rows += len(rows)
            written.incomplete += int(np.isnan(rows.features).any(axis=1).sum())
            written.failures += rows.failures
            yield chunk_of(rows)
        if not written.rows:
            raise NothingDone(written.failures)

    with checkpoint.writing() as file:
        if checkpoint.output.suffix.lower() == ".parquet":
            tables.write_parquet(file, columns, chunks(), extraction.plan.description())
        else:
            tables.write_csv(file, columns, chunks())


def _store_range(extraction: Extraction, output: Path) -> None:
    """CSV has no room for settings, so a range that came from the pixels goes into a file beside it."""
    beside = output.with_name(f"{output.name}.gputex.json")
    if output.suffix.lower() == ".csv" and extraction.plan.range_measured:
        with replacing(beside) as file:
            file.write(json.dumps(extraction.plan.description(), indent=1).encode())
    else:
        beside.unlink(missing_ok=True)


def extract(
    images: Images | PathLike,
    output: PathLike,
    recipe: Recipe = Recipe(),
    *,
    resources: Resources = Resources(),
) -> Written:
    """Write the features of every sample to a .csv or .parquet table. Called again after a stop, it resumes."""
    listing, written = list_images(images, recipe.tile), Written()
    with (
        claim(checked_output(output, tables.SUFFIXES, input_files(images))) as checkpoint,
        start_workers(resources) as workers,
    ):
        extraction = Extraction.prepare(listing, recipe.with_default("ranklet"), workers)
        names, noted = extraction.plan.features.names, listing.masks is not None

        def chunk_of(rows: Rows) -> Chunk:
            return Chunk(
                rows.files, rows.places, rows.features, [_nan_notes(rows.features, names)] if noted else []
            )

        _write(extraction, checkpoint, Columns(names, ["note"] if noted else []), chunk_of, written)
        _store_range(extraction, checkpoint.output)
    if written.incomplete:
        warn(f"{written.incomplete} rows hold NaN: their regions are too small for some of the features.")
    return written


def predict(
    model: Model | PathLike,
    images: Images | PathLike,
    output: PathLike,
    *,
    channel: int | str | None = None,
    value_range: tuple[float, float] | str | None = None,
    resources: Resources = Resources(),
) -> Written:
    """Write a model's prediction for every sample. ``channel`` and ``value_range`` replace the model's own."""
    fitted = model if isinstance(model, Model) else load_model(model)
    recipe = Recipe(channel=channel, value_range=value_range).for_model(fitted)
    listing, written, names = list_images(images, fitted.tile), Written(), fitted.features.names
    numbers = [f"prediction_{name}" if len(fitted.targets) > 1 else "prediction" for name in fitted.targets]
    columns = Columns(numbers, ["note"] if numbers else ["prediction", "note"], missing="")
    classes = [*fitted.classes, ""]

    def chunk_of(rows: Rows) -> Chunk:
        values, unfamiliar = fitted.judge(rows.features)
        written.unfamiliar += int(unfamiliar.sum())
        notes = [
            UNFAMILIAR_NOTE if odd else note
            for odd, note in zip(unfamiliar, _nan_notes(rows.features, names), strict=True)
        ]
        if numbers:
            return Chunk(rows.files, rows.places, values, [notes])
        return Chunk(rows.files, rows.places, np.empty((len(rows), 0)), [[classes[k] for k in values], notes])

    inputs = [*input_files(images), None if isinstance(model, Model) else model]
    with (
        claim(checked_output(output, tables.SUFFIXES, inputs)) as checkpoint,
        start_workers(resources) as workers,
    ):
        _write(
            Extraction.prepare(listing, recipe, workers, fitted.depths),
            checkpoint,
            columns,
            chunk_of,
            written,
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
