"""Writing the labels, the confidence and the overlay of each image file of a job, and listing their areas."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np

from gputex.backends.threads import one_blas_thread
from gputex.core.errors import InputError, cause_of
from gputex.core.messages import Message, marked
from gputex.evaluation.segments import Overlaps, add_overlaps
from gputex.io import tables
from gputex.io.files import replacing, replacing_path
from gputex.io.images.formats import open_sources
from gputex.io.images.suffixes import stem_of
from gputex.io.maps.layout import Layout
from gputex.io.maps.overlay import write_overlay
from gputex.io.tables import Columns
from gputex.models.painted import check_has_pages
from gputex.models.segmenting import ImageToLabel, Withheld
from gputex.models.stored import StoredModel
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.images import PathLike
from gputex.pipeline.inputs.parts import Part
from gputex.pipeline.inputs.scene import open_scenes
from gputex.pipeline.inputs.view import View
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.outputs import Checkpoint, checked_by_product, fingerprint
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.workers import Workers

from .map import confidence_file, picture_file

_AREA_COLUMNS = ("file", "class", "pixels", "share", "area", "unit", "note")


@dataclass
class Outcome:
    """What became of one image."""

    file: str
    areas: list[int] = field(default_factory=list)
    """The pixels of each class. It is empty if the image has no labels."""

    pixel_area: tuple[float, str] | None = None
    nodata: int = 0
    has_bars: bool = False
    note: str = ""
    """Why it is withheld, if it is."""

    failure: str = ""
    overlaps: dict[str, list[int]] | None = None
    """For each value of its truth, the pixels by the class that they were given; None if it is not scored."""

    bad_truth: str = ""
    """Why its truth could not be read."""

    is_held_out: bool = False
    """Whether it or a copy took part in learning, so that only another model could be scored on it."""

    stamps: str = ""
    """A name by which to tell whether its files are still those that were written."""

    @property
    def worth_retrying(self) -> bool:
        return bool(self.failure)

    def to_arrays(self) -> dict[str, np.ndarray]:
        texts = {"note": marked(self.note), "bad_truth": marked(self.bad_truth)}
        return {"outcome": np.array(json.dumps(asdict(self) | texts))}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        stored = json.loads(arrays["outcome"].item())
        texts = {name: Message(stored[name]) for name in ("note", "bad_truth")}
        return cls(**stored | texts | {"pixel_area": stored["pixel_area"] and tuple(stored["pixel_area"])})


class Targets(NamedTuple):
    """The files that an image's results go to."""

    labels: Path
    confidence: Path
    overlay: Path | None
    scratch: Path | None = None
    """Where they are until they are whole; by default beside them."""

    def files(self) -> list[Path]:
        return list(filter(None, self[:3]))


def _cause(error: Exception, name: str) -> str:
    return Message(marked(cause_of(error)).removeprefix(f"{name}: "))


@dataclass(frozen=True)
class ImageLabelling:
    """Everything that a worker needs besides an image's name."""

    model: StoredModel
    recipe: Recipe
    """The user's channels, tile and range, which may replace the model's."""

    guard: bool
    page: int | None
    stand_ins: Mapping[str, StoredModel | None] = field(default_factory=dict)
    """For each image that the model learnt from, and for its copies, a model that did not, if there can be one."""

    def write(
        self, case: Case, truth: Case | None, targets: Targets, workers: Workers
    ) -> tuple[Outcome, Layout]:
        """Label an image and score it. Its files appear only once all are whole. This may raise `Withheld`."""
        pages = OnePage.each_of(case, self.page)
        image = ImageToLabel(self.model, pages, self.recipe, self.guard, workers)
        with (
            replacing_path(targets.labels, targets.scratch) as path,
            replacing_path(targets.confidence, targets.scratch, durable=False) as confidence,
        ):
            written = image.write(path, confidence, with_overlay=bool(targets.overlay))
            outcome = Outcome(
                case.name, written.areas, written.pixel_area, written.nodata, image.bar_pixels > 0
            )
            if truth:
                outcome.is_held_out = case.name in self.stand_ins or bool(image.learnt_pages)
                try:
                    outcome.overlaps = self._overlaps(pages, image.learnt_pages, truth, path, workers)
                except (ValueError, OSError) as error:
                    outcome.bad_truth = _cause(error, case.name)
            if targets.overlay and written.overlay:
                with replacing(targets.overlay, targets.scratch, durable=False) as file:
                    write_overlay(file, written.overlay, written.layout.classes)
        return outcome, written.layout

    def _overlaps(
        self, pages: list[OnePage], learnt: set[int], truth: Case, path: Path, workers: Workers
    ) -> dict[str, list[int]] | None:
        """Compare the labels at ``path`` with the truth, or those of a stand-in if the image took part in learning.

        Without a stand-in, only the pages of a stack that were not painted on can be scored.
        """
        check_has_pages(truth, len(pages))
        if stand_in := self.stand_ins.get(truth.name):
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
                ImageToLabel(stand_in, pages, self.recipe, False, workers).write(
                    path := Path(folder, "labels.tif")
                )
                return self._compared(pages, set(), truth, path, stand_in)
        is_copy = truth.name in self.stand_ins and not learnt
        return (
            None
            if is_copy or len(learnt) == len(pages)
            else self._compared(pages, learnt, truth, path, self.model)
        )

    def _compared(
        self, pages: list[OnePage], skipped: set[int], truth: Case, path: Path, labelled_by: StoredModel
    ) -> dict[str, list[int]]:
        written = dict(
            zip(labelled_by.classes, labelled_by.labels, strict=True)
        )  # a stand-in may lack some classes
        labels = [written.get(name) for name in self.model.classes]
        overlaps: Overlaps = {}
        with (
            open_sources(path) as sources,
            open_scenes(truth, View(0), Part(pages[0].number, len(pages))) as scenes,
        ):
            for source, scene in zip(sources, scenes, strict=True):
                if scene.objects and scene.page not in skipped:
                    add_overlaps(overlaps, source, labels, scene.objects.labels)
        return {str(value): counts.tolist() for value, counts in overlaps.items()}


