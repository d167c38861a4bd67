"""Turning one unit of files into rows of features."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch
from gputex.core.messages import Message
from gputex.core.places import as_columns
from gputex.features.regions import compute_regions

from .digests import BLANK, digest_of
from .invariance import TURNS
from .plan import Plan
from .rows import Failure, Rows
from .samples import Cutter, Sample
from .units import Unit

_BATCH_PIXELS = 1 << 22


def cause_of(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for it"
    return (
        f"it cannot be read: {error.strerror}"
        if isinstance(error, OSError) and error.strerror
        else Message(error)
    )


@dataclass(frozen=True)
class UnitReader:
    """Everything that a worker needs besides its unit."""

    folder: Path
    plan: Plan
    threads: int
    variant: str | None = None
    """One of `invariance.VARIANTS`."""

    digesting: bool = False

    def __call__(self, unit: Unit) -> Rows:
        cutter = Cutter(self.folder, self.plan, self.variant, self.digesting)
        files, places, digests, features = [], [], [], [np.empty((0, self.plan.features.count))]
        errors: dict[str, Exception] = {}
        waiting: list[ImageBatch] = []
        pixels, whole_pages = 0, self.plan.tile is None and unit.masks is None
        for name, (place, sample) in self._samples(cutter, unit, errors):
            files.append(name)
            places.append(place)
            if self.digesting:
                digests.append(cutter.observed.strips[-1].digest if whole_pages else digest_of(sample))
            waiting.append(sample)
            pixels += sample.data.size
            if pixels >= _BATCH_PIXELS:
                features.append(self._compute(waiting, unit))
                waiting, pixels = [], 0
        if waiting:
            features.append(self._compute(waiting, unit))
        return Rows(
            np.array(files, object),
            as_columns(places),
            np.concatenate(features),
            np.array(digests or [BLANK] * len(files), np.int64),
            [Failure(name, cause_of(error)) for name, error in errors.items()],
            cutter.observed.strips,
            cutter.observed.turned,
            worth_retrying=not all(isinstance(error, ValueError) for error in errors.values()),
        ).without_failed_files()

    def _samples(
        self, cutter: Cutter, unit: Unit, errors: dict[str, Exception]
    ) -> Iterator[tuple[str, Sample]]:
        for k, name in enumerate(unit.files):
            try:
                with unit.unchanged(self.folder):
                    for sample in cutter.samples(name, unit.masks[k] if unit.masks else None, unit.part):
                        yield name, sample
            except (ValueError, OSError, MemoryError) as error:
                errors[name] = error.with_traceback(None)

    def _compute(self, samples: list[ImageBatch], unit: Unit) -> Array:
        if turns := TURNS.get(str(self.variant)):
            samples = [sample.with_arrays(partial(np.rot90, k=turns, axes=(-2, -1))) for sample in samples]
        features, placement = self.plan.features, Placement(self.plan.backend, self.threads)
        if unit.masks is None:
            return features.compute_each(samples, placement)
        return compute_regions(features, samples, placement)
