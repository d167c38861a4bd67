"""Writing the labels and the overlay of each image file of a job, scoring them, and listing their areas."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gputex.backends.threads import one_blas_thread
from gputex.core.batch import has_data
from gputex.core.channels import RGB
from gputex.core.errors import InputError, cause_of
from gputex.core.messages import Message, marked
from gputex.evaluation.segments import Outcome, confusion_of, pixel_area_of, true_classes
from gputex.io import tables
from gputex.io.files import replacing, replacing_path
from gputex.io.images.formats import open_sources
from gputex.io.images.grey import as_grey
from gputex.io.images.source import naming
from gputex.io.images.suffixes import stem_of
from gputex.io.maps.layout import Layout
from gputex.io.maps.overlay import Overlay, write_overlay
from gputex.io.maps.recognising import is_own_output
from gputex.io.tables import Columns
from gputex.models.painted import open_paint
from gputex.models.segmenting import Withheld, open_to_label
from gputex.models.stored import StoredModel
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.scene import Scene, View
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.maps.summary import thinned
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.outputs import Checkpoint, checked_output, fingerprint
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.workers import Workers


class Targets(NamedTuple):
    labels: Path
    overlay: Path | None
    scratch: Path | None = None
    """Where they are until they are whole; by default beside them."""


@dataclass(frozen=True)
class ImageLabelling:
    """Everything that a worker needs besides an image's name."""

    model: StoredModel
    recipe: Recipe
    """The user's channels, tile and range, which may replace the model's."""

    guard: bool
    stand_ins: Sequence[StoredModel] = ()
    """For scoring the images that the model learnt from."""

    true_names: Sequence[str] = ()
    """The classes of the truth, if they have other names than the model's and must be matched to them."""

    def write(
        self, image: OnePage, truth: Case | None, path: Path, targets: Targets, workers: Workers
    ) -> tuple[Outcome, Layout]:
        """Write the labels to ``path`` and the overlay to its target, and score them. This may raise `Withheld`."""
        with open_to_label(self.model, image, self.recipe, self.guard, workers) as page:
            summary = page.write(path)
            areas = summary.class_counts.tolist()
            outcome = Outcome(image.case.name, areas, pixel_area_of(page.scene.source), summary.nodata)
            picture = _picture(page.scene) if targets.overlay else None
        if truth and page.is_learnt:
            outcome.is_held_out = True
            outcome.confusion = self._held_out_confusion(image, truth, page.digests, path.parent, workers)
        elif truth:
            outcome.confusion = self._confusion(image, truth, path, self.model)
        if targets.overlay and picture is not None:
            with replacing(targets.overlay, targets.scratch, durable=False) as file:
                write_overlay(file, Overlay(picture, summary.thinned_band()), page.layout.classes)
        return outcome, page.layout

    def _held_out_confusion(
        self, image: OnePage, truth: Case, digests: set[str], scratch: Path, workers: Workers
    ) -> list[list[int]]:
        """Score the image by a stand-in that has not learnt from it, if there is one."""
        other = next((model for model in self.stand_ins if digests.isdisjoint(model.learnt_from)), None)
        if other is None:
            return []
        with tempfile.TemporaryDirectory(dir=scratch, prefix=".") as folder:
            with open_to_label(other, image, self.recipe, False, workers) as page:
                page.write(path := Path(folder, "labels.tif"))
            return self._confusion(image, truth, path, other)

    def _confusion(
        self, image: OnePage, truth: Case, path: Path, labelled_by: StoredModel
    ) -> list[list[int]]:
        """Compare a file of labels with the truth. A stand-in may lack some of the model's classes."""
        classes = self.model.classes
        written = dict(zip(labelled_by.classes, labelled_by.labels, strict=True))
        with naming(image.case.name), open_sources(path) as sources:
            labels = next(sources)
            with open_paint(truth, image.number, View(0)) as paint:
                known = true_classes(paint.labels, labels, self.true_names or classes)
                return confusion_of(labels, [written.get(name) for name in classes], paint.labels, known)


def _picture(scene: Scene) -> np.ndarray:
    """Return the image for an `Overlay`: in its colours if it has any, though the model may see only their luma."""
    in_colour = scene.source.colours.model == "rgb" and scene.source.colours.layers == 1
    picture = as_grey(scene.source, RGB) if in_colour else scene.picture
    image = thinned(picture.read, scene.source.shape, scene.source)
    channels = image.channel_planes
    if len(channels) not in (1, 3):
        channels = channels.mean(axis=0, keepdims=True)
    channels = channels if channels.dtype == np.uint8 else np.where(has_data(image), channels, np.nan)
    return np.asarray(channels[0] if len(channels) == 1 else channels.transpose(1, 2, 0))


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
        with replacing_path(targets.labels, targets.scratch) as path:
            outcome, _ = labelling.write(OnePage.chosen(case, page), truth, path, targets, Workers(resources))
    except Withheld as withheld:
        outcome = Outcome(case.name, note=withheld.note)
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
    models = [model.digest() for model in (labelling.model, *labelling.stand_ins)]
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
