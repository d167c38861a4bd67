"""``gputex extract``."""

from gputex.cli.feature_options import FeatureOptions
from gputex.cli.messages import finish, say
from gputex.cli.options import Input, MachineOptions, Table, TableOptions


def command(
    source: Input, output: Table, measuring: FeatureOptions, machine: MachineOptions, listing: TableOptions
) -> None:
    """Write a table of features. After a stop, the same command resumes."""
    from gputex.jobs.extract import extract

    written = extract(listing.images(source), output, measuring.recipe(), resources=machine.resources())
    say(f"Wrote {written.rows} rows to {output}.")
    finish(written.failures)
