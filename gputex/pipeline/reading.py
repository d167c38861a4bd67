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
from gputex.io.masks import the_mask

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

    def __call__(self, unit: Unit) -> Rows:
        files, places, features = [], [], [np.empty((0, self.plan.features.count))]
        errors: dict[str, Exception] = {}
        waiting: list[ImageBatch] = []
        pixels = 0
        for name, (place, sample) in self._samples(unit, errors):
            files.append(name)
            places.append(place)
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
            [Failure(name, cause_of(error)) for name, error in errors.items()],
            worth_retrying=not all(isinstance(error, ValueError) for error in errors.values()),
        ).without_failed_files()

    def _samples(self, unit: Unit, errors: dict[str, Exception]) -> Iterator[tuple[str, Sample]]:
        cutter = Cutter(self.plan, self.variant)
        for k, name in enumerate(unit.files):
            try:
                mask = None if unit.masks is None else the_mask(unit.masks[k])
                for sample in cutter.samples(self.folder / name, mask, unit.part):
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
