"""A table of the features of every sample."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from gputex.core.messages import warn
from gputex.core.places import place_columns
from gputex.io.files import replacing
from gputex.io.tables import Columns
from gputex.pipeline.inputs.discovery import discover
from gputex.pipeline.inputs.images import Images, PathLike, Paths
from gputex.pipeline.inputs.inventory import Inventory
from gputex.pipeline.plan.plan import Plan, ndim_asked
from gputex.pipeline.plan.recipe import Recipe, as_recipe
from gputex.pipeline.running.outputs import checked_by_product
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.starting import start_workers
from gputex.pipeline.tables.extraction import Extraction
from gputex.pipeline.tables.joining import KeptColumns, ShapeColumns
from gputex.pipeline.tables.output import Written, claim_table, write_table
from gputex.pipeline.tables.rows import Rows
from gputex.pipeline.tables.stored import CoverageSummary

_SETTINGS_SUFFIX = ".gputex.json"


def _settings_file(plan: Plan, output: Path, inventory: Inventory) -> Path | None:
    """Return a file for the settings, for which CSV has no room, if some came from the files or must be reported."""
    needed = plan.range_measured or {"spacing", "reported", "crop", "nodata"} & set(plan.description())
    return (
        checked_by_product(f"{output}{_SETTINGS_SUFFIX}", inventory.inputs(), _holds_settings)
        if needed
        else None
    )


def _holds_settings(path: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        return "gputex" in json.loads(path.read_bytes())
    return False


def _store_settings(plan: Plan, output: Path, beside: Path | None) -> None:
    if beside:
        with replacing(beside) as file:
            file.write(json.dumps(plan.description(), indent=1).encode())
    elif _holds_settings(outdated := Path(f"{output}{_SETTINGS_SUFFIX}")):
        outdated.unlink()


def extract(
    images: Images | Paths,
    output: PathLike | None = None,
    recipe: Recipe | str | Sequence[str] = Recipe(),
    *,
    resources: Resources = Resources(),
) -> Written:
    """Make a table of the features of every sample. With an output file, it resumes after a stop.

    Parameters
    ----------
    images : path, list of paths, or Images
        A file or a folder, and perhaps its masks. A label table picks the files or boxes, and adds its columns.
    output : path, optional
        The .csv or .parquet file to write. Without one, the result holds the table, and gives it with ``to_pandas()``.
    recipe : Recipe, or the names of families
        How an image becomes rows of features; by default ranklets of the whole image.
    resources : Resources
        Where the job runs.

    Returns
    -------
    Written
        With the number of ``rows``, how many of them are ``incomplete``, and the ``failures``.
    """
    recipe = as_recipe(recipe).spelt_out()
    inventory = discover(images, tile=recipe.tile, ndim=ndim_asked(recipe)).checked()
    written = Written()
    with claim_table(output, inventory.inputs()) as checkpoint, start_workers(resources) as workers:
        target = checkpoint.output if checkpoint else None
        is_csv = target is not None and target.suffix.lower() == ".csv"
        extraction = Extraction.prepare(inventory, recipe.with_default("ranklet"), workers)
        beside = _settings_file(extraction.plan, target, inventory) if target and is_csv else None
        features = extraction.plan.features
        summary = CoverageSummary()
        has_notes = inventory.has_regions or features.undefined_when_flat
        taken = [
            "file",
            *place_columns(inventory.has_boxes, inventory.ndim == 3),
            *["structure"] * inventory.names_structures,
            *features.names,
            *["note"] * has_notes,
        ]
        kept = inventory.table and KeptColumns(inventory.table, taken, is_csv)
        of_shapes = ShapeColumns(inventory, [*taken, *(kept.names if kept else ())], is_csv)

        def columns_of(rows: Rows) -> list[Columns]:
            summary.add(rows)
            notes = [Columns.one("note", features.nan_notes(rows.features))] if has_notes else []
            return [
                *(kept.of(rows) if kept else []),
                *of_shapes.of(rows),
                Columns(features.names, rows.features),
                *notes,
            ]

        footer = partial(summary.stored, extraction.plan, inventory, target or Path())
        write_table(extraction, checkpoint, columns_of, written, footer)
        if target:
            _store_settings(extraction.plan, target, beside)
    written.incomplete = summary.rows - summary.complete
    if written.incomplete:
        cause = features.cause_of_nan
        warn(f"{written.incomplete} rows hold NaN: their regions are {cause} for some of the features.")
    return written
