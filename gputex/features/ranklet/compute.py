"""Ranklet planes and features of images of any size, from a backend's primitives."""

import threading
from collections.abc import Sequence

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array
from gputex.core.blocks import Block, ceil_div, cut
from gputex.core.keys import order_keys
from gputex.features.common.crops import whole_crops
from gputex.features.common.pairs.array import neighbours
from gputex.features.common.pairs.primitives import count_pairs

from . import primitives
from .array import LEVELS, OUTSIDE, pair_total


def _largest_block(backend: Backend, dtype: np.dtype[np.generic], window: int) -> tuple[int, int]:
    """The most rows and columns of pixels to transform at once: well above ``window``."""
    if backend.xp is not np:
        return 2048, 2048  # keys stay below 2²², where the CUDA kernel's float32 comparison is exact
    if backend.name != "cpu":
        return 512, 512
    # The ranks of 256×256 pixels fit 16 bits; otherwise the width keeps the kernel's ring in cache.
    return (256, 256) if dtype.itemsize > 2 and window <= 64 else (1024, 1024)


def _blocks(backend: Backend, images: Array, smallest: int, margin: int) -> list[Block]:
    """Blocks of crops of the smallest window, each of which needs ``margin`` more pixels than it has crops."""
    height, width = images.shape[1:]
    most_rows, most_columns = _largest_block(backend, images.dtype, margin)
    rows, columns = height - smallest + 1, width - smallest + 1
    down = 1 if height <= most_rows else ceil_div(rows, most_rows - margin)
    across = columns if width <= most_columns else most_columns - margin
    # Every thread gets a block, as long as that leaves them tall beside their margins.
    down = max(
        down, min(ceil_div(backend.parallelism(), ceil_div(columns, across)), rows // max(128, 4 * margin))
    )
    return cut(rows, columns, ceil_div(rows, down), across)


def transform(backend: Backend, images: Array, mask: Array | None, window: int, counts: bool) -> Array:
    """Coefficients, NaN where masked; or signed counts, 0 where masked."""
    xp = backend.xp
    n, height, width = images.shape
    out = xp.empty((n, 3, height - window + 1, width - window + 1), np.int32 if counts else np.float32)

    def fill(block: Block) -> None:
        pixels = (slice(None), *block.grown(window - 1))
        values = primitives.signed_counts(backend, order_keys(xp, images[pixels]), window)
        if not counts:
            values = values / pair_total(window)
        if mask is not None:
            values = xp.where(whole_crops(mask[pixels], window)[:, None], values, 0 if counts else np.nan)
        out[(..., *block.grown(0))] = values

    backend.spread(fill, _blocks(backend, images, window, window - 1))
    return out


def level_planes(
    backend: Backend, keys: Array, mask: Array | None, window: int, shape: tuple[int, int]
) -> Array:
    """(n·3, *shape) levels; OUTSIDE under the mask and where ``shape`` reaches past the last crop."""
    xp = backend.xp
    planes = xp.full((len(keys), 3, *shape), OUTSIDE, np.uint8)
    primitives.signed_levels(backend, keys, window, planes)
    if mask is not None:
        hidden = (~whole_crops(mask, window)).view(np.uint8) * np.uint8(OUTSIDE)
        filled = planes[:, :, : hidden.shape[1], : hidden.shape[2]]
        xp.maximum(filled, hidden[:, None], out=filled)
    return planes.reshape(-1, *shape)


def features(backend: Backend, images: Array, mask: Array | None, windows: Sequence[int]) -> Array:
    """(n, windows, 3, 11) statistics."""
    xp = backend.xp
    n, height, width = images.shape
    bins = LEVELS + 1
    counts = xp.zeros((len(windows), n * 3, 4, bins, bins), np.int64)
    adding = threading.Lock()

    def count(block: Block) -> None:
        pixels = (slice(None), *block.grown(max(windows)))
        keys = order_keys(xp, images[pixels])
        for k, window in enumerate(windows):
            rows = min(block.bottom, height - window + 1) - block.top
            columns = min(block.right, width - window + 1) - block.left
            if rows <= 0 or columns <= 0:
                continue
            # One more row and column of crops, where the image has them, completes the block's pairs.
            needed = np.s_[:, : rows + window, : columns + window]
            inside = None if mask is None else mask[pixels][needed]
            planes = level_planes(backend, keys[needed], inside, window, (rows + 1, columns + 1))
            found = count_pairs(backend, planes, neighbours(rows, columns), bins)
            with adding:
                counts[k] += found

    backend.spread(count, _blocks(backend, images, min(windows), max(windows)))
    values = primitives.statistics(backend, counts.reshape(-1, 4, bins, bins))
    return values.reshape(len(windows), n, 3, -1).swapaxes(0, 1)


def feature_map(
    backend: Backend, images: Array, mask: Array | None, windows: Sequence[int], tile: int, stride: int
) -> Array:
    """(1, rows, columns, windows, 3, 11) for one (1, H, W) block of at most 2048×2048, transformed once."""
    keys, (height, width) = order_keys(backend.xp, images), images.shape[1:]
    maps = [
        primitives.statistics_map(
            backend,
            level_planes(backend, keys, mask, w, (height - w + 1, width - w + 1)),
            tile - w + 1,
            stride,
        )
        for w in windows
    ]
    return backend.xp.stack(maps, axis=2)[None]
