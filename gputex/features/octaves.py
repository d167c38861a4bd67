"""An image halved by 2×2 means, and halved again."""

from collections.abc import Iterator

import numpy as np

from gputex.core.arrays import Array, Module

from .common.ranks import Ranks

_STRIP_PIXELS = 1 << 22


def octave_names(count: int) -> list[str]:
    """By how much each octave is reduced."""
    return [f"x{1 << octave}" for octave in range(count)]


def _corners(array: Array) -> list[Array]:
    """Of each whole 2×2 block, by diagonals: sums in this order survive turns and flips."""
    height, width = (length // 2 * 2 for length in array.shape[1:])
    return [array[:, top:height:2, left:width:2] for top, left in [(0, 0), (1, 1), (0, 1), (1, 0)]]


def _ranks(xp: Module, images: Array, mask: Array | None) -> Array:
    height, step = images.shape[1], max(1, _STRIP_PIXELS // images.shape[2])
    ranks = Ranks(xp, images, mask, [range(top, min(top + step, height)) for top in range(0, height, step)])
    return ranks.per_pixel(ranks.balances.astype(np.int32 if images[0].size < 1 << 31 else np.int64))


def each_octave(
    xp: Module, images: Array, mask: Array | None, count: int, order_only: bool
) -> Iterator[tuple[Array, Array | None]]:
    """Contiguous (n, H, W) images and their mask, from full size down. A coarse pixel is inside if all four are.

    With ``order_only`` the coarse images are exact sums of the full image's ranks, which no grey map can change.
    """
    yield images, mask
    if count > 1 and order_only:
        images = _ranks(xp, images, mask)
    elif count > 1 and mask is not None:
        images = xp.where(mask, images, images.dtype.type(0))
    for _ in range(count - 1):
        a, b, c, d = (
            part.astype(np.int64) if order_only else part.astype(np.float64) / 4 for part in _corners(images)
        )
        images = xp.ascontiguousarray((a + b) + (c + d))
        if mask is not None:
            a, b, c, d = _corners(mask)
            mask = xp.ascontiguousarray(a & b & c & d)
        yield images, mask
