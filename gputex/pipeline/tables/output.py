"""Writing a table with a row for each sample, as the features come in."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gputex.io import tables
from gputex.io.atomic import replacing_path
from gputex.io.tables import Columns, Footer, Stretch, where_from
from gputex.pipeline.inputs.failures import Failure, NothingDone
from gputex.pipeline.running.checkpoint import Checkpoint
from gputex.pipeline.running.children import Child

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

    def contents() -> Iterator[Stretch | Mapping[str, Any]]:
        yield from stretches()
        yield footer()

    with replacing_path(checkpoint.output, checkpoint.folder) as path:
        settings = extraction.plan.description()
        write = partial(_write, path, checkpoint.output.suffix, settings, extraction.workers.threads)
        if extraction.keeps_a_gpu_busy:  # formatting would hold up the threads that drive the card
            with closing(Child()) as writer:
                writer.consume(write, contents())
        else:
            write(contents())


def _write(
    path: Path, suffix: str, settings: Mapping[str, Any], threads: int, contents: Iterator[Any]
) -> None:
    """The ``contents`` are stretches of rows, and last the footer."""
    footer: dict[str, Any] = {}

    def stretches() -> Iterator[Stretch]:
        for content in contents:
            if isinstance(content, Mapping):
                footer.update(content)
            else:
                yield content

    with path.open("xb") as file:
        tables.write(file, suffix, stretches(), settings, footer.copy, threads)
