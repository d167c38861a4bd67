"""Labelling the pixels of one page with a model of any kind, into a file or into memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import one_blas_thread
from gputex.core.answers import NOTES, Cause, Tally
from gputex.core.batch import Box, ImageBatch
from gputex.core.errors import InputError
from gputex.core.messages import Message, argument, marked, warn
from gputex.features.map_grid import Grid, picked, spanned_by
from gputex.io.maps.layout import Layout
from gputex.pipeline.inputs.scene import Scene
from gputex.pipeline.maps.blocks import BlockValues
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.maps.summary import MapSummary
from gputex.pipeline.maps.writing import Sink, computed_blocks, grid_for, write_map, writer_of
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.workers import Workers

from .canvas import NO_VOTE, Canvas, Labeller
from .pixels.ranking import digests_of_sample
from .stored import Labelling, StoredModel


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
    with_probabilities: bool = False

    def needed_by(self, block: Box) -> Box:
        return self.labeller.needed_by(spanned_by(self.grid.centres(block)))

    def __call__(self, block: Box, pixels: ImageBatch, placement: Placement) -> BlockValues:
        box = spanned_by(centres := self.grid.centres(block))
        classes, causes, probabilities = self.labeller(box, pixels, placement, self.with_probabilities)
        classes = picked(classes, centres, box)
        bands = np.maximum(classes, -1)[..., None]
        if probabilities is not None:
            bands = np.dstack([bands, *picked(probabilities, centres, box)])
        return BlockValues(bands, None, Tally(causes, int((classes == NO_VOTE).sum())))


class PageToLabel:
    """An open page, as one model sees it. Labelling it raises `Withheld` if the guard objects."""

    def __init__(
        self, model: StoredModel, name: str, scene: Scene, labelling: Labelling, guard: bool, workers: Workers
    ) -> None:
        canvas = Canvas.of(scene)
        self.scene = scene
        self.digests = set(digests_of_sample(canvas.sample) if model.learnt_from else ())
        self.is_learnt = not self.digests.isdisjoint(model.learnt_from)
        """Whether the model learnt from this very image, which it then need not be guarded against."""

        self._model = model
        self._name = name
        self._labelling = labelling
        self._workers = workers
        self._is_guarded = guard and not self.is_learnt
        self._labeller = labelling.labeller_for(canvas, self._is_guarded)
        self._grid = grid_for(scene, 1, 1, True)
        self.layout = Layout(scene.source.shape, ["class"], model.classes, self._labeller.side, model.labels)
        if self._is_guarded:
            self._check_header()

    def write(self, path: Path) -> MapSummary:
        """Write the labels as a TIFF file."""
        settings = {**self._labelling.settings, "full_size": True}
        sink = Sink(writer_of(self.scene, self._grid, self.layout, settings, ".tif", "tiled"), path)
        work = _LabelBlocks(self._labeller, self._grid)
        summary = write_map(self.scene, work, sink, self._workers, self._labelling.backend, for_picture=True)
        self._check_labels(summary)
        return summary

    def labels(self) -> np.ndarray:
        """Return the (H, W) labels that the file would hold."""
        return self._in_memory(np.empty((*self.layout.shape, 1), self.layout.dtype), False)[..., 0]

    def probabilities(self) -> np.ndarray:
        """Return (H, W, classes) probabilities, which are NaN where there is no label."""
        return self._in_memory(np.empty((*self.layout.shape, len(self.layout.classes)), np.float32), True)

    def _in_memory(self, out: np.ndarray, with_probabilities: bool) -> np.ndarray:
        def encode(bands: np.ndarray) -> np.ndarray:
            if with_probabilities:
                return np.where(bands[..., :1] < 0, np.float32("nan"), bands[..., 1:])
            return np.asarray(self.layout.stored(bands))

        work = _LabelBlocks(self._labeller, self._grid, with_probabilities)
        blocks = self.layout.blocks()
        summary = MapSummary(self.layout, for_picture=False)
        with one_blas_thread():
            results = computed_blocks(
                self.scene, work, blocks, encode, summary, self._workers, self._labelling.backend
            )
            for block, result in zip(blocks, results, strict=True):
                out[block] = result.stored
        self._check_labels(summary)
        return out

    def _check_header(self) -> None:
        if difference := self._labelling.view.origin.difference_from(self.scene.traits):
            raise Withheld(self._name, f"unfamiliar: {difference}")
        if self._model.is_too_small(self.scene.shape):
            raise Withheld(self._name, "too small: far fewer pixels than the smallest training image")

    def _check_labels(self, summary: MapSummary) -> None:
        """Withhold the image if the guard doubts most of the places that it looked at; and say what got no label."""
        causes = summary.tally.withheld
        if self._is_guarded and 2 * causes[Cause.NONE] < causes.total():
            worst = max((cause for cause in causes if cause), key=causes.__getitem__)
            is_unfamiliar = worst is Cause.UNFAMILIAR
            raise Withheld(
                self._name, "unfamiliar: unlike every training image" if is_unfamiliar else NOTES[worst]
            )
        if not summary.class_counts.any():
            raise self._model.lack_of_data()
        if without_vote := summary.tally.incomplete:
            warn(f"{without_vote} pixels got no label: the data round them are too narrow for the features.")


@contextmanager
def open_to_label(
    model: StoredModel, page: OnePage, recipe: Recipe, guard: bool, workers: Workers
) -> Iterator[PageToLabel]:
    """Open a page for a model. The recipe has the user's channels, tile and range, which may replace the model's."""
    labelling = model.labelling(page, recipe, workers)
    with page.opened(labelling.view, guard=False) as scene:
        yield PageToLabel(model, page.case.name, scene, labelling, guard, workers)
