"""Labelling one image file with a model, unless the model is not to be trusted on it."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gputex import __version__
from gputex.backends.threads import one_blas_thread
from gputex.core.answers import NOTES, Cause
from gputex.core.arrays import Array
from gputex.core.channels import RGB
from gputex.core.errors import InputError, cause_of
from gputex.core.messages import Message, marked
from gputex.evaluation.segments import Outcome, confusion_of, pixel_area_of, true_classes
from gputex.features.maps import check_tile_fits
from gputex.io import tables
from gputex.io.files import replacing, replacing_path
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import naming
from gputex.io.images.suffixes import stem_of
from gputex.io.maps.layout import Layout
from gputex.io.maps.overlay import write_overlay
from gputex.io.maps.recognising import is_own_output
from gputex.io.tables import Columns
from gputex.models.canvas import has_data
from gputex.models.files import model_digest
from gputex.models.painted import canvas_of, open_paint
from gputex.models.pixels.model import PixelLabeller, PixelModel
from gputex.models.pixels.ranking import digest_of_sample, sample_of
from gputex.models.segmenting import Labeller, Segmenter, check_labelled, label_values
from gputex.models.votes import TileLabeller
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.parts import pixel_weight
from gputex.pipeline.inputs.scene import Scene, View
from gputex.pipeline.maps.blocks import Segmenting
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.maps.summary import MapSummary, thinned
from gputex.pipeline.maps.writing import Sink, grid_for, write_map, writer_of
from gputex.pipeline.plan.plan import Plan, outline, settle
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.outputs import Checkpoint, checked_output, fingerprint
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.workers import Workers


class Targets(NamedTuple):
    labels: Path
    overlay: Path | None
    scratch: Path | None = None
    """Where they are until they are whole; by default beside them."""


class _Withheld(Exception):
    """Its argument is the note."""


class _Opened(NamedTuple):
    """An image as one model sees it."""

    scene: Scene
    labeller: Labeller
    plan: Plan | None
    """For a model of tiles."""

    digest: str | None


def layout_of(model: Segmenter, shape: tuple[int, ...], side: int) -> Layout:
    return Layout(shape, ["class"], model.classes, side, label_values(model))


def _check_familiar(causes: Counter[Cause]) -> None:
    """From what the guard makes of places all over an image."""
    if 2 * causes[Cause.NONE] < causes.total():
        worst = max((cause for cause in causes if cause), key=causes.__getitem__)
        raise _Withheld(
            "unfamiliar: unlike every training image" if worst is Cause.UNFAMILIAR else NOTES[worst]
        )


@dataclass(frozen=True)
class ImageLabelling:
    """Everything that a worker needs besides an image's name."""

    model: Segmenter
    recipe: Recipe
    """The user's channels, tile and range, which may replace the model's."""

    guard: bool
    stand_ins: Sequence[Segmenter] = ()
    """For scoring the images that the model learnt from."""

    true_names: Sequence[str] = ()
    """The classes of the truth, if they have other names than the model's and must be matched to them."""

    def __call__(
        self, image: OnePage, truth: Case | None, targets: Targets, workers: Workers
    ) -> tuple[Outcome, Layout | None]:
        """Nothing is written unless all goes well."""
        try:
            with replacing_path(targets.labels, targets.scratch) as path:
                return self._labelled(image, truth, path, targets, workers)
        except _Withheld as withheld:
            return Outcome(image.case.name, note=Message(withheld.args[0])), None

    def _labelled(
        self, image: OnePage, truth: Case | None, path: Path, targets: Targets, workers: Workers
    ) -> tuple[Outcome, Layout]:
        with self._opened(self.model, image, workers) as opened:
            scene, is_learnt = opened.scene, opened.digest in self.model.learnt_from
            if is_guarded := self.guard and not is_learnt:
                self._check_header(scene)
            layout, summary = _write(opened, path, workers)
            if is_guarded:
                _check_familiar(summary.tally.withheld)
            check_labelled(self.model, int(summary.class_counts.sum()), summary.tally.incomplete)
            outcome = Outcome(
                image.case.name, summary.class_counts.tolist(), pixel_area_of(scene.source), summary.nodata
            )
            picture = _picture(scene) if targets.overlay else None
        if truth:
            outcome.is_held_out = is_learnt
            outcome.confusion = (
                self._held_out_confusion(image, truth, opened.digest, path.parent, workers)
                if is_learnt
                else self._confusion(image, truth, path, self.model)
            )
        if targets.overlay:
            with replacing(targets.overlay, targets.scratch, durable=False) as file:
                write_overlay(file, picture, summary.thinned_band(), layout.classes)
        return outcome, layout

    @contextmanager
    def _opened(self, model: Segmenter, image: OnePage, workers: Workers) -> Iterator[_Opened]:
        origin, plan = model.origin.for_channel(self.recipe.channel), None
        if isinstance(model, PixelModel):
            view = View(self.recipe.channel_for(model.channel, model.channels), model.resampling, origin)
        else:
            outlined = outline(self.recipe.for_model(model), image.first_pass(workers.resources), origin)
            view = (plan := settle(outlined, workers.backend_for)).view
        with image.opened(view, guard=False) as scene:
            sample = (
                sample_of(canvas_of(scene)) if model.learnt_from or isinstance(model, PixelModel) else None
            )
            labeller: Labeller
            if isinstance(model, PixelModel):
                labeller = PixelLabeller(model, scene.shape, sample)
            elif plan:
                check_tile_fits(scene.shape, plan.tile or 1)
                settled = replace(model, features=plan.features, tile=plan.tile).asking(self.guard)
                labeller = TileLabeller(settled, scene.shape, pixel_weight(scene.source))
            yield _Opened(scene, labeller, plan, None if sample is None else digest_of_sample(sample))

    def _check_header(self, scene: Scene) -> None:
        if difference := self.model.origin.for_channel(self.recipe.channel).difference_from(scene.traits):
            raise _Withheld(f"unfamiliar: {difference}")
        if isinstance(self.model, PixelModel) and self.model.is_too_small(scene.shape):
            raise _Withheld("too small: far fewer pixels than the smallest training image")

    def _held_out_confusion(
        self, image: OnePage, truth: Case, digest: str | None, scratch: Path, workers: Workers
    ) -> list[list[int]]:
        other = next((model for model in self.stand_ins if digest not in model.learnt_from), None)
        if other is None:
            return []
        with tempfile.TemporaryDirectory(dir=scratch, prefix=".") as folder:
            with self._opened(other, image, workers) as opened:
                _write(opened, path := Path(folder, "labels.tif"), workers)
            return self._confusion(image, truth, path, other)

    def _confusion(self, image: OnePage, truth: Case, path: Path, labelled_by: Segmenter) -> list[list[int]]:
        """A stand-in may lack some of the model's classes."""
        classes = self.model.classes
        written = dict(zip(labelled_by.classes, label_values(labelled_by), strict=True))
        with naming(image.case.name), open_sources(path) as sources:
            labels = next(sources)
            with open_paint(truth, image.number, View(0)) as paint:
                known = true_classes(paint.labels, labels, self.true_names or classes)
                return confusion_of(labels, [written.get(name) for name in classes], paint.labels, known)


