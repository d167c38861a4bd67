"""Co-occurrence counts and features of images of any size, from a backend's primitives."""

import threading
from collections.abc import Sequence

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array
from gputex.features.common.pairs.array import at_offset
from gputex.features.common.pairs.primitives import count_pairs
from gputex.features.common.pairs.volumes import DIRECTIONS, Offset, framed, stacked_pairings

from . import primitives
from .array import marked
from .settings import GLCMSettings


def _bins(images: Array, mask: Array | None, levels: int) -> int:
    """Pairs that do not count go to one more row and column."""
    return levels + (mask is not None or images.ndim == 4)


def counts(
    backend: Backend, images: Array, mask: Array | None, offsets: Sequence[Offset], levels: int
) -> Array:
    """(n, offsets, levels, levels) int64 for images that hold valid levels inside the mask."""
    bins = _bins(images, mask, levels)
    return _counts(backend, marked(backend.xp, images, mask, levels, bins), offsets, levels, bins)


def _counts(backend: Backend, images: Array, offsets: Sequence[Offset], levels: int, bins: int) -> Array:
    xp, planes = backend.xp, images
    if images.ndim == 4:
        gap = max(abs(dy) if abs(dy) < images.shape[2] else 0 for _, dy, _ in offsets)
        pairings = stacked_pairings(images.shape[1:], gap, offsets)
        planes = framed(xp, planes, (gap, 0), levels).reshape(len(images), -1, images.shape[3])
    else:
        pairings = [at_offset(*images.shape[1:], *offset) for offset in offsets]
    n, height, width = planes.shape

    rows = max(1, max(4 * backend.chunk_pixels, bins * bins) // width)
    if rows >= height:
        return count_pairs(backend, planes, pairings, bins)[..., :levels, :levels]
    total = xp.zeros((n, len(offsets), bins, bins), np.int64)
    adding = threading.Lock()

    def count_strip(top: int) -> None:
        found = count_pairs(backend, planes, [pairing.strip(top, top + rows) for pairing in pairings], bins)
        with adding:
            xp.add(total, found, out=total)

    backend.spread(count_strip, range(0, height, rows))
    return total[..., :levels, :levels]


def directions(settings: GLCMSettings) -> list[Offset]:
    """The offsets for each distance."""
    return [
        tuple(d * step for step in direction)
        for d in settings.distances
        for direction in DIRECTIONS[settings.ndim]
    ]


def features(backend: Backend, images: Array, mask: Array | None, settings: GLCMSettings) -> Array:
    """(n, distances, directions, statistics)."""
    xp, levels, bins = backend.xp, settings.levels, _bins(images, mask, settings.levels)
    planes = primitives.grey_levels(backend, images, mask, levels, bins, settings.value_range)
    matrices = xp.ascontiguousarray(_counts(backend, planes, directions(settings), levels, bins))
    values = primitives.statistics(backend, matrices.reshape(-1, levels, levels), settings.statistics)
    return values.reshape(len(images), len(settings.distances), len(DIRECTIONS[settings.ndim]), -1)


def feature_map(
    backend: Backend, images: Array, mask: Array | None, settings: GLCMSettings, tile: int, stride: int
) -> Array:
    """(1, *positions, distances · directions, statistics) for one (1, *space) block."""
    levels, kind = settings.levels, settings.statistics
    plane = primitives.grey_levels(backend, images, mask, levels, levels + 1, settings.value_range)[0]
    return primitives.statistics_map(backend, plane, directions(settings), levels, tile, stride, kind)[None]
