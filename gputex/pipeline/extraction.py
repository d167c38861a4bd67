"""The features of a list of files, as a stream of rows. Every job starts here."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from gputex import __version__
from gputex.core.arrays import Array
from gputex.core.checks import whole_number
from gputex.features.families import describe, placed
from gputex.features.family import Family
from gputex.features.regions import Region
from gputex.io.masks import the_mask

from .checkpoint import Checkpoint, fingerprint
from .listing import Listing
from .ranges import Reading, Survey, settle_ranges
from .reading import UnitReader
from .rows import Rows
from .samples import Cutter
from .settings import Recipe
from .units import Part, Unit, divide
from .workers import Workers


def check_tile(features: Family, tile: int | None) -> None:
    if tile is not None and not features.fits((whole_number(tile, "the tile size", 1),) * 2):
        raise ValueError(
            f"a tile of {tile} pixels is too small for these features, which need {features.smallest_side()}; "
            "give a larger --tile, or other features, windows or scales"
        )


class Extraction:
    """Settles the backend and the intensity range. ``trained_on`` holds the depths that a model expects."""

    def __init__(
        self, listing: Listing, recipe: Recipe, workers: Workers, trained_on: Sequence[str] | None = None
    ) -> None:
        self.listing, self.recipe, self.workers = listing, recipe, workers
        features = placed(recipe.features, "auto", None)
        check_tile(features, recipe.tile)
        self.units = divide(listing, recipe.channel, recipe.tile)
        self.intensities = settle_ranges(features, recipe.value_range, trained_on, self._survey)
        self.backend = workers.backend_for(features)
        self.features = placed(features, self.backend, workers.threads_per_task(len(self.units)))

    def settings(self) -> dict[str, Any]:
        """All that determines the rows, but the files."""
        recipe = self.recipe
        chosen = {
            "features": describe(self.features),
            "tile": recipe.tile and int(recipe.tile),
            "channel": recipe.channel,
        }
        return {"gputex": __version__, "backend": self.backend, **chosen}

    def stream(self, checkpoint: Checkpoint | None = None, variant: str | None = None) -> Iterator[Rows]:
        """The rows in order. Those of a file in several parts wait until all parts are known to be good."""
        parts: list[Any] = []
        failures = []
        for unit, key, rows in self._units(checkpoint, variant):
            if unit.ends_file and not parts:
                yield rows
                continue
            failures += rows.failures
            parts.append(key or rows)
            if unit.ends_file and failures:
                yield Rows(rows.files[:0], rows.places[:0], rows.features[:0], failures[:1])
            elif unit.ends_file:
                yield from (_reloaded(checkpoint, part) if isinstance(part, str) else part for part in parts)
            if unit.ends_file:
                parts, failures = [], []

    def rows(self, checkpoint: Checkpoint | None = None, variant: str | None = None) -> Rows:
        return Rows.joined(list(self.stream(checkpoint, variant)))

    def picture(self, file: str, place: Sequence[int]) -> Array:
        """The pixels of one sample, read again."""
        page, _, row, _ = place
        mask = None if self.listing.masks is None else the_mask(self.listing.masks[file])
        cutter = Cutter(self.features, self.recipe.tile, self.recipe.channel)
        for found, sample in cutter.samples(self.listing.folder / file, mask, Part(page, 1, 0, row, row + 1)):
            if found == tuple(place):
                return (
                    np.ma.MaskedArray(sample.pixels, ~sample.inside) if isinstance(sample, Region) else sample
                )
        raise ValueError(f"{file} has changed since it was read")

    def _units(
        self, checkpoint: Checkpoint | None, variant: str | None
    ) -> Iterator[tuple[Unit, str | None, Rows]]:
        """Each unit with its rows, and their key if they are in the checkpoint."""
        measure = UnitReader(
            self.listing.folder, Cutter(self.features, self.recipe.tile, self.recipe.channel, variant)
        )
        units = self._counted(variant or "features")
        if checkpoint is None:
            yield from (
                (unit, None, rows)
                for rows, unit in zip(self.workers.map(measure, self.units), units, strict=True)
            )
            return
        settings = self.settings()
        keys = [fingerprint(settings, unit, files=unit.paths(self.listing.folder)) for unit in self.units]
        found = checkpoint.resume(keys, self.units, lambda missing: self.workers.map(measure, missing))
        for key, (stored, rows), unit in zip(keys, found, units, strict=True):
            if stored is not None:
                rows = Rows.from_arrays(stored)
            elif not rows.worth_retrying:
                checkpoint.save(key, rows.to_arrays())
            yield unit, None if rows.worth_retrying else key, rows

    def _counted(self, stage: str) -> Iterator[Unit]:
        """The units, each reported as done when it is taken. Work is counted in files, and parts of files."""
        counts = [0, *accumulate(len(unit.files) for unit in self.units)]

        def reported(unit: Unit, done: int) -> Unit:
            self.workers.report(stage, done, counts[-1])
            return unit

        self.workers.report(stage, 0, counts[-1])
        return map(reported, self.units, counts[1:])

    def _survey(self, pixels: bool, sample: bool) -> Iterator[Reading]:
        survey = Survey(self.listing.folder, self.recipe.channel, pixels)
        if sample:
            few = [unit._replace(files=unit.files[:4]) for unit in self.units[:: len(self.units) // 8 + 1]]
            yield from (reading for readings in self.workers.map(survey, few) for reading in readings)
            return
        for readings, _ in zip(
            self.workers.map(survey, self.units), self._counted("range" if pixels else "headers"), strict=True
        ):
            yield from readings


def _reloaded(checkpoint: Checkpoint | None, key: str) -> Rows:
    if checkpoint is None or (arrays := checkpoint.load(key)) is None:
        raise ValueError("the job's hidden folder was changed while it ran; run the same command again")
    return Rows.from_arrays(arrays)
