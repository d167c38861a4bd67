"""Turning one unit of files into rows of features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gputex.backends.registry import Placement, as_task
from gputex.core.arrays import Array
from gputex.core.axes import Turn
from gputex.core.batch import ImageBatch
from gputex.core.errors import CardMemoryError, UnfitValuesError
from gputex.core.messages import Message
from gputex.core.places import as_columns
from gputex.features.coverage import COVERAGE, coverage_of, is_sliver
from gputex.features.regions import compute_regions
from gputex.features.sets import FeatureSet
from gputex.models.model import Model

from .digests import BLANK, digest_of
from .invariance import TURNS
from .plan import Plan
from .rows import Failure, Rows
from .samples import Cutter, Samples
from .units import Unit

_BATCH_PIXELS = 1 << 22
_GRID_PIXELS = 1 << 18
"""The tiles of a smaller image wait for those of others."""


def cause_of(error: BaseException) -> str:
    if isinstance(error, MemoryError) and not isinstance(error, CardMemoryError):
        return "there is not enough memory for it"
    return (
        f"it cannot be read: {error.strerror}"
        if isinstance(error, OSError) and error.strerror
        else Message(error)
    )


class _Batcher:
    """Gathers samples until there are enough to be worth computing, and keeps their features in order."""

    def __init__(self, plan: Plan, model: Model | None, placement: Placement, as_regions: bool) -> None:
        self._features, self._placement = plan.features, placement
        self._compute_each: Callable[..., Array] = (
            compute_regions if as_regions else partial(FeatureSet.compute_each, lenient=plan.lenient)
        )
        self._finish: Callable[[Array], Array] = model.examine if model else np.asarray
        self._done = [self._finish(np.empty((0, plan.features.count)))]
        self._waiting: list[ImageBatch] = []
        self._pixels = 0

    def add(self, samples: Samples) -> None:
        images = samples.images
        if not images.batch_shape:
            self._waiting.append(images)
        elif images.data.size < _GRID_PIXELS:
            self._waiting += [image for _, image in samples.each()]
        else:
            self._flush()
            features = self._features.compute(images, self._placement)
            self._done.append(self._finish(features.reshape(len(samples.places), -1)))
            return
        self._pixels += images.data.size
        if self._pixels >= _BATCH_PIXELS:
            self._flush()

    def features(self) -> Array:
        self._flush()
        return self._done[1] if len(self._done) == 2 else np.concatenate(self._done)

    def _flush(self) -> None:
        if self._waiting:
            self._done.append(
                self._finish(self._compute_each(self._features, self._waiting, self._placement))
            )
        self._waiting, self._pixels = [], 0


@dataclass(frozen=True)
class UnitReader:
    """Everything that a worker needs besides its unit."""

    folder: Path
    plan: Plan
    placement: Placement
    variant: str | None = None
    """One of `invariance.VARIANTS`."""

    digesting: bool = False

    model: Model | None = None
    """With one, the rows hold its findings instead of the features, which never leave the worker or its GPU."""

    def __call__(self, unit: Unit) -> Rows:
        try:
            return self._computed(unit)
        except (UnfitValuesError, MemoryError) as error:
            failure = Failure(unit.files[0], cause_of(error))
            worth_retrying = isinstance(error, MemoryError)
        if unit.files[1:]:
            return Rows.joined([self(single) for single in unit.each_file()])
        no_rows = self._computed(unit._replace(files=()))
        return replace(no_rows, failures=[failure], worth_retrying=worth_retrying)

    def _computed(self, unit: Unit) -> Rows:
        def rows(placement: Placement) -> Rows:
            return self._rows(unit, _Batcher(self.plan, self.model, placement, unit.has_regions))

        return as_task(self.placement, rows, stays_on_card=self.model is not None)

    def _rows(self, unit: Unit, batcher: _Batcher) -> Rows:
        cutter = Cutter(self.folder, self.plan, self.variant, self.digesting, unit.look_beside)
        files, places, digests, coverage = [], [], [], [np.empty(0, COVERAGE)]
        errors: dict[str, Exception] = {}
        for name, samples in self._samples(cutter, unit, errors):
            files += [name] * len(samples.places)
            places += samples.places
            if (
                self.digesting and self.plan.tile is None and not (unit.has_regions or self.plan.resampling)
            ):  # it is its page
                digests.append(cutter.observed.strips[-1].digest)
            elif self.digesting:
                digests += [digest_of(image) for _, image in samples.each()]
            coverage.append(coverage_of(samples.images, self.plan.features))
            if unit.masks and self.plan.tile:
                coverage[-1]["sliver"] = is_sliver(samples.images)
            batcher.add(self._turned(samples))
        return Rows(
            np.array(files, object),
            as_columns(places),
            batcher.features(),
            np.array(digests or [BLANK] * len(files), np.int64),
            np.concatenate(coverage, dtype=COVERAGE),
            [Failure(name, cause_of(error)) for name, error in errors.items()],
            cutter.observed.strips,
            cutter.observed.turned,
            cutter.observed.in_colour,
            cutter.observed.structures,
            worth_retrying=not all(isinstance(error, ValueError) for error in errors.values()),
        ).without_failed_files()

    def _samples(
        self, cutter: Cutter, unit: Unit, errors: dict[str, Exception]
    ) -> Iterator[tuple[str, Samples]]:
        for k, name in enumerate(unit.files):
            try:
                with unit.unchanged(self.folder):
                    mask, boxes = unit.masks[k] if unit.masks else None, unit.boxes[k] if unit.boxes else None
                    for sample in cutter.samples(name, mask, boxes, unit.part, unit.assembly(k)):
                        yield name, sample
            except (ValueError, OSError, MemoryError) as error:
                errors[name] = error.with_traceback(None)

    def _turned(self, samples: Samples) -> Samples:
        if not (turns := TURNS.get(str(self.variant))):
            return samples
        return samples.turned(Turn.quarters(turns, self.plan.features.ndim))
