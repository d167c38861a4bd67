"""The local shape of an image of ranks, in integers; docs/methods.md explains the codes.

Every code is a function of quantities that a quarter turn or a flip leaves as they are, so those change nothing.
"""

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.features.common.ranks import Ranks

SCALES = {0.7: 2, 1.2: 3, 2.1: 6, 3.6: 9}
"""The standard deviation of each Gaussian, and the radius at which it is cut off."""

SHIFT = 18
"""Ranks of up to ±2¹⁰ pass two filters of 2¹⁰ each. After this shift, 4096 is the distance from median to extreme."""

# The planes of `jets`: three sizes, and four codes with this many values.
SLOPE, BEND, ENERGY, SHAPE_3, SHAPE_4, FORM_15, HEIGHT_12 = range(7)


def filters(sigma: float) -> Array:
    """(3, 2·radius + 1) int32: a Gaussian, and its first and second derivatives times σ and σ², all times 1024."""
    x = np.arange(-SCALES[sigma], SCALES[sigma] + 1)
    smooth = np.exp(-0.5 * (x / sigma) ** 2)
    smooth /= smooth.sum()
    first, second = x * smooth, (x * x - (x * x * smooth).sum()) * smooth
    exact = [smooth, first * sigma / (first * x).sum(), second * 2 * sigma**2 / (second * x * x).sum()]
    taps = np.rint(1024 * np.array(exact)).astype(np.int32)
    taps[:, SCALES[sigma]] += (1024, 0, 0) - taps.sum(axis=1)
    return taps


def centred_ranks(xp: Module, images: Array, mask: Array | None, strips: list[range]) -> Array:
    """int16: 1024·(pixels below − pixels above) / pixels, rounded towards 0, among those inside the mask."""
    ranks = Ranks(xp, images, mask, strips)
    sizes = 1024 * xp.abs(ranks.balances) // xp.maximum(ranks.pixels, 1)
    return ranks.per_pixel((xp.sign(ranks.balances) * sizes).astype(np.int16))


def _filtered(image: Array, taps: Array, axis: int) -> Array:
    length = image.shape[axis] - len(taps) + 1
    shifted = (
        image[:, k : k + length] if axis == 1 else image[:, :, k : k + length] for k in range(len(taps))
    )
    return sum(part * np.int32(tap) for part, tap in zip(shifted, taps, strict=True))


def jets(xp: Module, ranks: Array, taps: Array) -> Array:
    """(n, 7, H − 2·radius, W − 2·radius) int16 sizes and codes from the derivatives at one scale."""
    down = [_filtered(ranks.astype(np.int32), row, 1) for row in taps]
    sums = (_filtered(down[i], taps[j], 2) for i, j in [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (2, 0)])
    height, x, y, xx, xy, yy = (xp.sign(values) * (xp.abs(values) >> SHIFT) for values in sums)

    def root(square: Array) -> Array:  # a correctly rounded root is the same on every machine
        return xp.sqrt(square.astype(np.float32)).astype(np.int32)

    def passed(*tests: Array) -> Array:
        return sum(test.astype(np.int16) for test in tests)

    laplacian, split, twist = xx + yy, xx - yy, 2 * xy
    slope_squared, bend_squared = x * x + y * y, split * split + twist * twist
    slope, bend = root(slope_squared), root(bend_squared)
    energy = root(slope_squared + (bend_squared + laplacian * laplacian) // 2)
    # along / both = cos 2φ, where φ is the angle between the gradient and the axis of greatest curvature.
    along = split.astype(np.int64) * (x * x - y * y) + twist.astype(np.int64) * (2 * x * y)
    both = bend.astype(np.int64) * slope_squared
    ratio = passed(
        40 * bend > 13 * slope, 11 * bend > 8 * slope, 8 * bend > 11 * slope, 13 * bend > 40 * slope
    )
    planes = [
        *(slope, bend, energy),
        passed(26 * laplacian > -15 * bend, 26 * laplacian > 15 * bend),
        passed(laplacian > -bend, laplacian > 0, laplacian > bend),
        3 * ratio + passed(2 * along > -both, 2 * along > both),
        3 * passed(height > -1638, height > 0, height > 1638) + passed(slope > 369, slope > 819),
    ]
    return xp.stack([plane.astype(np.int16) for plane in planes], axis=1)
