"""Writing a scene's map block by block. This serves maps of images, maps of volumes and segmentations."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.registry import Placement
from gputex.backends.threads import one_blas_thread
from gputex.core.answers import CONFIDENCE, Tally
from gputex.core.arrays import Array, bounding_box
from gputex.core.batch import Box, ImageBatch, read_mirrored
from gputex.core.blocks import enclosing, lengths_of, moved, relative_to, starts_of
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.map_grid import Grid, picked, spanned_by
from gputex.features.maps import check_map, check_room
from gputex.io.images.lattice import FROM_LPS, Lattice
from gputex.io.images.suffixes import NRRD, suffix_of
from gputex.io.maps.layout import Layout, MapWriter
from gputex.io.maps.tiff import writer_for
from gputex.io.maps.volumes import VolumeWriter
from gputex.pipeline.inputs.parts import PART_PIXELS, pixel_weight
from gputex.pipeline.inputs.scene import Scene
from gputex.pipeline.running.workers import Workers

from .blocks import BlockWork
from .summary import MapSummary


class Sink(NamedTuple):
    writer: MapWriter
    path: Path
    confidence_path: Path | None = None


class EncodedBlock(NamedTuple):
    stored: Any
    first_band: Array
    confidence: Array | None
    tally: Tally | None


def _computed(
    work: BlockWork, encode: Callable[[Array], Any], placement: Placement, task: tuple[Box, ImageBatch]
) -> EncodedBlock:
    bands, confidence, tally = work(*task, placement)
    return EncodedBlock(encode(bands), bands[..., 0].astype(np.float32), confidence, tally)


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


def computed_blocks(
    scene: Scene,
    work: BlockWork,
    blocks: Sequence[Box],
    encode: Callable[[np.ndarray], Any],
    summary: MapSummary,
    workers: Workers,
    backend: str,
) -> Iterator[EncodedBlock]:
    """Yield the blocks of a map in order, as the workers compute and encode them, and add each to the summary."""
    compute = partial(_computed, work, encode, workers.placement(backend, len(blocks)))
    results = workers.map(compute, _read_blocks(scene, blocks, work.needed_by))
    for block, result in zip(blocks, workers.counted(work.stage, results, [1] * len(blocks)), strict=True):
        summary.add(block, result.first_band, result.tally)
        yield result


def write_map(
    scene: Scene, work: BlockWork, sink: Sink, workers: Workers, backend: str, for_picture: bool
) -> MapSummary:
    """Compute a map, and write it into the sink's files. ``for_picture`` keeps a thinned copy in the summary."""
    writer = sink.writer
    blocks = writer.blocks()
    summary = MapSummary(writer.layout, for_picture)
    # The confidence waits in a file until the classes are written.
    with one_blas_thread(), tempfile.TemporaryFile(dir=sink.path.parent) as waiting:

        def stored() -> Iterator[Any]:
            for result in computed_blocks(scene, work, blocks, writer.encoder(), summary, workers, backend):
                if result.confidence is not None:
                    np.save(waiting, result.confidence.astype(np.float32))
                yield result.stored

        writer.write(sink.path, stored())
        if sink.confidence_path:
            waiting.seek(0)
            writer = replace(
                writer, layout=writer.layout._replace(bands=[CONFIDENCE.band], classes=[], labels=())
            )
            writer.write(sink.confidence_path, (writer.encoder()(np.load(waiting)) for _ in blocks))
    return summary


def grid_for(scene: Scene, tile: int, stride: int, full_size: bool) -> Grid:
    check_map(scene.shape, tile, stride)
    regridding = scene.regridding if full_size else None
    file_pixels = [regridding.nearest_to_old(axis) for axis in range(scene.ndim)] if regridding else []
    return Grid(scene.shape, int(tile), int(stride), full_size, file_pixels)


def check_disk(grid: Grid, bytes_each: int, folder: Path) -> None:
    """The blocks of a volume gather in a file of their own first, so they need the room twice."""
    bytes_each, free = bytes_each * (2 if len(grid.size) == 3 else 1), shutil.disk_usage(folder).free
    if not grid.full_size:
        check_room(grid.size, grid.tile, grid.stride, bytes_each, free, "on the disk")
    elif (needed := math.prod(grid.shape) * bytes_each) > free:
        raise InputError(
            f"a map of the image's size needs {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free on the "
            f"disk; leave out {argument('full_size', True)}"
        )


def _blocks_with_objects(scene: Scene, grid: Grid, layout: Layout) -> list[Box]:
    """With a mask, only the part of each block in which it has objects."""
    if not scene.objects:
        return layout.blocks()
    found = []
    for block in layout.blocks():
        box = spanned_by(centres := grid.centres(block))
        if used := bounding_box(picked(scene.objects.labels(box), centres, box)):
            found.append(moved(used, starts_of(block)))
    return found


def _lattice(scene: Scene, grid: Grid) -> Lattice:
    """That of the voxels that the map's positions count. A volume with no place gets the one that ITK gives it."""
    lattice = scene.source.lattice() if scene.source.lattice else Lattice(scene.source.shape)
    if lattice.affine is None:
        lattice = lattice._replace(affine=FROM_LPS @ np.diag([*lattice.spacing_or_ones, 1])[[2, 1, 0, 3]])
    if suffix_of(scene.source.files[0].name) not in NRRD:  # ITK converts the units of all other formats
        lattice = lattice._replace(unit=None)
    if scene.regridding is None or grid.full_size:
        return lattice
    affine, scanned = map(scene.regridding.affine, (lattice.affine, lattice.scanner_affine))
    return lattice._replace(affine=affine, other_affine=scanned)


def writer_of(
    scene: Scene, grid: Grid, layout: Layout, settings: Mapping[str, Any], suffix: str, style: str
) -> MapWriter:
    if scene.ndim == 3:
        return VolumeWriter(
            layout, settings, suffix, _lattice(scene, grid), _blocks_with_objects(scene, grid, layout)
        )
    place = scene.source.georeference()
    if place and scene.regridding and not grid.full_size:
        place = place.resampled(scene.regridding.affine(np.eye(3)))
    return writer_for(layout, settings, style, place, scene.source.spacing() if grid.full_size else None)
