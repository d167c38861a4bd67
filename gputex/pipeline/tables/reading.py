"""Turning one unit of files into rows of features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gputex.backends.registry import ON_GPU, Placement, as_task, resolve
from gputex.backends.threads import thread_count
from gputex.core.arrays import EIGHT_BITS, MEDICAL, depth_of
from gputex.core.batch import ImageBatch
from gputex.core.blocks import lengths_of
from gputex.core.errors import Failure, UnfitValuesError, UnforeseenError, cause_of
from gputex.core.places import Place, as_columns
from gputex.core.spacing import Turn
from gputex.features.coverage import COVERAGE_DTYPE, coverage_of, is_sliver
from gputex.features.maps import check_tile_fits
from gputex.io.images.source import ImageSource
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import Part, Unit
from gputex.pipeline.inputs.scene import Scene, WholeFiles, open_scenes
from gputex.pipeline.inputs.view import View
from gputex.pipeline.plan.plan import Plan
from gputex.pipeline.plan.ranges import refuse_depth
from gputex.pipeline.protocol import Predictor

from .digests import BLANK, Header, StripDigest, digest_of, miniature_of, normalised
from .invariance import GREY_CHANGES, TURNS, change_grey
from .rows import ReadingNotes, Rows
from .samplers import (
    Batch,
    Batcher,
    Samples,
    areas,
    objects_in_no_tile,
    sampler_for,
    samples_of_arrays,
    tiles_of,
)

_WHOLE_PAGE = [Place()]


def _is_luma(image: ImageBatch, source: ImageSource) -> bool:
    """Return whether an image is the luma of a colour picture. A grey one that is saved as colour keeps its dtype."""
    return image.as_luma or (
        source.colours.model == "rgb" and source.depth not in (depth_of(image.data.dtype), MEDICAL)
    )


def _note_names(case: Case, scene: Scene, numbers: Iterable[int], remarks: ReadingNotes) -> None:
    for number in numbers:
        if scene.objects and (name := scene.objects.names.get(number)):
            remarks.structures[case.name, scene.mask_key, number] = name


def _rows_without_features(
    files: list[str], places: list[Place], coverage: bytearray, digests: list[int], remarks: ReadingNotes
) -> Rows:
    no_columns = np.empty((len(files), 0))
    return Rows(
        **vars(remarks),
        files=np.array(files, object),
        places=as_columns(places),
        features=no_columns,
        findings=no_columns,
        digests=np.array(digests or [BLANK] * len(files), np.int64),
        coverage=np.frombuffer(coverage, COVERAGE_DTYPE),
    )


@dataclass(frozen=True)
class UnitReader:
    """A function from a unit of files to its rows, which holds everything else that a worker needs."""

    plan: Plan
    placement: Placement
    variant: str | None = None
    """The change to apply to the pixels, if any: one of `invariance.VARIANTS`."""

    digesting: bool = False
    """Whether to note the digests and miniatures of the pixels, by which copies are found."""

    model: Predictor | None = None
    """The model to apply, if any. The rows then hold its findings in place of the features."""

    lenient: bool = False
    """Whether an image that is too small only for the coarse octaves gets NaN for those, and does not fail."""

    def __call__(self, unit: Unit) -> Rows:
        try:
            return self.computed(partial(self.read, unit), unit.has_regions)
        except (UnfitValuesError, MemoryError) as error:
            failure = Failure(unit.cases[0].name, cause_of(error))
            worth_retrying = isinstance(error, MemoryError)
        if unit.cases[1:]:
            return Rows.joined([self(unit._replace(cases=(case,))) for case in unit.cases])
        return replace(self(unit._replace(cases=())), failures=[failure], worth_retrying=worth_retrying)

    def computed(self, read: Callable[[Callable[[Batch], None]], Rows], are_regions: bool) -> Rows:
        """Return a unit's rows with their results. ``read`` is `UnitReader.read`, or replays what that gave."""
        features = self.plan.features
        finish = self.model.examine if self.model else np.asarray
        lenient = self.lenient and not are_regions

        def compute(placement: Placement) -> Rows:
            parts: list[np.ndarray] = []
            rows = read(lambda batch: parts.append(finish(batch.features(features, placement, lenient))))
            parts = parts or [finish(np.empty((0, features.count)))]
            results = np.concatenate(parts) if parts[1:] else parts[0]
            rows = replace(rows, findings=results) if self.model else replace(rows, features=results)
            return rows.without_failed_files()

        return as_task(self.placement, compute, stays_on_card=self.model is not None)

    def read(self, unit: Unit, take: Callable[[Batch], None]) -> Rows:
        """Pass a unit's samples to ``take``, and return their rows, which lack the features."""
        plan = self.plan
        remarks = ReadingNotes()
        batcher = Batcher(plan.features, self.placement.backend in ON_GPU, unit.has_regions, take)
        are_pages = not (plan.tile or plan.resampling or unit.has_regions)
        files: list[str] = []
        places: list[Place] = []
        digests: list[int] = []
        coverage = bytearray()  # NumPy is slow to join many short arrays with fields
        for case, scene, samples in self._of_each_case(unit, remarks):
            files += [case.name] * len(samples.places)
            places += samples.places
            if self.digesting and are_pages and not scene.regridding:
                digests.append(remarks.strips[-1].digest)
            elif self.digesting:
                digests += [digest_of(image) for _, image in samples.each()]
            coverage += self._coverage(case, scene, samples.images).tobytes()
            if self.variant in TURNS:
                samples = samples.turned(Turn.quarters(TURNS[self.variant], case.ndim))
            batcher.add(samples)
        batcher.flush()
        miniatures = normalised([*remarks.miniatures.values()])
        remarks.miniatures = dict(zip(remarks.miniatures, miniatures, strict=True))
        return _rows_without_features(files, places, coverage, digests, remarks)

    def of_arrays(self, batches: Sequence[ImageBatch]) -> Rows:
        """Return the rows of images in memory that need no conversion. Each one's page is its number."""

        def read(take: Callable[[Batch], None]) -> Rows:
            on_gpu = resolve(self.placement.backend) in ON_GPU
            batcher = Batcher(self.plan.features, on_gpu, False, take, thread_count(self.placement.n_jobs))
            places: list[Place] = []
            coverage = bytearray()
            for samples in samples_of_arrays(batches, self.plan.tile_for):
                places += samples.places
                coverage += coverage_of(samples.images, self.plan.features).tobytes()
                batcher.add(samples)
            batcher.flush()
            return _rows_without_features([""] * len(places), places, coverage, [], ReadingNotes())

        return self.computed(read, False)

    def _coverage(self, case: Case, scene: Scene, images: ImageBatch) -> np.ndarray:
        coverage = coverage_of(images, self.plan.features)
        if self.plan.origin.difference_from(scene.traits):
            coverage["other_origin"] = True
        if case.masks and self.plan.tile:
            coverage["sliver"] = is_sliver(images)
        return coverage

    def _of_each_case(self, unit: Unit, remarks: ReadingNotes) -> Iterator[tuple[Case, Scene, Samples]]:
        whole_files = WholeFiles(self._view) if len(unit.cases) > 1 else None
        for case in unit.cases:
            try:
                if found := whole_files and whole_files.read(case):
                    yield case, found[0], self._of_whole_file(case, *found, remarks)
                    continue
                with unit.unchanged():
                    for scene, samples in self.samples(case, unit.part, remarks):
                        if (
                            scene.objects and scene.objects.shapes
                        ):  # of very many, each strip names only its own
                            _note_names(case, scene, [samples.places[0].object], remarks)
                        yield case, scene, samples.turned(scene.turn)
            except UnforeseenError:
                raise
            except (ValueError, OSError, MemoryError) as error:
                remarks.failures.append(Failure(case.name, cause_of(error)))
                remarks.worth_retrying |= not isinstance(error, ValueError)

    def _of_whole_file(self, case: Case, scene: Scene, image: ImageBatch, remarks: ReadingNotes) -> Samples:
        self._admit(case, scene, image.size, remarks)
        if self.digesting:
            self._note_pixels(case, scene, image.size, image, remarks)
            remarks.miniatures[case.name, 0] = miniature_of(image)
        tile = self.plan.tile_for(image.size)
        return tiles_of(image, tile, 0, (0, 0)) if tile else Samples(_WHOLE_PAGE, image)

    @cached_property
    def _view(self) -> View:
        if self.variant in GREY_CHANGES:
            return self.plan.view._replace(change=partial(change_grey, self.variant, self.plan.features))
        return self.plan.view

    def samples(self, case: Case, part: Part, remarks: ReadingNotes) -> Iterator[tuple[Scene, Samples]]:
        """Yield the samples of a case as they lie in its file, each with its scene."""
        digested = set()
        with open_scenes(case, self._view, part) as scenes:
            for scene in scenes:
                if part.top == 0:
                    scene.check_for_collar(case.name)
                self._admit(case, scene, lengths_of(scene.content), remarks)
                tile = self.plan.tile_for(lengths_of(scene.content))
                if scene.data_bar:
                    remarks.data_bars[case.name] = scene.data_bar
                sampler = sampler_for(case, tile)
                if scene.objects:
                    _note_names(case, scene, () if scene.objects.shapes else scene.objects.names, remarks)
                    remarks.turned += [case.name] * scene.objects.fits_both_ways
                for area in areas(scene, case, tile, part):
                    if self.digesting and (key := (scene.page, area[0].start)) not in digested:
                        digested.add(key)
                        self._note_pixels(
                            case,
                            scene,
                            (scene.source.full_size or scene.source).shape,
                            decoded := scene.decode(area),
                            remarks,
                        )
                        self._note_miniature(case, scene, decoded, remarks)
                    elif not case.boxes:
                        scene.decode(area)
                    yield from ((scene, samples) for samples in sampler(scene, area))
                if (
                    tile
                    and scene.ndim == 2
                    and (part.bottom or scene.shape[0]) + tile > scene.content[0].stop
                ):
                    yield from ((scene, samples) for samples in objects_in_no_tile(tile, scene))

    def _admit(self, case: Case, scene: Scene, shape: tuple[int, ...], remarks: ReadingNotes) -> None:
        """Check that a page of this shape suits the plan, and note its traits."""
        if self.plan.eight_bit_example and scene.source.depth != EIGHT_BITS:
            refuse_depth(case.name, scene.source.depth, self.plan.eight_bit_example, self.plan.origin)
        if tile := self.plan.tile_for(shape):
            check_tile_fits(shape, tile)
        elif not case.has_regions:
            (self.plan.features.at_full_size if self.lenient else self.plan.features).check_size(shape)
        remarks.traits.add(scene.traits)

    def _note_pixels(
        self, case: Case, scene: Scene, shape: tuple[int, ...], image: ImageBatch, remarks: ReadingNotes
    ) -> None:
        remarks.headers.setdefault(case.name, Header(shape, scene.source.depth, scene.source.samples))
        remarks.in_colour |= self.plan.channel is None and _is_luma(image, scene.source)
        remarks.strips.append(StripDigest(case.name, scene.page, digest_of(image)))

    def _note_miniature(self, case: Case, scene: Scene, decoded: ImageBatch, remarks: ReadingNotes) -> None:
        is_at_hand = not scene.source.streams or decoded.size == lengths_of(scene.frame.stored_content)
        if scene.ndim == 2 and is_at_hand and (case.name, scene.page) not in remarks.miniatures:
            remarks.miniatures[case.name, scene.page] = miniature_of(scene.decode(scene.content))
