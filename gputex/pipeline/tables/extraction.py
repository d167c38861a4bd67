"""The features of a job's cases, as a stream of rows. Every job on many files starts here."""

import operator
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple, Self

from gputex.backends.registry import ON_GPU, Placement, requested
from gputex.backends.threads import Result, mapped
from gputex.core.batch import ImageBatch
from gputex.core.errors import InputError, UnfitValuesError
from gputex.core.origin import Origin
from gputex.core.places import Place
from gputex.io.masks.reading import warn_of_turned, warn_of_unseen
from gputex.io.text import plain
from gputex.pipeline.inputs.inventory import Inventory
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.inputs.scene import Scene, tell_of_data_bars
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import Plan, checked_features, outline, settle
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.protocol import Predictor
from gputex.pipeline.running.backend import (
    SECONDS_TO_LEARN,
    SECONDS_TO_PREDICT,
    backend_for_job,
    effort_of_rows,
)
from gputex.pipeline.running.children import SLOT_BYTES, SlotFull
from gputex.pipeline.running.outputs import Checkpoint, fingerprint
from gputex.pipeline.running.processes import (
    LocalProcesses,
    has_small_files,
    may_start_processes,
    readers_for,
)
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.units import divide, joined_for_gpu
from gputex.pipeline.running.workers import Workers

from .reading import UnitReader
from .rows import ReadingNotes, Rows
from .samplers import Batch

_MANY_UNITS = 16


def _decoded(reader: UnitReader, unit: Unit) -> tuple[bytes, list[Batch]]:
    """Read a unit in a feeding process. Its rows are pickled apart from its batches, since they outlast the slot."""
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

    return reader.computed(read, unit.has_regions)


def _fed_by(processes: LocalProcesses, reader: UnitReader) -> Callable[[Unit], Rows]:
    """Return a function that gives the same rows as the reader, for threads to call side by side."""
    decode = partial(_decoded, replace(reader, model=None))
    through_slot = processes.through_slots(decode, partial(_computed, reader))

    def rows_of(unit: Unit) -> Rows:
        if has_small_files(unit, reader.placement.backend):
            # The reader itself takes a unit in pieces, and finds which of its files is at fault.
            with suppress(SlotFull, UnfitValuesError, MemoryError):
                return through_slot(unit)
        return reader(unit)

    return rows_of


class _Finished(NamedTuple):
    unit: Unit
    rows: Rows
    recall: Callable[[], Rows]
    """A function that gives the rows again. It reads them from a checkpoint, if any, so that they need not be held."""


def _all_or_none(parts: Iterable[_Finished], threads: int) -> Iterator[Rows]:
    """Yield the rows of a file in several parts once every part is known to be good, or else its first failure."""
    waiting = []
    failed = None
    for part in parts:
        waiting.append(part.recall)
        if part.rows.failures and failed is None:
            failed = part.rows
    if failed is None:
        yield from mapped(operator.call, waiting, threads, threads)
    else:
        yield failed


