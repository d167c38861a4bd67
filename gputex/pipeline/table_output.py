"""Writing a table with a row for each sample, as the features come in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from gputex.io import tables
from gputex.io.tables import Columns, Footer, Stretch, where_from

from .checkpoint import Checkpoint
from .extraction import Extraction
from .joining import keys_of, unmatched
from .rows import Failure, NothingDone, Rows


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

    def stretches() -> Iterator[Stretch]:
        written.failures += extraction.listing.failures
        labels, found = extraction.listing.labels, set()
        for rows in extraction.stream(checkpoint):
            if labels and labels.places:
                found.update(keys := keys_of(rows, labels))
                rows = rows.take(np.array([key in labels.entries for key in keys], bool))
            written.rows += len(rows)
            written.failures += rows.failures
            if len(rows):
                names = (
                    [Columns.one("structure", rows.structure_names())]
                    if extraction.listing.names_structures
                    else []
                )
                yield [*where_from(rows.files, rows.places), *names, *columns_of(rows)]
        if labels:
            written.failures += unmatched(labels, found, written.failures, extraction.listing.ndim)
        written.failures.sort()
        if not written.rows:
            raise NothingDone(written.failures)

    with checkpoint.writing() as file:
        settings, threads = extraction.plan.description(), extraction.workers.threads
        tables.write(file, checkpoint.output.suffix, stretches(), settings, footer, threads)
