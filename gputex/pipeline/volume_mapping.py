"""One volume's way from its file to the file of its map."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gputex.core.arrays import Array, bounding_box, middle_of_largest
from gputex.core.axes import Turn
from gputex.core.batch import Box, ImageBatch, with_nan
from gputex.core.blocks import boxes_of, lengths_of, moved, starts_of
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.core.spacing import Resampling
from gputex.features.map_room import check_map
from gputex.io.images.lattice import FROM_LPS, Lattice
from gputex.io.maps.layout import Layout
from gputex.io.maps.volumes import write_volume_map
from gputex.io.masks.reading import StructureMask
from gputex.io.masks.structures import Structure, as_labels
from gputex.models.fitted import CONFIDENCE, Output
from gputex.models.model import Model, Tally

from .map_blocks import BlockMapper
from .map_grid import Grid
from .mapping import Mapped
from .one_page import Page
from .plan import Plan
from .preview import Preview
from .spacing import grid_for
from .volume_samples import Resampled
from .workers import Workers

_BLOCK_TILES, _BLOCK_VOXELS = 12, 128
"""The most of each along a block."""


@dataclass
class VolumeMapJob:
    page: Page
    plan: Plan
    model: Model | None
    tile: int
    stride: int
    full_size: bool

    def __post_init__(self) -> None:
        self._regridding = grid_for(self.page.picture.source, self.plan.resampling or Resampling())
        check_map(self._regridding.shape, self.tile, self.stride)
        self._grid = Grid(self._regridding.shape, int(self.tile), int(self.stride), self.full_size)
        outputs = (
            self.model.fitted.outputs
            if self.model
            else [Output(name, name) for name in self.plan.features.names]
        )
        shape = self.page.picture.shape if self.full_size else self._grid.shape
        self._layout = Layout(shape, [output.band for output in outputs], list(outputs[0].classes), 0)

    def write(self, path: Path, confidence_path: Path | None, suffix: str, workers: Workers) -> Mapped:
        """The blocks gather in files beside ``path``, since the formats want one band after another."""
        layouts = {path: self._layout}
        if confidence_path:
            layouts[confidence_path] = self._layout._replace(bands=[CONFIDENCE.band], classes=[])
        self._check_room(path.parent, sum(len(own.bands) * own.dtype.itemsize for own in layouts.values()))
        settings = {
            **self.plan.description(),
            "stride": self._grid.stride,
            **({"full_size": True} if self.full_size else {}),
        }
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            held = [
                np.memmap(Path(folder, str(k)), own.dtype, "w+", shape=(len(own.bands), *self._grid.shape))
                for k, own in enumerate(layouts.values())
            ]
            for values, own in zip(held, layouts.values(), strict=True):
                values[:] = own.nodata
            self._fill(held, workers)
            for values, (target, own) in zip(held, layouts.items(), strict=True):
                slices = (part for band in values for part in self._as_written(band))
                write_volume_map(target, suffix, own, self._affine(), settings, slices)
            nodata = sum(int(self._is_nodata(part).sum()) for part in self._as_written(held[0][0]))
            preview = self._preview(held[0][0]) if self.model else None
        return Mapped(self._layout, nodata, preview, bool(confidence_path))

    @cached_property
    def _volume(self) -> Resampled:
        return Resampled(self.page.picture.read(), self._regridding)

    @cached_property
    def _structures(self) -> list[Structure] | None:
        if not isinstance(mask := self.page.opened_mask, StructureMask):
            return None
        return list(map(self._volume.structure, mask.structures_for(self.page.picture.source)))

    def _read(self, box: Box) -> ImageBatch:
        image = self._volume.read(box)
        return image if self._structures is None else image.within(as_labels(self._structures, box) != 0)

    def _check_room(self, folder: Path, each: int) -> None:
        needed = (math.prod(self._grid.shape) + math.prod(self._layout.shape)) * each
        if needed > (free := shutil.disk_usage(folder).free):
            advice = (
                f"leave out {argument('full_size', True)}"
                if self.full_size
                else f"give a larger {argument('stride')}"
            )
            raise InputError(
                f"the map needs {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free on the disk; {advice}"
            )

    def _blocks(self) -> list[Box]:
        """With a mask, only where it has objects."""
        side = max(1, min(_BLOCK_TILES, _BLOCK_VOXELS // self._grid.stride)) * (
            self._grid.stride if self.full_size else 1
        )
        blocks = boxes_of(self._grid.shape, (side,) * 3)
        if self._structures is None:
            return blocks
        found = []
        for block in blocks:
            centres = self._grid.centres_of(block)
            inside = as_labels(self._structures, centres)[
                tuple(slice(None, None, part.step) for part in centres)
            ]
            if used := bounding_box(inside):
                found.append(moved(used, starts_of(block)))
        return found

    def _fill(self, held: list[Array], workers: Workers) -> None:
        blocks, tally = self._blocks(), Tally()
        placement = workers.placement(self.plan.backend, len(blocks))
        turn = Turn.between(
            self.page.picture.source.axes, self.plan.resampling.axes if self.plan.resampling else None
        )
        mapper = BlockMapper(self.plan, self.model, self._layout.stored, self._grid, placement, turn)
        tasks = ((block, self._read(self._grid.needed_by(block)).with_arrays(np.copy)) for block in blocks)
        results = workers.counted("map", workers.map(mapper, tasks), [1] * len(blocks))
        for block, mapped in zip(blocks, results, strict=True):
            tally.add(mapped.tally or Tally())
            for values, found in zip(held, [mapped.encoded, mapped.confidence], strict=False):
                values[(slice(None), *block)] = np.moveaxis(np.asarray(found), -1, 0)
        tally.warn_of_withheld(sum(math.prod(lengths_of(block)) for block in blocks), "positions")

    def _as_written(self, band: Array) -> Iterator[Array]:
        """Its slices. At full size, each of the file's own voxels has the value of the nearest resampled one."""
        if not self.full_size:
            yield from band
            return
        slices, rows, columns = map(self._regridding.nearest_to_old, range(3))
        yield from (band[k][rows[:, None], columns] for k in slices)

    def _affine(self) -> Array:
        """A value sits at its tile's centre. A volume with no place in the world gets the one that ITK gives it."""
        geometry = (self.page.picture.source.lattice or (lambda: Lattice(self.page.picture.shape)))()
        own = (
            FROM_LPS @ np.diag([*(geometry.spacing or (1.0, 1.0, 1.0)), 1])[[2, 1, 0, 3]]
            if geometry.affine is None
            else geometry.affine
        )
        to_voxels = np.diag([self._grid.stride] * 3 + [1.0])
        to_voxels[:3, 3] = (self._grid.tile - 1) / 2
        return own if self.full_size else self._regridding.affine(own) @ to_voxels

    def _is_nodata(self, values: Array) -> Array:
        return values == self._layout.nodata if self._layout.classes else np.isnan(values)

    def _preview(self, band: Array) -> Preview:
        """Of the middle one among the slices with the most values."""
        filled = np.array([np.count_nonzero(~self._is_nodata(values)) for values in band])
        k = middle_of_largest(filled)
        centre = self._grid.centres_of((slice(k, k + 1),))[0].start
        image = with_nan(self._volume.read((slice(centre, centre + 1), *self._regridding.whole[1:])))[0]
        values = np.where(
            self._is_nodata(band[k]), -1 if self._layout.classes else np.nan, band[k].astype(np.float32)
        )
        return Preview(image, values, *((1, 1) if self.full_size else (self._grid.tile, self._grid.stride)))
