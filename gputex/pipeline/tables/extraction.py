"""The features of a job's cases, as a stream of rows. Every job on many files starts here."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple, Self

from gputex.backends.registry import Placement
from gputex.backends.threads import Result, mapped
from gputex.core.batch import ImageBatch
from gputex.core.errors import InputError
from gputex.core.origin import Origin
from gputex.core.places import Place
from gputex.io.masks.reading import warn_of_turned, warn_of_unseen
from gputex.io.model_file import model_digest
from gputex.io.names import plain
from gputex.models.model import Model
from gputex.pipeline.inputs.inventory import Inventory
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.inputs.scene import Scene
from gputex.pipeline.plan.first_pass import FirstPass
from gputex.pipeline.plan.plan import Plan, checked_features
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.plan.settling import outline, settle
from gputex.pipeline.running.backend import backend_for_job
from gputex.pipeline.running.checkpoint import Checkpoint, fingerprint
from gputex.pipeline.running.processes import suited_to
from gputex.pipeline.running.units import divide
from gputex.pipeline.running.workers import Workers

from .reading import UnitReader
from .rows import Remarks, Rows


class _Finished(NamedTuple):
    unit: Unit
    rows: Rows
    recall: Callable[[], Rows]
    """Gives the rows again. With a checkpoint it reads them from there, so that they need not be held."""


def _all_or_none(parts: Iterable[_Finished], threads: int) -> Iterator[Rows]:
    """The rows of a file in several parts wait until every part is known to be good."""
    waiting, failed = [], None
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
    model: Model | None = None
    """If there is one, the rows hold its findings in place of the features."""

    @classmethod
    def prepare(
        cls,
        inventory: Inventory,
        recipe: Recipe,
        workers: Workers,
        origin: Origin = Origin(),
        model: Model | None = None,
    ) -> Self:
        """Divide the files and settle the plan. ``origin`` is that of a model's training files."""
        checked_features(recipe, inventory.ndim)  # the files are divided by the tile size
        units = divide(inventory.cases.values(), recipe.tile)
        first_pass = FirstPass(units, workers)
        plan = settle(outline(recipe, first_pass, origin), partial(backend_for_job, first_pass, workers))
        if plan.view.may_resample and any(unit.split_case for unit in units):
            units = divide(inventory.cases.values(), recipe.tile, plan.view)
        return cls(inventory, units, plan, workers, model)

    def stream(self, checkpoint: Checkpoint | None = None, variant: str | None = None) -> Iterator[Rows]:
        """The rows in order. ``variant`` is one of `invariance.VARIANTS`."""
        placement = self._readers.placement(self.plan.backend, len(self.units))
        reader = UnitReader(
            self.plan, placement, variant, self.inventory.is_labelled and not variant, self.model
        )
        finished = self._resumed(reader, checkpoint) if checkpoint else self._computed(reader)
        counted = self.workers.counted(
            variant or "features", finished, [len(unit.cases) for unit in self.units]
        )
        turned: list[str] = []
        unseen = set(self.inventory.structures_asked)
        for split_case, parts in groupby(counted, lambda part: part.unit.split_case):
            for rows in (
                _all_or_none(parts, self.workers.threads) if split_case else (part.rows for part in parts)
            ):
                turned += rows.turned
                if unseen:
                    unseen -= {
                        *map(plain, rows.structures.values()),
                        *map(str, rows.places["object"].tolist()),
                    }
                yield rows
        if not variant:
            warn_of_turned(sorted(set(turned)))
            if len(unseen) < len(self.inventory.structures_asked):
                warn_of_unseen(unseen)

    def rows(self, checkpoint: Checkpoint | None = None, variant: str | None = None) -> Rows:
        return Rows.joined(list(self.stream(checkpoint, variant)))

    def samples(self, file: str, part: Part) -> Iterator[tuple[Scene, Place, ImageBatch]]:
        """Read again, here and now; and not turned, so that they lie as their places say."""
        for scene, samples in UnitReader(self.plan, Placement()).samples(
            self.inventory.cases[file], part, Remarks()
        ):
            yield from ((scene, place, image) for place, image in samples.each())

    def pictures(
        self,
        wanted: Sequence[tuple[str, Place]],
        change: Callable[[ImageBatch], Result],
        stage: str | None = None,
    ) -> list[Result]:
        """``change`` of the pixels of some samples. A page that is decoded whole is read once for all of them."""
        in_parts, together = {unit.split_case for unit in self.units}, defaultdict(set)
        for file, place in wanted:
            together[file, place.page, place.row if self.plan.tile and file in in_parts else None].add(place)

        def read(key: tuple[str, int, int | None]) -> dict[tuple[str, Place], Result]:
            file, page, _ = key
            rows = [place.row for place in together[key]]
            samples = self.samples(
                file, Part(page, 1, top=min(rows), bottom=max(rows) + (self.plan.tile or 1))
            )
            found = {(file, place): change(sample) for _, place, sample in samples if place in together[key]}
            if len(found) < len(together[key]):
                raise InputError(f"{file} has changed since it was read")
            return found

        parts = mapped(read, list(together), self.workers.threads, self.workers.threads)
        parts = self.workers.counted(stage, parts, list(map(len, together.values()))) if stage else parts
        found = {sample: result for part in parts for sample, result in part.items()}
        return [found[sample] for sample in wanted]

    @cached_property
    def _readers(self) -> Workers:
        return suited_to(self.units, self.plan.backend, self.workers)

    def _computed(self, reader: UnitReader) -> Iterator[_Finished]:
        for unit, rows in zip(self.units, self._readers.map(reader, self.units), strict=True):
            yield _Finished(unit, rows, partial(replace, rows))

    def _resumed(self, reader: UnitReader, checkpoint: Checkpoint) -> Iterator[_Finished]:
        settings = [
            self.plan.description(),
            reader.digesting,
            self.model and (model_digest(self.model), self.model.asked),
        ]
        keys = [fingerprint(settings, unit, files=unit.files()) for unit in self.units]
        found = checkpoint.resume(keys, self.units, reader, Rows, self._readers)
        for unit, key, rows in zip(self.units, keys, found, strict=True):
            yield _Finished(unit, rows, partial(checkpoint.reload, key, Rows))
