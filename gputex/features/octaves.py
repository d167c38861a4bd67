"""An image halved by 2×2 means, or a volume by 2×2×2, and halved again."""

import operator
from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.features.common.array import Ranks

_STRIP_PIXELS = 1 << 22


def octave_names(count: int) -> list[str]:
    """Return the octaves' names, which say by how much each is reduced: x1, x2, x4 and so on."""
    return [f"x{1 << octave}" for octave in range(count)]


def _diagonals(array: Array) -> list[tuple[Array, Array]]:
    """Return the opposite corners of each whole block. In a flat image, sums in this order survive turns and flips."""

    def corner(starts: tuple[int, ...]) -> Array:
        parts = zip(starts, array.shape[1:], strict=True)
        return array[(slice(None), *(slice(start, length // 2 * 2, 2) for start, length in parts))]

    firsts = [(0, *rest) for rest in product((0, 1), repeat=array.ndim - 2)]
    return [(corner(first), corner(tuple(1 - start for start in first))) for first in firsts]


def _ranks(xp: Module, images: Array, mask: Array | None) -> Array:
    tall = images.reshape(len(images), -1, images.shape[-1])
    _, height, width = tall.shape
    step = max(1, _STRIP_PIXELS // width)
    strips = [range(top, min(top + step, height)) for top in range(0, height, step)]
    ranks = Ranks(xp, tall, None if mask is None else mask.reshape(tall.shape), strips)
    balances = ranks.balances.astype(np.int32 if images[0].size < 1 << 31 else np.int64)
    return ranks.per_pixel(balances).reshape(images.shape)


def each_octave(
    xp: Module, images: Array, mask: Array | None, count: int, order_only: bool
) -> Iterator[tuple[Array, Array | None]]:
    """Yield contiguous (n, *space) images and masks, from full size down. A coarse pixel is inside if all parts are.

    With ``order_only`` the coarse images are exact sums of the full image's ranks, which no grey map can change.
    """
    yield images, mask
    if count > 1 and order_only:
        images = _ranks(xp, images, mask)
    elif count > 1 and mask is not None:
        images = xp.where(mask, images, images.dtype.type(0))

    def term(corner: Array) -> Array:
        return corner.astype(np.int64) if order_only else corner.astype(np.float64) / 2 ** (corner.ndim - 1)

    for _ in range(count - 1):
        sums = (term(a) + term(b) for a, b in _diagonals(images))
        images = xp.ascontiguousarray(reduce(operator.add, sums))
        if mask is not None:
            mask = xp.ascontiguousarray(reduce(operator.and_, (a & b for a, b in _diagonals(mask))))
        yield images, mask
