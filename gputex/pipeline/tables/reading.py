"""Turning one unit of files into rows of features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gputex.backends.registry import Placement, as_task
from gputex.core.arrays import Array
from gputex.core.axes import Turn
from gputex.core.batch import ImageBatch
from gputex.core.depths import MEDICAL, depth_of
from gputex.core.errors import UnfitValuesError
from gputex.core.places import as_columns
from gputex.features.batching import compute_each
from gputex.features.coverage import COVERAGE, coverage_of, is_sliver
from gputex.features.map_room import check_tile_fits
from gputex.io.images.source import ImageSource
from gputex.models.model import Model
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.failures import Failure, cause_of
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.inputs.scene import Scene, open_scenes
from gputex.pipeline.plan.plan import Plan

from .digests import BLANK, StripDigest, digest_of
from .invariance import GREY_CHANGES, TURNS, change_grey
from .miniatures import miniature_of
from .rows import Remarks, Rows
from .samplers import Samples, areas, objects_in_no_tile, sampler_for

_BATCH_PIXELS = 1 << 22
_GRID_PIXELS = 1 << 18
"""The tiles of a smaller image wait for those of others."""


class _Batcher:
    """Gathers samples until there are enough to be worth computing, and keeps their features or findings in order."""

    def __init__(self, plan: Plan, model: Model | None, placement: Placement, as_regions: bool) -> None:
        self._features, self._placement = plan.features, placement
        self._compute_each = partial(
            compute_each, lenient=model is not None and not as_regions, as_regions=as_regions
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

    def results(self) -> Array:
        self._flush()
        return self._done[1] if len(self._done) == 2 else np.concatenate(self._done)

    def _flush(self) -> None:
        if self._waiting:
            self._done.append(
                self._finish(self._compute_each(self._features, self._waiting, self._placement))
            )
        self._waiting, self._pixels = [], 0


def _is_luma(image: ImageBatch, source: ImageSource) -> bool:
    """A grey picture that is saved as colour keeps its own dtype."""
    return image.as_luma or (
        source.colours.model == "rgb" and source.depth not in (depth_of(image.data.dtype), MEDICAL)
    )


@dataclass(frozen=True)
class UnitReader:
    """Everything that a worker needs besides its unit."""

    plan: Plan
    placement: Placement
    variant: str | None = None
    """One of `invariance.VARIANTS`."""

    digesting: bool = False
    """Whether to note the digests and miniatures of the pixels, by which copies are found."""

    model: Model | None = None
    """With one, an image that is too small only for the coarse octaves gets a note, and does not fail."""

    def __call__(self, unit: Unit) -> Rows:
        try:
            return self._computed(unit)
        except (UnfitValuesError, MemoryError) as error:
            failure = Failure(unit.cases[0].name, cause_of(error))
            worth_retrying = isinstance(error, MemoryError)
        if unit.cases[1:]:
            return Rows.joined([self(unit._replace(cases=(case,))) for case in unit.cases])
        return replace(
            self._computed(unit._replace(cases=())), failures=[failure], worth_retrying=worth_retrying
        )

    def _computed(self, unit: Unit) -> Rows:
        return as_task(self.placement, partial(self._rows, unit), stays_on_card=self.model is not None)

    def _rows(self, unit: Unit, placement: Placement) -> Rows:
        batcher = _Batcher(self.plan, self.model, placement, any(case.has_regions for case in unit.cases))
        files, places, digests, coverage, remarks = [], [], [], [np.empty(0, COVERAGE)], Remarks()
        for case, scene, samples in self._of_each_case(unit, remarks):
            files += [case.name] * len(samples.places)
            places += samples.places
            if self.digesting and not (
                self.plan.tile or self.plan.resampling or scene.regridding or case.has_regions
            ):
                digests.append(remarks.strips[-1].digest)  # the sample is its page
            elif self.digesting:
                digests += [digest_of(image) for _, image in samples.each()]
            coverage.append(coverage_of(samples.images, self.plan.features))
            coverage[-1]["other_origin"] = bool(self.plan.origin.difference_from(scene.traits))
            if case.masks and self.plan.tile:
                coverage[-1]["sliver"] = is_sliver(samples.images)
            if self.variant in TURNS:
                samples = samples._replace(
                    images=samples.images.turned(Turn.quarters(TURNS[self.variant], case.ndim))
                )
            batcher.add(samples)
        results, no_columns = batcher.results(), np.empty((len(files), 0))
        return Rows(
            **vars(remarks),
            files=np.array(files, object),
            places=as_columns(places),
            features=no_columns if self.model else results,
            findings=results if self.model else no_columns,
            digests=np.array(digests or [BLANK] * len(files), np.int64),
            coverage=np.concatenate(coverage, dtype=COVERAGE),
        ).without_failed_files()

    def _of_each_case(self, unit: Unit, remarks: Remarks) -> Iterator[tuple[Case, Scene, Samples]]:
        for case in unit.cases:
            try:
                with unit.unchanged():
                    for scene, samples in self.samples(case, unit.part, remarks):
                        yield case, scene, samples._replace(images=samples.images.turned(scene.turn))
            except (ValueError, OSError, MemoryError) as error:
                remarks.failures.append(Failure(case.name, cause_of(error)))
                remarks.worth_retrying |= not isinstance(error, ValueError)

    def samples(self, case: Case, part: Part, remarks: Remarks) -> Iterator[tuple[Scene, Samples]]:
        """The samples of a case as they lie in its file, each with its scene."""
        view, tile, digested = self.plan.view, self.plan.tile, set()
        if self.variant in GREY_CHANGES:
            view = view._replace(change=partial(change_grey, self.variant, self.plan.features))
        sampler = sampler_for(case, tile)
        with open_scenes(case, view, part) as scenes:
            for scene in scenes:
                self._check_size(scene, case)
                remarks.traits.add(scene.traits)
                if scene.objects:
                    names = scene.objects.names.items()
                    remarks.structures |= {
                        (case.name, scene.mask_key, number): name for number, name in names if name
                    }
                    remarks.turned += [case.name] * scene.objects.fits_both_ways
                for area in areas(scene, case, tile, part):
                    if self.digesting and (key := (scene.page, area[0].start)) not in digested:
                        digested.add(key)
                        self._note_pixels(case, scene, scene.decode(area), remarks)
                    elif not case.boxes:
                        scene.decode(area)
                    yield from ((scene, samples) for samples in sampler(scene, area))
                if tile and scene.ndim == 2 and (part.bottom or scene.shape[0]) + tile > scene.shape[0]:
                    yield from ((scene, samples) for samples in objects_in_no_tile(tile, scene))

    def _check_size(self, scene: Scene, case: Case) -> None:
        if self.plan.tile is not None:
            check_tile_fits(scene.shape, self.plan.tile)
        elif not case.has_regions:
            (self.plan.features.at_full_size if self.model else self.plan.features).check_size(scene.shape)

    def _note_pixels(self, case: Case, scene: Scene, image: ImageBatch, remarks: Remarks) -> None:
        remarks.in_colour |= self.plan.channel is None and _is_luma(image, scene.source)
        remarks.strips.append(StripDigest(case.name, scene.page, digest_of(image)))
        is_at_hand = not scene.source.streams or image.size == scene.source.shape
        if scene.ndim == 2 and is_at_hand and (case.name, scene.page) not in remarks.miniatures:
            remarks.miniatures[case.name, scene.page] = miniature_of(scene.picture.read())