@dataclass(frozen=True)
class Extraction:
    inventory: Inventory
    units: Sequence[Unit]
    plan: Plan
    workers: Workers
    readers: Workers
    """The workers that read the files: ``workers`` themselves, or processes that read for them."""

    model: Predictor | None = None
    """The model to apply, if any. The rows then hold its findings in place of the features."""

    @classmethod
    def prepare(
        cls,
        inventory: Inventory,
        recipe: Recipe,
        workers: Workers,
        origin: Origin = Origin(),
        model: Predictor | None = None,
        *,
        to_learn: bool = False,
    ) -> Self:
        """Divide the files and settle the plan. ``origin`` is that of a model's training files."""
        checked_features(recipe, inventory.ndim)  # the files are divided by the tile size
        units = divide(inventory.cases.values(), recipe.tile)
        asked = requested(workers.resources.backend)
        readers = readers_for(units, asked, workers)
        if isinstance(readers, LocalProcesses) and asked in ON_GPU:
            readers.start()
        first_pass = FirstPass(units, readers)
        quietly = Workers(Resources(n_jobs=1))  # for a look at a few headers
        seconds_a_value = SECONDS_TO_LEARN if to_learn else SECONDS_TO_PREDICT if model else 0
        effort = partial(effort_of_rows, FirstPass(units, quietly), recipe.tile, seconds_a_value)
        plan = settle(outline(recipe, first_pass, origin), partial(backend_for_job, workers, effort))
        if plan.view.may_resample or plan.omission.crop:
            units = divide(inventory.cases.values(), recipe.tile, plan.view)
        if plan.backend in ON_GPU:
            readers = readers_for(units, plan.backend, readers)
            units = joined_for_gpu(units, FirstPass(units, quietly))
        return cls(inventory, units, plan, workers, readers, model)

    @property
    def feeders(self) -> LocalProcesses | None:
        """The processes that read the files for this one's GPU, if any do."""
        if isinstance(self.readers, LocalProcesses) and self.plan.backend in ON_GPU and self.readers.slots:
            return self.readers
        return None

    @property
    def keeps_a_gpu_busy(self) -> bool:
        """Whether this process drives a card for long enough to repay starting another for its chores."""
        is_long = self.feeders is not None or len(self.units) >= _MANY_UNITS
        return is_long and self.plan.backend in ON_GPU and may_start_processes(self.workers)

    def stream(self, checkpoint: Checkpoint | None = None, variant: str | None = None) -> Iterator[Rows]:
        """Yield the rows in order. ``variant`` is one of `invariance.VARIANTS`."""
        workers = self.workers if self.plan.backend in ON_GPU else self.readers
        placement = workers.placement(self.plan.backend, len(self.units))
        digesting = self.inventory.is_labelled and not variant
        reader = UnitReader(self.plan, placement, variant, digesting, self.model, self.model is not None)
        rows_of: Callable[[Unit], Rows] = reader
        if self.feeders:
            rows_of = _fed_by(self.feeders, reader)
            workers = Workers(replace(workers.resources, n_jobs=self.feeders.at_once))
        if checkpoint:
            finished = self._resumed(rows_of, workers, checkpoint, digesting)
        else:
            finished = self._computed(rows_of, workers)
        sizes = [len(unit.cases) for unit in self.units]
        counted = self.workers.counted(variant or "features", finished, sizes)
        turned: list[str] = []
        data_bars: dict[str, int] = {}
        unseen = set(self.inventory.structures_asked)
        for split_case, parts in groupby(counted, lambda part: part.unit.split_case):
            for rows in (
                _all_or_none(parts, self.workers.threads) if split_case else (part.rows for part in parts)
            ):
                turned += rows.turned
                data_bars |= rows.data_bars
                if unseen:
                    unseen -= set(map(plain, rows.structures.values()))
                    unseen -= set(map(str, rows.places["object"].tolist()))
                yield rows
        if isinstance(self.readers, LocalProcesses):
            self.readers.end()
        if not variant:
            warn_of_turned(sorted(set(turned)))
            tell_of_data_bars(data_bars)
            if len(unseen) < len(self.inventory.structures_asked):
                warn_of_unseen(unseen)

    def rows(self, checkpoint: Checkpoint | None = None, variant: str | None = None) -> Rows:
        return Rows.joined(list(self.stream(checkpoint, variant)))

    def samples(self, file: str, part: Part) -> Iterator[tuple[Scene, Place, ImageBatch]]:
        """Read the samples of part of a file again, in this thread. They are not turned, so they lie as placed."""
        reader = UnitReader(self.plan, Placement())
        for scene, samples in reader.samples(self.inventory.cases[file], part, ReadingNotes()):
            yield from ((scene, place, image) for place, image in samples.each())

    def pictures(
        self,
        wanted: Sequence[tuple[str, Place]],
        change: Callable[[ImageBatch], Result],
        stage: str | None = None,
        threads: int | None = None,
    ) -> list[Result]:
        """Return ``change`` of each wanted sample's pixels. A page that is decoded whole is read only once."""
        in_parts = {unit.split_case for unit in self.units}
        together = defaultdict(set)
        for file, place in wanted:
            together[file, place.page, place.row if self.plan.tile and file in in_parts else None].add(place)

        def read(key: tuple[str, int, int | None]) -> dict[tuple[str, Place], Result]:
            file, page, _ = key
            tops = [place.row for place in together[key]]
            bottom = max(tops) + (self.plan.tile or 1)
            samples = self.samples(file, Part(page, 1, top=min(tops), bottom=bottom))
            found = {(file, place): change(sample) for _, place, sample in samples if place in together[key]}
            if len(found) < len(together[key]):
                raise InputError(f"{file} has changed since it was read")
            return found

        threads = threads or self.workers.threads
        parts = mapped(read, list(together), threads, threads)
        parts = self.workers.counted(stage, parts, list(map(len, together.values()))) if stage else parts
        found = {sample: result for part in parts for sample, result in part.items()}
        return [found[sample] for sample in wanted]

    def _computed(self, rows_of: Callable[[Unit], Rows], workers: Workers) -> Iterator[_Finished]:
        for unit, rows in zip(self.units, workers.map(rows_of, self.units), strict=True):
            yield _Finished(unit, rows, partial(replace, rows))

    def _resumed(
        self, rows_of: Callable[[Unit], Rows], workers: Workers, checkpoint: Checkpoint, digesting: bool
    ) -> Iterator[_Finished]:
        settings = fingerprint(self.plan.description(), digesting, self.model and self.model.digest())
        keys = [fingerprint(settings, unit, files=unit.other_files()) for unit in self.units]
        found = checkpoint.resume(keys, self.units, rows_of, Rows, workers)
        for unit, key, rows in zip(self.units, keys, found, strict=True):
            yield _Finished(unit, rows, partial(checkpoint.reload, key, Rows))
