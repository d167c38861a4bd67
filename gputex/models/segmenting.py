"""Labelling the pixels of an image with a model of any kind, into a file or into memory."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import one_blas_thread
from gputex.core.answers import NOTES, Cause, Tally
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import lengths_of, moved, overlap, relative_to, starts_of
from gputex.core.errors import InputError
from gputex.core.messages import Message, argument, inform, marked, some, warn
from gputex.features.map_grid import Grid, picked, spanned_by
from gputex.io.images.source import ImageSource, naming
from gputex.io.maps.layout import Layout, MapWriter
from gputex.io.maps.overlay import Overlay
from gputex.io.maps.tiff import StackWriter
from gputex.pipeline.inputs.parts import Part
from gputex.pipeline.inputs.scene import Scene, open_scenes
from gputex.pipeline.maps.blocks import BlockValues
from gputex.pipeline.maps.one_scene import OnePage, warn_of_mask
from gputex.pipeline.maps.summary import MapSummary, picture_of
from gputex.pipeline.maps.writing import Sink, computed_blocks, grid_for, write_map, writer_of
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.workers import Workers

from .canvas import NO_VOTE, Canvas, Labeller
from .pixels.scales import is_among
from .stored import StoredModel

_CONFIDENCE_STEPS = 128
"""Confidences are rounded to so many steps, which makes their file small and quick to write."""


class Withheld(InputError):
    """The model is not to be trusted on an image."""

    def __init__(self, name: str, note: str) -> None:
        super().__init__(
            f"{name} is withheld as {marked(note)}; {argument('guard', False)} answers all the same"
        )
        self.note = Message(note)


@dataclass(frozen=True)
class _LabelBlocks:
    """The `BlockWork` of a segmentation. Its bands are the class, and then the probabilities if they are wanted."""

    stage: ClassVar[str] = "segment"

    labeller: Labeller
    grid: Grid
    content: Box
    """The part of the scene that the labeller knows. It is labelled as if the rest were cut off."""

    class_count: int
    with_probabilities: bool = False

    def _inside(self, box: Box) -> Box | None:
        shown = overlap(box, self.content)
        return shown and relative_to(shown, self.content)

    def needed_by(self, block: Box) -> Box:
        inside = self._inside(spanned_by(self.grid.centres(block)))
        return moved(self.labeller.needed_by(inside) if inside else np.s_[0:1, 0:1], starts_of(self.content))

    def __call__(self, block: Box, pixels: ImageBatch, placement: Placement) -> BlockValues:
        box = spanned_by(centres := self.grid.centres(block))
        classes = np.full(lengths_of(box), -1, np.int16)
        confidence = np.zeros(lengths_of(box), np.float32)
        probabilities = np.zeros((self.class_count * self.with_probabilities, *lengths_of(box)), np.float32)
        causes = Counter[Cause]()
        if inside := self._inside(box):
            place = relative_to(moved(inside, starts_of(self.content)), box)
            classes[place], causes, confidence[place], found = self.labeller(
                inside, pixels, placement, self.with_probabilities
            )
            probabilities[:, place[0], place[1]] = 0 if found is None else found
        classes = picked(classes, centres, box)
        bands = np.maximum(classes, -1)[..., None]
        if self.with_probabilities:
            bands = np.dstack([bands, *picked(probabilities, centres, box)])
        confidence = np.rint(picked(confidence, centres, box) * _CONFIDENCE_STEPS) / _CONFIDENCE_STEPS
        confidence[classes < 0] = np.nan
        return BlockValues(bands, confidence[..., None], Tally(causes, int((classes == NO_VOTE).sum())))


class _OpenPage(NamedTuple):
    scene: Scene
    work: _LabelBlocks
    layout: Layout
    is_guarded: bool


class Written(NamedTuple):
    """What is known of an image once its labels are in a file."""

    layout: Layout
    areas: list[int]
    nodata: int
    pixel_area: tuple[float, str] | None
    overlay: Overlay | None
    """That of its middle page."""


class ImageToLabel:
    """One page of an image or all of them, as a model sees them. Labelling raises `Withheld` if the guard objects.

    The recipe has the user's channels, tile and range, which may replace the model's.
    """

    def __init__(
        self, model: StoredModel, pages: Sequence[OnePage], recipe: Recipe, guard: bool, workers: Workers
    ) -> None:
        self.learnt_pages: set[int] = set()
        """The pages, of those labelled so far, that the model learnt from. It need not be guarded against them."""

        self.bar_pixels = 0
        self._model = model
        self._pages = pages
        self._name = pages[0].case.name
        self._guard = guard
        self._workers = workers
        self._labelling = model.labelling(pages[0], recipe, workers)
        self._judged = Counter[Cause]()
        self._doubted_pages: list[int] = []
        self._without_vote = 0
        self._areas = np.zeros(len(model.classes), np.int64)

    def write(self, path: Path, confidence_path: Path | None = None, with_overlay: bool = False) -> Written:
        """Write the labels, and perhaps their confidence, as TIFF files with a page for each of the image's."""
        settings = {**self._labelling.settings, "full_size": True}
        writer: MapWriter | None = None
        overlay = None
        nodata = 0
        with self._opened() as pages, ExitStack() as closing:
            for number, page in enumerate(pages):
                scene = page.scene
                if self._pages[1:]:
                    writer = writer or StackWriter(
                        page.layout, settings, scene.source.spacing(), pages=len(self._pages), closing=closing
                    )
                else:
                    writer = writer_of(scene, page.work.grid, page.layout, settings, ".tif", "tiled")
                is_shown = with_overlay and number == len(self._pages) // 2
                summary = write_map(
                    scene,
                    page.work,
                    Sink(writer, path, confidence_path),
                    self._workers,
                    self._labelling.backend,
                    is_shown,
                )
                self._count(page, summary)
                nodata += summary.nodata
                pixel_area = pixel_area_of(scene.source)
                if is_shown:
                    overlay = Overlay(picture_of(scene), summary.thinned_band())
        self._check_labels()
        return Written(page.layout, self._areas.tolist(), nodata, pixel_area, overlay)

    def labels(self) -> np.ndarray:
        """Return the (H, W) labels that the file would hold, or (pages, H, W)."""
        return self._in_memory(with_probabilities=False)[..., 0]

    def probabilities(self) -> np.ndarray:
        """Return the probabilities of the classes along a last axis. They are NaN where there is no label."""
        return self._in_memory(with_probabilities=True)

    def _in_memory(self, with_probabilities: bool) -> np.ndarray:
        found = []
        with self._opened() as pages, one_blas_thread():
            for page in pages:
                layout = page.layout
                bands, dtype = (
                    (len(layout.classes), np.dtype(np.float32)) if with_probabilities else (1, layout.dtype)
                )
                found.append(np.empty((*layout.shape, bands), dtype))
                work = replace(page.work, with_probabilities=with_probabilities)
                encode = _probabilities_among if with_probabilities else layout.stored
                blocks = layout.blocks()
                summary = MapSummary(layout, for_picture=False)
                results = computed_blocks(
                    page.scene, work, blocks, encode, summary, self._workers, self._labelling.backend
                )
                for block, result in zip(blocks, results, strict=True):
                    found[-1][block] = result.stored
                self._count(page, summary)
        self._check_labels()
        if self.bar_pixels:
            inform(
                f"A bar or margin along an edge of {self._name}, of {self.bar_pixels} pixels, is left out."
            )
        return np.stack(found) if found[1:] else found[0]

    @contextmanager
    def _opened(self) -> Iterator[Iterator[_OpenPage]]:
        case, first = self._pages[0]
        with (
            naming(case.name),
            open_scenes(case, self._labelling.view, Part(first, len(self._pages))) as scenes,
        ):
            yield map(self._prepared, scenes)

    def _prepared(self, scene: Scene) -> _OpenPage:
        model = self._model
        if scene.page == self._pages[0].number:
            warn_of_mask(self._pages[0].case, scene)
        if model.leaves_bars_out:
            scene.leave_bars_out()
        scene.check_for_collar(self._name)
        self.bar_pixels += math.prod(scene.shape) - math.prod(lengths_of(scene.content))
        canvas = Canvas.of(scene)
        if model.learnt_from and is_among(canvas, model.learnt_from):
            self.learnt_pages.add(scene.page)
        is_guarded = self._guard and scene.page not in self.learnt_pages
        if is_guarded and (difference := self._labelling.view.origin.difference_from(scene.traits)):
            raise Withheld(self._name, f"unfamiliar: {difference}")
        if is_guarded and model.is_too_small(canvas.shape):
            raise Withheld(self._name, "too small: far fewer pixels than the smallest training image")
        labeller = self._labelling.labeller_for(canvas, is_guarded)
        layout = Layout(scene.source.shape, ["class"], model.classes, labeller.side, model.labels)
        return _OpenPage(
            scene,
            _LabelBlocks(labeller, grid_for(scene, 1, 1, True), scene.content, len(model.classes)),
            layout,
            is_guarded,
        )

    def _count(self, page: _OpenPage, summary: MapSummary) -> None:
        causes = summary.tally.withheld
        self._judged += causes if page.is_guarded else Counter({Cause.NONE: causes.total()})
        self._doubted_pages += [page.scene.page] * (
            page.is_guarded and 2 * causes[Cause.NONE] < causes.total()
        )
        self._without_vote += summary.tally.incomplete
        self._areas += summary.class_counts

    def _check_labels(self) -> None:
        """Withhold the image if the guard doubts most of the places that it looked at; and say what got no label."""
        causes = self._judged
        is_own_stack = len(self._pages) > 1 and self.learnt_pages
        if 2 * causes[Cause.NONE] < causes.total() and not is_own_stack:
            worst = max((cause for cause in causes if cause), key=causes.__getitem__)
            is_unfamiliar = worst is Cause.UNFAMILIAR
            raise Withheld(
                self._name, "unfamiliar: unlike every training image" if is_unfamiliar else NOTES[worst]
            )
        if self._doubted_pages:
            warn(
                f"{self._name} has unfamiliar pages, which count all the same: {some(self._doubted_pages, 12)}."
            )
        if not self._areas.any():
            with naming(self._name):
                raise self._model.lack_of_data()
        if self._without_vote:
            warn(
                f"{self._without_vote} pixels got no label: the data round them are too narrow for the features."
            )


def _probabilities_among(bands: np.ndarray) -> np.ndarray:
    return np.where(bands[..., :1] < 0, np.float32("nan"), bands[..., 1:])


def pixel_area_of(source: ImageSource) -> tuple[float, str] | None:
    """Return the area of a pixel and its unit of length, which is that of a projected map, or else mm.

    On a map it is the area on the ground, and there is none if that varies across the image.
    """
    place = source.georeference()
    if place and place.transform is not None and place.crs and place.crs.is_projected:
        area = abs(place.transform.determinant) * place.ground_scale**2
        return (area, place.crs.linear_units) if place.has_one_scale else None
    spacing = source.spacing()
    return (spacing[0] * spacing[1], "mm") if spacing else None
