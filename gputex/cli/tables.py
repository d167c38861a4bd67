"""The commands that write a table: ``inspect``, ``extract`` and ``predict``."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from gputex.core.messages import counted, marked
from gputex.pipeline.running.resources import Resources
from gputex.reports import text

from .feature_options import FeatureOptions, PixelOptions
from .messages import finish, progress, say, with_options
from .options import GuardOptions, Input, LabelOptions, MachineOptions, TableOptions, flag, output_option

_STANDARD_OUTPUT = Path("-")
_Table = Annotated[Path, output_option("The .csv or .parquet file to write; - prints CSV.", "TABLE")]


def _table_name(output: Path) -> str:
    return "standard output" if output == _STANDARD_OUTPUT else str(output)


@contextmanager
def _table_file(output: Path) -> Iterator[Path]:
    """Give the file for a job to write. One for standard output is CSV, and is printed once it is whole."""
    if output != _STANDARD_OUTPUT:
        yield output
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (path := Path(folder, "table.csv"))
        with path.open("rb") as table:
            try:
                shutil.copyfileobj(table, sys.stdout.buffer)
                sys.stdout.flush()
            except BrokenPipeError:  # the reader has had enough, as head does
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def inspect_command(
    source: Input,
    labelling: LabelOptions,
    output: Annotated[
        Path | None, output_option("Write a .csv or .parquet file, or with - print CSV.", "TABLE")
    ] = None,
) -> None:
    """Show what each file is taken for, without computing anything."""
    from gputex.jobs.inspect import COLUMNS, inspect

    with _table_file(output) if output else nullcontext() as path:
        rows = inspect(labelling.images(source), path, resources=Resources(progress=progress))
    if output:
        say(f"Wrote {_table_name(output)}.")
    else:  # the longest cells come last, and an ambiguity is explained once
        lines = [
            (*row[:2], *row[3:], "" if row.role == "ambiguous" else with_options(row.detail)) for row in rows
        ]
        print(text.table([*COLUMNS[:2], *COLUMNS[3:], COLUMNS[2]], lines, left=len(COLUMNS)))
    roles = Counter(row.role for row in rows)
    say(", ".join(f"{role}: {count}" for role, count in roles.most_common()) + ".")
    for message in dict.fromkeys(row.detail for row in rows if row.role == "ambiguous"):
        say(f"A job would stop: {marked(message)}.")
    if roles["failure"] or roles["ambiguous"]:
        raise typer.Exit(1)


def extract_command(
    source: Input, output: _Table, measuring: FeatureOptions, machine: MachineOptions, listing: TableOptions
) -> None:
    """Write a table of features. After a stop, the same command resumes."""
    from gputex.jobs.extract import extract

    with _table_file(output) as path:
        written = extract(listing.images(source), path, measuring.recipe(), resources=machine.resources())
    say(f"Wrote {counted(written.rows, 'row')} to {_table_name(output)}.")
    finish(written.failures)


def predict_command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")],
    source: Input,
    output: _Table,
    pixels: PixelOptions,
    machine: MachineOptions,
    listing: TableOptions,
    guarding: GuardOptions,
    probabilities: Annotated[bool, flag("Model", "Add a column for each class.", "--probabilities")] = False,
) -> None:
    """Write a table of a model's predictions. After a stop, the same command resumes."""
    from gputex.jobs.predict import predict

    images = listing.images(source)
    resources = machine.resources()
    with _table_file(output) as path:
        written = predict(
            model,
            images,
            path,
            channel=pixels.chosen_channel(),
            value_range=pixels.range(),
            **pixels.omitted(),
            probabilities=probabilities,
            min_confidence=guarding.min_confidence,
            guard=not guarding.no_guard,
            resources=resources,
        )
    say(f"Wrote {counted(written.rows, 'row')} to {_table_name(output)}.")
    finish(written.failures)
