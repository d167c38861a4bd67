"""Writing a scene's map block by block. This serves maps of images, maps of volumes and segmentations."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import one_blas_thread
from gputex.core.arrays import Array
from gputex.core.batch import Box, ImageBatch, read_mirrored
from gputex.core.blocks import enclosing, lengths_of, relative_to
from gputex.io.maps.layout import MapWriter
from gputex.models.fitted import CONFIDENCE
from gputex.models.model import Tally
from gputex.pipeline.inputs.parts import PART_PIXELS, pixel_weight
from gputex.pipeline.inputs.scene import Scene
from gputex.pipeline.running.workers import Workers

from .blocks import BlockWork
from .summary import MapSummary


class Sink(NamedTuple):
    writer: MapWriter
    path: Path
    confidence_path: Path | None = None


class _Encoded(NamedTuple):
    stored: Any
    first_band: Array
    confidence: Array | None
    tally: Tally | None


def _computed(
    work: BlockWork, encode: Callable[[Array], Any], placement: Placement, task: tuple[Box, ImageBatch]
) -> _Encoded:
    bands, confidence, tally = work(*task, placement)
    return _Encoded(encode(bands), bands[..., 0].astype(np.float32), confidence, tally)


def _read_blocks(
    scene: Scene, blocks: Sequence[Box], needed_by: Callable[[Box], Box]
) -> Iterator[tuple[Box, ImageBatch]]:
    """Each block with its pixels. Neighbours in a row are read together, as they share strips and tiles of the file."""
    for _, row in groupby(blocks, lambda block: block[:-1]):
        boxes = [(block, needed_by(block)) for block in row]
        together = max(
            1, 2 * PART_PIXELS // (math.prod(lengths_of(boxes[0][1])) * pixel_weight(scene.source))
        )
        for neighbours in (boxes[start : start + together] for start in range(0, len(boxes), together)):
            strip_box = enclosing([box for _, box in neighbours])
            strip = read_mirrored(scene.read_inside, scene.shape, strip_box)
            for block, box in neighbours:
                yield block, strip.cropped(relative_to(box, strip_box)).with_arrays(np.copy)


def write_map(
    scene: Scene,
    work: BlockWork,
    sink: Sink,
    workers: Workers,
    backend: str,
    *,
    stage: str,
    for_picture: bool,
) -> MapSummary:
    writer, blocks = sink.writer, sink.writer.blocks()
    compute = partial(_computed, work, writer.encoder(), workers.placement(backend, len(blocks)))
    results = workers.counted(
        stage, workers.map(compute, _read_blocks(scene, blocks, work.needed_by)), [1] * len(blocks)
    )
    summary = MapSummary(writer.layout, for_picture)
    # The confidence waits in a file until the classes are written.
    with one_blas_thread(), tempfile.TemporaryFile(dir=sink.path.parent) as waiting:

        def stored() -> Iterator[Any]:
            for block, result in zip(blocks, results, strict=True):
                summary.add(block, result.first_band, result.tally)
                if result.confidence is not None:
                    np.save(waiting, result.confidence.astype(np.float32))
                yield result.stored

        writer.write(sink.path, stored())
        if sink.confidence_path:
            waiting.seek(0)
            writer = replace(writer, layout=writer.layout._replace(bands=[CONFIDENCE.band], classes=[]))
            writer.write(sink.confidence_path, (writer.encoder()(np.load(waiting)) for _ in blocks))
    return summary
