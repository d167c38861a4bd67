"""The file that a scene's map goes into: whether it fits the disk, and how it is written."""

import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gputex.core.arrays import bounding_box
from gputex.core.batch import Box
from gputex.core.blocks import moved, starts_of
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.features.map_grid import Grid, picked, spanned_by
from gputex.features.map_room import check_map, check_room
from gputex.io.images.lattice import FROM_LPS, Lattice
from gputex.io.images.suffixes import NRRD, suffix_of
from gputex.io.maps.layout import Layout, MapWriter
from gputex.io.maps.volumes import VolumeWriter
from gputex.io.maps.writers import writer_for
from gputex.pipeline.inputs.scene import Scene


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
