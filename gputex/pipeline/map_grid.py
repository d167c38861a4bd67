"""Which tiles, and so which pixels of the image, a block of a map's file depends on."""

import math
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.features.common.sliding.array import positions
from gputex.features.maps import pixels_of

_BLOCK_PIXELS = 1024
_BLOCK_VALUES = 1 << 24


class Grid(NamedTuple):
    size: tuple[int, ...]
    """Of the image."""

    tile: int
    stride: int
    full_size: bool = False
    """Whether the map has the image's pixels, each with the value of the tile whose centre is nearest."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size if self.full_size else positions(self.size, self.tile, self.stride)

    def block_side(self, features: int, bands: int, pixel_weight: int) -> int:
        """Along a block, which becomes one tile of the file: a multiple of 16, as TIFF demands."""
        tiles = min(128, _BLOCK_PIXELS // self.stride, math.isqrt(_BLOCK_VALUES // features))
        tiles = min(tiles, math.isqrt(_BLOCK_VALUES // pixel_weight) // self.stride)
        side = min(tiles * self.stride, math.isqrt(_BLOCK_VALUES // bands)) if self.full_size else tiles
        return max(16, side // 16 * 16)

    def nearest(self, block: Box) -> list[Array]:
        """For each axis of a block: the tile that gives each of its lines its value."""
        lines = [np.arange(part.start, part.stop) for part in block]
        if not self.full_size:
            return lines
        counts, shift = positions(self.size, self.tile, self.stride), self.stride // 2 - self.tile // 2
        return [
            np.clip((own + shift) // self.stride, 0, count - 1)
            for own, count in zip(lines, counts, strict=True)
        ]

    def tiles_of(self, block: Box) -> Box:
        """The pixels of its tiles."""
        return pixels_of(
            tuple(slice(int(own[0]), int(own[-1]) + 1) for own in self.nearest(block)), self.tile, self.stride
        )

    def centres_of(self, block: Box) -> Box:
        """The pixel at which each of its values sits."""
        if self.full_size:
            return block
        centre, step = self.tile // 2, self.stride
        return tuple(
            slice(centre + own.start * step, centre + (own.stop - 1) * step + 1, step) for own in block
        )

    def needed_by(self, block: Box) -> Box:
        pairs = zip(self.tiles_of(block), self.centres_of(block), strict=True)
        return tuple(slice(min(one.start, other.start), max(one.stop, other.stop)) for one, other in pairs)


def inside(box: Box, outer: Box) -> Box:
    """A box as seen from another's first pixel."""
    return tuple(
        slice(part.start - origin.start, part.stop - origin.start, part.step)
        for part, origin in zip(box, outer, strict=True)
    )
