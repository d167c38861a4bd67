"""Keeping a GPU fed: worker processes read the files, and this process only uploads, launches and downloads."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gputex.core.errors import UnfitValuesError
from gputex.pipeline.inputs.parts import Unit
from gputex.pipeline.running.processes import LocalProcesses, has_small_files
from gputex.pipeline.running.slots import SLOT_BYTES, SlotFull

from .batches import Batch
from .reading import UnitReader
from .rows import Rows


def _decoded(reader: UnitReader, unit: Unit) -> tuple[bytes, list[Batch]]:
    """The rows are pickled by themselves, since they must outlast the slot."""
    batches: list[Batch] = []

    def keep(batch: Batch) -> None:
        batches.append(batch.joined())
        if sum(kept.pixel_bytes for kept in batches) > SLOT_BYTES:
            raise SlotFull

    return pickle.dumps(reader.read(unit, keep)), batches


def _computed(reader: UnitReader, unit: Unit, decoded: tuple[bytes, list[Batch]]) -> Rows:
    rows: Rows = pickle.loads(decoded[0])

    def read(take: Callable[[Batch], None]) -> Rows:
        for batch in decoded[1]:
            take(batch)
        return rows

    return reader.computed(unit, read)


def fed_by(processes: LocalProcesses, reader: UnitReader) -> Callable[[Unit], Rows]:
    """Return a function that gives the same rows as the reader, for threads to call side by side."""
    through_slot = processes.lending(
        partial(_decoded, replace(reader, model=None)), partial(_computed, reader)
    )

    def rows_of(unit: Unit) -> Rows:
        if has_small_files(unit, reader.placement.backend):
            # The reader itself takes a unit in pieces, and finds which of its files is at fault.
            with suppress(SlotFull, UnfitValuesError, MemoryError):
                return through_slot(unit)
        return reader(unit)

    return rows_of
