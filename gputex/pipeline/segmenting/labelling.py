"""What segmenting an array and segmenting a file share."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import Block
from gputex.core.checks import whole_number
from gputex.core.errors import InputError
from gputex.core.messages import argument, warn
from gputex.io.maps.layout import Layout
from gputex.models.model import Model
from gputex.models.steps import watched
from gputex.pipeline.map_grid import Grid
from gputex.pipeline.plan import Plan
from gputex.pipeline.workers import Workers

from .canvas import Canvas, Cells, too_little_data
from .scribbles import MOST_CLASSES, find_scribbles
from .votes import NO_VOTE, Labeller

_MOST_TEXTURED_CHANNELS = 8


def default_features(channels: int) -> list[str]:
    """With many bands, their spectrum says enough."""
    return ["ordinal", "intensity"] if channels <= _MOST_TEXTURED_CHANNELS else ["intensity"]


def check_one_way(**ways: object) -> None:
    """Of saying what the classes are."""
    if sum(way is not None for way in ways.values()) != 1:
        raise InputError(f"give one of {', '.join(map(argument, ways))}")
    if ways["classes"] is not None:
        whole_number(ways["classes"], argument("classes"), 2, MOST_CLASSES)


def learn(
    canvas: Canvas,
    plan: Plan,
    paint: Callable[[Box], Array] | None,
    classes: int | None,
    workers: Workers,
    for_others: bool,
) -> Model:
    scribbles = find_scribbles(canvas, paint) if paint else None
    from .learning import Lesson

    # A cluster only labels: this process learns, and may have no GPU.
    is_local = workers.resources.scheduler is None and workers.resources.gpus is None
    placement = Placement(
        plan.backend if is_local else "cpu", workers.threads, asked=workers.resources.backend
    )
    lesson = Lesson(canvas, plan.features, plan.tile, scribbles, classes, placement)
    model = watched(lambda: lesson.model(for_others), workers.threads, workers.resources.progress)
    return replace(model, channel=plan.channel, depths=plan.depths)


def layout_for(model: Model, canvas: Canvas) -> Layout:
    """A class that is a number from 1 to 65535 is its own label, if all are. Otherwise they are counted from 1."""
    numbers = [int(name) for name in model.classes if name.isdecimal() and 0 < int(name) < 1 << 16]
    labels = numbers if len(set(numbers)) == len(model.classes) else range(1, len(model.classes) + 1)
    cells = Cells(model.tile or 1)
    side = Grid(canvas.shape, cells.tile, cells.stride, full_size=True).block_side(
        model.features.count, 1, canvas.pixel_weight
    )
    return Layout(canvas.shape, ["class"], model.classes, side, tuple(labels))


def label_blocks(
    canvas: Canvas, model: Model, layout: Layout, backend: str, workers: Workers
) -> Iterator[tuple[Block, Array]]:
    """Each with the indices of its pixels' classes, and -1 for no data."""
    blocks = layout.blocks()
    labeller = Labeller(model, canvas.shape, workers.placement(backend, len(blocks)))
    results = workers.map(labeller, (labeller.task(canvas, block) for block in blocks))
    labelled = unknown = 0
    for block, classes in zip(blocks, workers.counted("segment", results, [1] * len(blocks)), strict=True):
        labelled, unknown = labelled + int((classes >= 0).sum()), unknown + int((classes == NO_VOTE).sum())
        if block == blocks[-1] and not labelled:
            raise too_little_data(model.features)
        if block == blocks[-1] and unknown:
            warn(f"{unknown} pixels got no label: the data round them are too narrow for the features.")
        yield block, np.maximum(classes, -1)
