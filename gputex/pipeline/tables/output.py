"""Writing a table with a row for each sample, as the features come in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gputex.io import tables
from gputex.io.tables import Columns, Footer, Stretch, where_from
from gputex.pipeline.inputs.failures import Failure, NothingDone
from gputex.pipeline.running.checkpoint import Checkpoint

from .extraction import Extraction
from .joining import entries_of, keys_of, unmatched
from .rows import Rows


@dataclass
class Written:
    rows: int = 0
    incomplete: int = 0
    """Rows with NaN features."""

    unfamiliar: int = 0
    """Rows that a model's guard withheld."""

    unsure: int = 0
    failures: list[Failure] = field(default_factory=list)


def write_table(
    extraction: Extraction,
    checkpoint: Checkpoint,
    columns_of: Callable[[Rows], list[Columns]],
    written: Written,
    footer: Footer = dict,
) -> None:
    """``columns_of`` gives all but each sample's file and place. ``written`` gains the rows and the failures."""

    inventory = extraction.inventory

    def stretches() -> Iterator[Stretch]:
        written.failures += inventory.failures
        found = set()
        for rows in extraction.stream(checkpoint):
            if inventory.place_columns:
                found.update(keys := keys_of(rows, inventory.place_columns))
                rows = rows.take(np.array([entry is not None for entry in entries_of(keys, inventory)], bool))
            written.rows += len(rows)
            written.failures += rows.failures
            if len(rows):
                names = (
                    [Columns.one("structure", rows.structure_names())] if inventory.names_structures else []
                )
                yield [*where_from(rows.files, rows.places), *names, *columns_of(rows)]
        written.failures += unmatched(inventory, found, written.failures)
        written.failures.sort()
        if not written.rows:
            raise NothingDone(written.failures)

    with checkpoint.writing() as file:
        settings, threads = extraction.plan.description(), extraction.workers.threads
        tables.write(file, checkpoint.output.suffix, stretches(), settings, footer, threads)
