"""Cutting a volume into samples. Only the boxes that they need are resampled, on the grid of the whole volume."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import boxes_of, lengths_of, moved, round_up, starts_of
from gputex.core.places import Place
from gputex.core.regridding import Regridding, holds_whole_numbers
from gputex.features.common.sliding.array import tiled
from gputex.io.masks.structures import NOWHERE, Structure, as_labels


class Resampled:
    """A volume as the job's grid has it."""

    def __init__(self, volume: ImageBatch, grid: Regridding) -> None:
        self.grid, self._volume = grid, volume
        self._whole_numbers = grid.changes and holds_whole_numbers(volume.data)

    def read(self, box: Box) -> ImageBatch:
        return self.grid.values(self._volume, box, self._whole_numbers)

    def structure(self, own: Structure) -> Structure:
        return Structure(own.number, own.name, *self.grid.region(own.box, own.inside))


def tiles_of_volume(page: int, volume: Resampled, tile: int) -> Iterator[tuple[list[Place], ImageBatch]]:
    """A layer of cubes at a time."""
    depth, *others = (range(0, length - tile + 1, tile) for length in volume.grid.shape)
    for start in depth:
        layer = volume.read((slice(start, start + tile), *volume.grid.whole[1:]))
        yield [Place.at(page, 0, (start, *corner)) for corner in product(*others)], tiled(layer, tile, tile)


def _tiles_of_object(volume: Resampled, own: Structure, tile: int) -> Iterator[tuple[list[int], ImageBatch]]:
    """The corner of each whole tile that it reaches into, and its part of that."""
    ends = zip(own.box, volume.grid.shape, strict=True)
    box = tuple(
        slice(a.start // tile * tile, min(round_up(a.stop, tile), length // tile * tile))
        for a, length in ends
    )
    if min(lengths_of(box)) <= 0:
        return
    inside, image = as_labels([own._replace(number=1)], box) != 0, volume.read(box)
    for cube in boxes_of(lengths_of(box), (tile,) * 3):
        if inside[cube].any():
            corner = starts_of(moved(cube, starts_of(box)))
            yield corner, image.cropped(cube).within(inside[cube])


def objects_of_volume(
    page: int, volume: Resampled, structures: Sequence[Structure], tile: int | None
) -> Iterator[tuple[list[Place], ImageBatch]]:
    """Each object whole; or its part of every tile. One that is empty, or in no whole tile, gives a row of NaN."""
    for own in map(volume.structure, structures or [Structure(0, "", *NOWHERE)]):
        start = starts_of(own.box)
        if tile is None:
            parts = [(start, volume.read(own.box).within(own.inside))]
        else:
            parts = list(_tiles_of_object(volume, own, tile)) or [
                (start, volume.read(NOWHERE[0]).within(NOWHERE[1]))
            ]
        for corner, image in parts:
            yield (
                [Place.at(page, own.number, corner)],
                image.with_arrays(np.copy),
            )  # a view would keep the volume
