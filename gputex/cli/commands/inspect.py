"""``gputex inspect``."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from gputex.cli.messages import progress, say
from gputex.cli.options import Input, LabelOptions, output_option
from gputex.cli.spelling import with_options
from gputex.cli.table_output import table_file, table_name
from gputex.core.messages import marked
from gputex.pipeline.running.resources import Resources
from gputex.reports import text


def command(
    source: Input,
    labelling: LabelOptions,
    output: Annotated[
        Path | None, output_option("Write a .csv or .parquet file, or with - print CSV.", "TABLE")
    ] = None,
) -> None:
    """Show what each file is taken for, without computing anything."""
    from gputex.jobs.inspect import COLUMNS, inspect

    with table_file(output) if output else nullcontext() as path:
        rows = inspect(labelling.images(source), path, resources=Resources(progress=progress))
    if output:
        say(f"Wrote {table_name(output)}.")
    else:  # the longest cells come last, and an ambiguity is explained once
        lines = [
            (*row[:2], *row[3:], "" if row.role == "ambiguous" else with_options(row.detail)) for row in rows
        ]
        print(text.table([*COLUMNS[:2], *COLUMNS[3:], COLUMNS[2]], lines, left=len(COLUMNS)))
    say(
        ", ".join(f"{role}: {count}" for role, count in Counter(row.role for row in rows).most_common()) + "."
    )
    for message in dict.fromkeys(row.detail for row in rows if row.role == "ambiguous"):
        say(f"A job would stop: {marked(message)}.")
    if any(row.role in ("failure", "ambiguous") for row in rows):
        raise typer.Exit(1)
