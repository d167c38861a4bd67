"""Turning one unit of files into rows of features."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gputex.core.arrays import Array
from gputex.core.messages import Message
from gputex.features.regions import Region, transform_regions
from gputex.io.masks import the_mask

from .invariance import TURNS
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
    cutter: Cutter

    def __call__(self, unit: Unit) -> Rows:
        files, places, features = [], [], [np.empty((0, len(self.cutter.features.feature_names())))]
        errors: dict[str, Exception] = {}
        waiting: list[Array] = []
        pixels = 0
        for name, (place, sample) in self._samples(unit, errors):
            files.append(name)
            places.append(place)
            waiting.append(sample)
            pixels += (sample.pixels if isinstance(sample, Region) else sample).size
            if pixels >= _BATCH_PIXELS:
                features.append(self._compute(waiting))
                waiting, pixels = [], 0
        if waiting:
            features.append(self._compute(waiting))
        return Rows(
            np.array(files, object),
            np.array(places, np.int64).reshape(-1, 4),
            np.concatenate(features),
            [Failure(name, cause_of(error)) for name, error in errors.items()],
            worth_retrying=not all(isinstance(error, ValueError) for error in errors.values()),
        ).without_failed_files()

    def _samples(self, unit: Unit, errors: dict[str, Exception]) -> Iterator[tuple[str, Sample]]:
        for k, name in enumerate(unit.files):
            try:
                mask = None if unit.masks is None else the_mask(unit.masks[k])
                for sample in self.cutter.samples(self.folder / name, mask, unit.part):
                    yield name, sample
            except (ValueError, OSError, MemoryError) as error:
                errors[name] = error.with_traceback(None)

    def _compute(self, samples: list[Array]) -> Array:
        turns = TURNS.get(str(self.cutter.variant), 0)
        if isinstance(samples[0], Region):
            regions = (
                [Region(*(np.rot90(array, turns) for array in region)) for region in samples]
                if turns
                else samples
            )
            return transform_regions(self.cutter.features, regions)
        return self.cutter.features.transform(
            [np.rot90(image, turns) for image in samples] if turns else samples
        )