def _write(opened: _Opened, path: Path, workers: Workers) -> tuple[Layout, MapSummary]:
    scene, labeller, plan, _ = opened
    layout, grid = layout_of(labeller.model, scene.source.shape, labeller.side), grid_for(scene, 1, 1, True)
    backend = plan.backend if plan else workers.resources.backend
    settings = (
        plan.description()
        if plan
        else {"gputex": __version__, "tile": None, "channel": labeller.model.channel}
    )
    sink = Sink(writer_of(scene, grid, layout, {**settings, "full_size": True}, ".tif", "tiled"), path)
    return layout, write_map(
        scene, Segmenting(labeller, grid), sink, workers, backend, stage="segment", for_picture=True
    )


def _picture(scene: Scene) -> Array:
    """In its colours if it has any, though the model may see only their luma."""
    in_colour = scene.source.colours.model == "rgb" and scene.source.colours.layers == 1
    picture = as_grey(scene.source, RGB) if in_colour else scene.picture
    image = thinned(picture.read, scene.source.shape, scene.source)
    channels = image.channel_planes
    if len(channels) not in (1, 3):
        channels = channels.mean(axis=0, keepdims=True)
    return channels if channels.dtype == np.uint8 else np.where(has_data(image), channels, np.nan)


def targets_in(folder: Path, names: Sequence[str], inputs: Sequence[object]) -> dict[str, Targets]:
    """For each image, once it is known that none would replace another image's, or a file of the user's."""
    found, users = {}, defaultdict(list)
    taken = {os.path.realpath(str(path)) for path in inputs if path}
    for name in names:
        stem = "/".join("__" if part == ".." else part for part in stem_of(name).split("/"))
        users[stem.casefold()].append(name)
        if users[stem.casefold()][1:]:
            raise InputError(f"{' and '.join(users[stem.casefold()])} would both give {stem}.tif; rename one")
        labels, overlay = (folder / f"{stem}{ending}" for ending in (".tif", ".overlay.png"))
        if clash := next((path for path in (labels, overlay) if os.path.realpath(path) in taken), None):
            raise InputError(f"the output {clash} would replace one of the inputs; choose another folder")
        for path in (labels, overlay):
            if path.is_file() and not is_own_output(path.parent, path.name):
                raise InputError(
                    f"the output would replace {path}, which gputex did not write; choose another folder"
                )
        found[name] = Targets(checked_output(labels), checked_output(overlay))
    return found


