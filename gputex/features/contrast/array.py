"""How strongly, and how evenly, an image's values vary; docs/methods.md has the formulas."""

import numpy as np

from gputex.core.arrays import Array, Module

SIDES = (2, 4)
"""The image is averaged over squares of these sides, which also takes out most of a camera's noise."""

NAMES = (
    *("strength", "skewness", "kurtosis"),
    *(f"{name}_{side}" for side in SIDES for name in ("slope", "unevenness", "bend", "coherence")),
)

LEAST = 0.001
"""This is added to a ratio before its logarithm is taken, so that a flat image has features."""

ROUNDING, TINY = 1e-9, 1e-60
"""A variation below this share of the values, or below this, is taken for none."""


def _halved(planes: Array) -> Array:
    rows, columns = (length // 2 * 2 for length in planes.shape[-2:])
    upper, lower = planes[..., 0:rows:2, :columns], planes[..., 1:rows:2, :columns]
    return ((upper[..., ::2] + lower[..., ::2]) + (upper[..., 1::2] + lower[..., 1::2])) / 4


def _means(xp: Module, *terms: Array) -> list[Array]:
    """Return the means over each sample of (n, ...) terms, where the first is not NaN; NaN if that is nowhere."""
    rows = [term.reshape(len(term), -1) for term in terms]
    valid = ~xp.isnan(rows[0])
    count = valid.sum(axis=1)
    return [xp.where(valid, row, 0).sum(axis=1) / xp.where(count > 0, count, np.nan) for row in rows]


def _of_slopes(xp: Module, planes: Array, deviation: Array, floor: Array) -> list[Array]:
    left, right = planes[..., 1:-1, :-2], planes[..., 1:-1, 2:]
    above, below = planes[..., :-2, 1:-1], planes[..., 2:, 1:-1]
    x, y = right - left, below - above
    laplacian = (left + right) + (above + below) - 4 * planes[..., 1:-1, 1:-1]
    squares = x * x + y * y
    bend, slope, square, split, twist = _means(
        xp, abs(laplacian), xp.sqrt(squares), squares, x * x - y * y, x * y
    )
    return [
        xp.log(slope / deviation + LEAST),
        xp.log((xp.sqrt(square) + floor) / (slope + floor)),
        xp.log(bend / (slope + floor) + LEAST),
        xp.sqrt(split * split + 4 * twist * twist) / (square + floor * floor),
    ]


def features(xp: Module, stacks: Array, mask: Array | None) -> Array:
    """Return the (n, features) of (n, slices, H, W) stacks, in the order of `NAMES`. A stack's slices are pooled."""
    planes = stacks.astype(np.float64)
    halved = _halved(planes if mask is None else xp.where(mask, planes, np.nan))
    (mean,) = _means(xp, halved)
    apart = halved - mean[:, None, None, None]
    squares = apart * apart
    variance, third, fourth = _means(xp, squares, squares * apart, squares * squares)
    size = xp.sqrt(mean * mean + variance)
    floor = ROUNDING * size + TINY
    deviation = xp.sqrt(variance) + floor
    found = [
        xp.log(xp.sqrt(variance) / (size + TINY) + LEAST),
        xp.arcsinh(third / deviation**3),
        xp.log(1 + fourth / deviation**4),
        *_of_slopes(xp, halved, deviation, floor),
        *_of_slopes(xp, _halved(halved), deviation, floor),
    ]
    return xp.stack(found, axis=1)
