"""``gputex extract``."""

from gputex.cli.feature_options import FeatureOptions
from gputex.cli.messages import finish, say
from gputex.cli.options import Input, MachineOptions, Table, TableOptions
from gputex.cli.table_output import table_file, table_name


def command(
    source: Input, output: Table, measuring: FeatureOptions, machine: MachineOptions, listing: TableOptions
) -> None:
    """Write a table of features. After a stop, the same command resumes."""
    from gputex.jobs.extract import extract

    with table_file(output) as path:
        written = extract(listing.images(source), path, measuring.recipe(), resources=machine.resources())
    say(f"Wrote {written.rows} rows to {table_name(output)}.")
    finish(written.failures)