class _Task(NamedTuple):
    case: Case
    truth: Case | None
    targets: Targets

    def stamps(self) -> str:
        return fingerprint(files=filter(None, self.targets[:2]))


def _outcome(labelling: ImageLabelling, page: int | None, resources: Resources, task: _Task) -> Outcome:
    case, truth, targets = task
    try:
        outcome, _ = labelling(OnePage.chosen(case, page), truth, targets, Workers(resources))
    except (ValueError, OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename in map(str, targets):  # the next would fail as well
            raise
        outcome = Outcome(case.name, failure=Message(marked(cause_of(error)).removeprefix(f"{case.name}: ")))
    for path in filter(None, () if outcome.areas else targets):  # an earlier run's would pass for this one's
        if is_own_output(path.parent, path.name):
            path.unlink()
    return replace(outcome, stamps=task.stamps())


def label_all(
    labelling: ImageLabelling,
    cases: Mapping[str, Case],
    truths: Mapping[str, Case],
    targets: Mapping[str, Targets],
    page: int | None,
    checkpoint: Checkpoint,
    workers: Workers,
) -> Iterator[Outcome]:
    """Each image is one task. Those that an earlier run finished are kept, if their files are as it left them."""
    tasks = [_Task(case.for_workers(), truths.get(name), targets[name]) for name, case in cases.items()]
    resources = Resources(workers.resources.backend, workers.threads_per_task(len(tasks)))
    work = partial(_outcome, labelling, page, resources)
    models = list(map(model_digest, [labelling.model, *labelling.stand_ins]))
    settings = [models, labelling.recipe, labelling.guard, labelling.true_names, page, resources.backend]
    keys = [
        fingerprint(settings, task, files=[*task.case.files(), *(task.truth.files() if task.truth else ())])
        for task in tasks
    ]
    with one_blas_thread():
        outcomes = checkpoint.resume(keys, tasks, work, Outcome, workers)
        for task, outcome in zip(tasks, workers.counted("segment", outcomes, [1] * len(tasks)), strict=True):
            yield outcome if outcome.stamps == task.stamps() else next(workers.map(work, [task]))


def write_areas(file: BinaryIO, outcomes: Sequence[Outcome], classes: Sequence[str]) -> None:
    """A row for each class of each image; for an image that is withheld, one row with its note."""
    rows = []
    for outcome in outcomes:
        each, unit = outcome.pixel_area or (np.nan, "")
        rows += [
            (
                outcome.file,
                name,
                str(pixels),
                pixels / sum(outcome.areas),
                pixels * each,
                unit and f"{unit}²",
                "",
            )
            for name, pixels in zip(classes, outcome.areas, strict=False)
        ] or [(outcome.file, "", "", np.nan, np.nan, "", outcome.note)]
    names = ("file", "class", "pixels", "share", "area", "unit", "note")
    columns = (np.array(values) for values in zip(*rows, strict=True))
    tables.write(
        file, ".csv", [[Columns.one(*column, missing="") for column in zip(names, columns, strict=True)]], {}
    )