def targets_in(folder: Path, names: Sequence[str], inputs: Sequence[PathLike | None]) -> dict[str, Targets]:
    """Return each image's files, once it is known that none would replace another image's, or a file of the user's."""
    found = {}
    users: dict[str, str] = {}
    taken = {os.path.realpath(path) for path in inputs if path}
    for name in names:
        stem = "/".join("__" if part == ".." else part for part in stem_of(name).split("/"))
        labels = folder / f"{stem}.tif"
        found[name] = Targets(labels, confidence_file(labels), picture_file(labels))
        for path in found[name].files():
            if (other := users.setdefault(str(path).casefold(), name)) != name:
                raise InputError(
                    f"{other} and {name} would both give {path.relative_to(folder).as_posix()}; rename one"
                )
            if os.path.realpath(path) in taken:
                raise InputError(f"the output {path} would replace one of the inputs; choose another folder")
    for targets in found.values():
        for path in targets.files():
            checked_by_product(path)
    return found


class _Task(NamedTuple):
    case: Case
    truth: Case | None
    targets: Targets

    def stamps(self) -> str:
        return fingerprint(files=self.targets.files())


def _outcome(labelling: ImageLabelling, resources: Resources, task: _Task) -> Outcome:
    case, _, targets = task
    try:
        outcome, _ = labelling.write(*task, Workers(resources))
    except Withheld as withheld:
        outcome = Outcome(case.name, note=withheld.note)
    except (ValueError, OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename in map(str, targets):  # the next would fail as well
            raise
        outcome = Outcome(case.name, failure=_cause(error, case.name))
    return replace(outcome, stamps=task.stamps())


def label_all(
    labelling: ImageLabelling,
    cases: Mapping[str, Case],
    truths: Mapping[str, Case],
    targets: Mapping[str, Targets],
    checkpoint: Checkpoint,
    workers: Workers,
) -> Iterator[Outcome]:
    """Label each image as one task. Those that an earlier run finished are kept, if their files are as it left them."""
    tasks = [_Task(case.for_workers(), truths.get(name), targets[name]) for name, case in cases.items()]
    resources = Resources(workers.resources.backend, workers.threads_per_task(len(tasks)))
    work = partial(_outcome, labelling, resources)
    distinct = {id(model): model for model in (labelling.model, *labelling.stand_ins.values()) if model}
    models = [model.digest() for model in distinct.values()]
    settings = fingerprint(
        models,
        list(labelling.stand_ins),
        labelling.recipe,
        labelling.guard,
        labelling.page,
        resources.backend,
    )
    keys = [
        fingerprint(settings, task, files=[*task.case.files(), *(task.truth.files() if task.truth else ())])
        for task in tasks
    ]
    with one_blas_thread():
        outcomes = checkpoint.resume(keys, tasks, work, Outcome, workers)
        for task, outcome in zip(tasks, workers.counted("segment", outcomes, [1] * len(tasks)), strict=True):
            yield outcome if outcome.stamps == task.stamps() else next(workers.map(work, [task]))


def is_table_of_areas(path: Path) -> bool:
    """Tell by its first line whether gputex wrote a file as its table of areas."""
    with suppress(OSError), path.open("rb") as file:
        return file.readline(200).replace(b'"', b"").strip() == ",".join(_AREA_COLUMNS).encode()
    return False


def write_areas(file: BinaryIO, outcomes: Sequence[Outcome], classes: Sequence[str]) -> None:
    """Write a row for each class of each image; for an image that is withheld, one row with its note."""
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
    columns = (np.array(values) for values in zip(*rows, strict=True))
    tables.write(
        file,
        ".csv",
        [[Columns.one(*column, missing="") for column in zip(_AREA_COLUMNS, columns, strict=True)]],
        {},
    )
