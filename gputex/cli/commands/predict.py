"""``gputex predict``."""

from pathlib import Path
from typing import Annotated

import typer

from gputex.cli.feature_options import PixelOptions
from gputex.cli.messages import finish, say
from gputex.cli.options import GuardOptions, Input, MachineOptions, Table, TableOptions, option
from gputex.cli.table_output import table_file, table_name


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")],
    source: Input,
    output: Table,
    pixels: PixelOptions,
    machine: MachineOptions,
    listing: TableOptions,
    guarding: GuardOptions,
    probabilities: Annotated[
        bool, option("Model", "Add a column for each class.", None, "--probabilities")
    ] = False,
) -> None:
    """Write a table of a model's predictions. After a stop, the same command resumes."""
    from gputex.jobs.predict import predict

    images, resources = listing.images(source), machine.resources()
    with table_file(output) as path:
        written = predict(
            model,
            images,
            path,
            channel=pixels.chosen_channel(),
            value_range=pixels.range(),
            probabilities=probabilities,
            min_confidence=guarding.min_confidence,
            guard=not guarding.no_guard,
            resources=resources,
        )
    say(f"Wrote {written.rows} rows to {table_name(output)}.")
    finish(written.failures)
