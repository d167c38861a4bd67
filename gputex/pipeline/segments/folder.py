"""A folder's labels, image by image, and the table of their areas."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gputex.backends.threads import one_blas_thread
from gputex.core.errors import InputError
from gputex.core.messages import Message, marked
from gputex.io import tables
from gputex.io.images.suffixes import stem_of
from gputex.io.maps.recognising import is_own_output
from gputex.io.model_file import model_digest
from gputex.io.tables import Columns
from gputex.pipeline.inputs.case import Case
from gputex.pipeline.inputs.failures import cause_of
from gputex.pipeline.maps.one_scene import OnePage
from gputex.pipeline.running.checkpoint import Checkpoint, fingerprint
from gputex.pipeline.running.outputs import checked_output
from gputex.pipeline.running.resources import Resources
from gputex.pipeline.running.workers import Workers

from .labelling import ImageLabelling, Targets
from .outcome import Outcome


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
