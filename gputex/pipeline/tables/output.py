"""Writing a table with a row for each sample, as the features come in."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.errors import Failure, InputError, NothingDone
from gputex.core.messages import counted, some, warn
from gputex.io import tables
from gputex.io.files import replacing_path
from gputex.io.tables import Columns, Footer, RowBlock, leading_columns
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.running.children import Child
from gputex.pipeline.running.outputs import Checkpoint, checked_output, claim

from .extraction import Extraction
from .joining import entries_of, keys_of, unmatched
from .rows import Rows


@dataclass(repr=False)
class Written:
    """What `extract` or `predict` has made.

    Parameters
    ----------
    rows : int
        The number of rows.
    incomplete : int
        How many of them have NaN features.
    unfamiliar : int
        How many a model's guard withheld.
    unsure : int
        How many were withheld for too little confidence.
    failures : list of Failure
        The files that gave no rows.
    table : pyarrow.Table, optional
        The rows themselves, if the job had no output file.
    """

    rows: int = 0
    incomplete: int = 0
    unfamiliar: int = 0
    unsure: int = 0
    failures: list[Failure] = field(default_factory=list)
    table: Any = None

    def to_pandas(self) -> Any:
        """Return the table as a pandas DataFrame. The job must have had no output file."""
        if self.table is None:
            raise InputError("the rows went into the output file; read that, or leave out output")
        return self.table.to_pandas()

    def __repr__(self) -> str:
        counts = {"incomplete": self.incomplete, "unfamiliar": self.unfamiliar, "unsure": self.unsure}
        further = "".join(f", {count:,} {name}" for name, count in counts.items() if count)
        return f"<Written: {self.rows:,} rows{further}, {len(self.failures):,} failures>"


def claim_table(
    output: PathLike | None, inputs: Iterable[PathLike | None]
) -> AbstractContextManager[Checkpoint | None]:
    """Check a table's file and claim it. A table that stays in memory has no checkpoint."""
    return nullcontext() if output is None else claim(checked_output(output, tables.SUFFIXES, inputs))


def write_table(
    extraction: Extraction,
    checkpoint: Checkpoint | None,
    columns_of: Callable[[Rows], list[Columns]],
    written: Written,
    footer: Footer = dict,
) -> None:
    """Write a row for each sample to the checkpoint's output file, or else to ``written.table``.

    ``columns_of`` gives all columns but the file and the place. ``written`` gains the row count and the failures.
    """
    inventory = extraction.inventory

    def stretches() -> Iterator[RowBlock]:
        written.failures += inventory.failures
        found = set()
        for rows in extraction.stream(checkpoint):
            if inventory.place_columns:
                keys = keys_of(rows, inventory.place_columns)
                found.update(keys)
                rows = rows.take(np.array([entry is not None for entry in entries_of(keys, inventory)], bool))
            written.rows += len(rows)
            written.failures += rows.failures
            if len(rows):
                columns = leading_columns(rows.files, rows.places)
                if inventory.names_structures:
                    columns.append(Columns.one("structure", rows.structure_names()))
                yield columns + columns_of(rows)
        written.failures += unmatched(inventory, found, written.failures)
        written.failures.sort()
        if not written.rows:
            raise NothingDone(written.failures)

    def contents() -> Iterator[RowBlock | Mapping[str, Any]]:
        yield from stretches()
        yield footer()

    settings = extraction.plan.description()
    if checkpoint is None:
        written.table = tables.collect(stretches(), settings)
        if written.failures:  # whoever goes on to the DataFrame would not see them
            causes = (f"{file} ({cause})" for file, cause in written.failures)
            warn(f"{counted(len(written.failures), 'file')} gave no rows: {some(causes, 3)}.")
        return
    with replacing_path(checkpoint.output, checkpoint.folder) as path:
        write = partial(_write, path, checkpoint.output.suffix, settings, extraction.workers.threads)
        if extraction.keeps_a_gpu_busy:  # formatting would hold up the threads that drive the card
            with closing(Child()) as writer:
                writer.consume(write, contents())
        else:
            write(contents())


def _write(
    path: Path, suffix: str, settings: Mapping[str, Any], threads: int, contents: Iterator[Any]
) -> None:
    """Write a table to a new file. The ``contents`` are stretches of rows, and last the footer."""
    footer: dict[str, Any] = {}

    def stretches() -> Iterator[RowBlock]:
        for content in contents:
            if isinstance(content, Mapping):
                footer.update(content)
            else:
                yield content

    with path.open("xb") as file:
        tables.write(file, suffix, stretches(), settings, footer.copy, threads)
