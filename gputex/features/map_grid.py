"""Which tiles, and so which pixels of the image, a block of a map depends on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import enclosing

from .common.sliding.array import positions
from .maps import pixels_of

_BLOCK_PIXELS = 1024
_BLOCK_VALUES = 1 << 24
_CUBE_TILES, _CUBE_VOXELS = 24, 128
"""The most tiles, and the most voxels, along a side of a volume's block."""


class Grid(NamedTuple):
    size: tuple[int, ...]
    """The size of the image."""

    tile: int
    stride: int
    full_size: bool = False
    """Whether the map has the image's pixels, each with the value of the tile whose centre is nearest."""

    file_pixels: Sequence[np.ndarray] = ()
    """For a full-size map of a resampled image: along each axis, the image's pixel for each of the file's own."""

    @property
    def shape(self) -> tuple[int, ...]:
        if self.full_size:
            return tuple(map(len, self.file_pixels)) or self.size
        return positions(self.size, self.tile, self.stride)

    def block_side(self, features: int, bands: int, pixel_weight: int) -> int:
        """Return a block's side in values. A flat block is a tile of the file: a multiple of 16, as TIFF demands."""
        if len(self.size) == 3:
            spread = self.stride if self.full_size else 1
            fitting = int(math.cbrt(_BLOCK_VALUES / 4 / max(features, bands * spread**3)))
            return max(1, min(_CUBE_TILES, _CUBE_VOXELS // self.stride, fitting)) * spread
        tiles = min(128, _BLOCK_PIXELS // self.stride, math.isqrt(_BLOCK_VALUES // features))
        tiles = min(tiles, math.isqrt(_BLOCK_VALUES // pixel_weight) // self.stride)
        side = min(tiles * self.stride, math.isqrt(_BLOCK_VALUES // bands)) if self.full_size else tiles
        return max(16, side // 16 * 16)

    def centres(self, block: Box) -> list[np.ndarray]:
        """Return, for each axis of a block, the image's pixel at which each of its lines sits."""
        if self.file_pixels:
            return [pixels[part] for pixels, part in zip(self.file_pixels, block, strict=True)]
        lines = [np.arange(part.start, part.stop) for part in block]
        return lines if self.full_size else [self.tile // 2 + numbers * self.stride for numbers in lines]

    def nearest(self, block: Box) -> list[np.ndarray]:
        """Return, for each axis of a block, the tile that gives each of its lines its value."""
        counts = positions(self.size, self.tile, self.stride)
        shift = self.stride // 2 - self.tile // 2
        pairs = zip(self.centres(block), counts, strict=True)
        return [np.clip((pixels + shift) // self.stride, 0, count - 1) for pixels, count in pairs]

    def tiles_of(self, block: Box) -> Box:
        """Return the box of the image that a block's tiles cover."""
        return pixels_of(spanned_by(self.nearest(block)), self.tile, self.stride)

    def needed_by(self, block: Box) -> Box:
        """Return the box of the image that holds a block's tiles, and the pixels at which its values sit."""
        return enclosing([self.tiles_of(block), spanned_by(self.centres(block))])


def spanned_by(lines: Sequence[np.ndarray]) -> Box:
    """Return the box from the first to the last of some increasing indices along each axis."""
    return tuple(slice(int(indices[0]), int(indices[-1]) + 1) for indices in lines)


def picked(array: Array, lines: Sequence[np.ndarray], box: Box) -> Array:
    """Return the values at these indices along each axis of a box, from an array whose last axes hold that box."""
    for axis, (indices, part) in enumerate(zip(lines, box, strict=True), -len(box)):
        if not np.array_equal(indices, np.arange(part.start, part.stop)):
            array = array.take(indices - part.start, axis)
    return array
