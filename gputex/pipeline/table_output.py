"""Writing a table with a row for each sample, as the features come in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gputex.core.arrays import Array
from gputex.io import tables
from gputex.io.tables import Columns, Stretch, where_from

from .checkpoint import Checkpoint
from .extraction import Extraction
from .rows import Failure, NothingDone, Rows


@dataclass
class Written:
    rows: int = 0
    incomplete: int = 0
    """Rows with NaN features."""

    unfamiliar: int = 0
    failures: list[Failure] = field(default_factory=list)


def nan_notes(features: Array, names: Sequence[str]) -> Array:
    """For each row, why it holds NaN."""
    notes = [
        f"the region is too small for {names[row.argmax()]}" if row.any() else ""
        for row in np.isnan(features)
    ]
    return np.array(notes, object)


def write_table(
    extraction: Extraction,
    checkpoint: Checkpoint,
    columns_of: Callable[[Rows], list[Columns]],
    written: Written,
) -> None:
    """``columns_of`` gives all but each sample's file and place. ``written`` is brought up to date."""

    def stretches() -> Iterator[Stretch]:
        written.failures += extraction.listing.failures
        for rows in extraction.stream(checkpoint):
            written.rows += len(rows)
            written.incomplete += int(np.isnan(rows.features).any(axis=1).sum())
            written.failures += rows.failures
            if len(rows):
                yield [*where_from(rows.files, rows.places), *columns_of(rows)]
        written.failures.sort()
        if not written.rows:
            raise NothingDone(written.failures)

    with checkpoint.writing() as file:
        if checkpoint.output.suffix.lower() == ".parquet":
            tables.write_parquet(file, stretches(), extraction.plan.description())
        else:
            tables.write_csv(file, stretches())
