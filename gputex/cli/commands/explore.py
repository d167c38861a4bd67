"""``gputex explore``."""

from pathlib import Path
from typing import Annotated

from gputex.cli.feature_options import FeatureOptions
from gputex.cli.messages import finish, say
from gputex.cli.options import (
    HTML,
    Input,
    LabelOptions,
    MachineOptions,
    option,
    output_option,
    whole_numbers,
)
from gputex.cli.spelling import spelt_failures


def command(
    source: Input,
    output: Annotated[Path, output_option("The page to write.", "FILE.html")],
    labelling: LabelOptions,
    measuring: FeatureOptions,
    machine: MachineOptions,
    rank: Annotated[
        str | None, option("Model", "The number of scores (default: 4), or one rank per axis.", "LIST")
    ] = None,
) -> None:
    """Plot Tucker scores, loadings and mean spectra, with labels or without."""
    from gputex.jobs.explore import explore
    from gputex.pipeline.running.outputs import checked_output
    from gputex.reports.html import write_page

    page = checked_output(output, HTML, [source, labelling.table.labels])
    ranks = whole_numbers(rank, "--rank")
    chosen = ranks[0] if ranks and len(ranks) == 1 else ranks
    found = explore(labelling.images(source), measuring.recipe(), rank=chosen, resources=machine.resources())
    write_page(found, page, spelt_failures(found.failures))
    say(f"Wrote {output}.")
    finish(found.failures)
