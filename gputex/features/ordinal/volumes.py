"""A volume's three families of slices as one flat image, so that their ranks, means and histograms are pooled.

Each voxel is in it three times, which leaves its share of smaller and of larger voxels as it is.
"""

from collections.abc import Sequence

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.core.keys import ordered_integers


def mosaic_size(size: Sequence[int]) -> tuple[int, int]:
    """Each slice has its longer side across, and is followed by a masked row."""
    short, middle, long = sorted(size)
    return short * (middle + 1) + middle * (short + 1) + long * (short + 1), long


def all_slices(xp: Module, volumes: Array, mask: Array | None) -> tuple[Array, Array]:
    """(n, H, W) images in the same order as the (n, D, H, W) volumes, and their mask."""
    keys, n = ordered_integers(xp, volumes), len(volumes)
    short, middle, long = (1 + int(axis) for axis in np.argsort(volumes.shape[1:], kind="stable"))
    shape = (n, *mosaic_size(volumes.shape[1:]))
    images, inside, top = xp.zeros(shape, keys.dtype), xp.zeros(shape, bool), 0
    for axes in [(0, short, middle, long), (0, middle, short, long), (0, long, short, middle)]:
        _, slices, rows, columns = (volumes.shape[axis] for axis in axes)
        stacked_rows = slice(top, top := top + slices * (rows + 1))
        for target, source in [(images, keys), (inside, mask)]:
            view = target[:, stacked_rows].reshape(n, slices, rows + 1, -1)
            view[:, :, :rows, :columns] = True if source is None else source.transpose(axes)
    return images, inside
