"""Co-occurrence counts and features of images of any size, from a backend's primitives."""

import threading
from collections.abc import Sequence

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array, Module
from gputex.features.common.intensities import quantise
from gputex.features.common.pairs.array import at_offset
from gputex.features.common.pairs.primitives import count_pairs
from gputex.features.common.pairs.volumes import DIRECTIONS, Offset, framed, stacked_pairings

from . import primitives
from .settings import GLCMSettings


def _marked(xp: Module, images: Array, mask: Array | None, levels: int, bins: int) -> Array:
    """The levels in the narrowest type for ``bins`` values, with ``levels`` itself under the mask."""
    dtype = np.uint8 if bins <= 256 else np.uint16
    if mask is None:
        return images.astype(dtype, copy=False)
    known = xp.where(mask, images, images.dtype.type(0)) if images.dtype.kind == "f" else images * mask
    return known.astype(dtype, copy=False) + (~mask).view(np.uint8).astype(dtype, copy=False) * dtype(levels)


def counts(
    backend: Backend, images: Array, mask: Array | None, offsets: Sequence[Offset], levels: int
) -> Array:
    """(n, offsets, levels, levels) int64 for images that hold valid levels inside the mask."""
    xp = backend.xp
    bins = levels + (
        mask is not None or images.ndim == 4
    )  # pairs that do not count go to one more row and column
    planes = _marked(xp, images, mask, levels, bins)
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
    xp, levels = backend.xp, settings.levels
    quantised = quantise(xp, images, mask, levels, settings.value_range)
    matrices = xp.ascontiguousarray(counts(backend, quantised, mask, directions(settings), levels))
    values = primitives.statistics(backend, matrices.reshape(-1, levels, levels), settings.statistics)
    return values.reshape(len(images), len(settings.distances), len(DIRECTIONS[settings.ndim]), -1)


def feature_map(
    backend: Backend, images: Array, mask: Array | None, settings: GLCMSettings, tile: int, stride: int
) -> Array:
    """(1, rows, columns, distances·4, statistics) for one (1, H, W) block."""
    xp, levels = backend.xp, settings.levels
    plane = _marked(xp, quantise(xp, images, mask, levels, settings.value_range), mask, levels, levels + 1)[0]
    pairings = [at_offset(tile, tile, dy, dx) for dy, dx in directions(settings)]
    return primitives.statistics_map(backend, plane, pairings, levels, tile, stride, settings.statistics)[
        None
    ]
