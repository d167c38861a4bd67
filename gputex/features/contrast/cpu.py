"""The features of array.py on the CPU. Each column has its own sums, so that the loops along a row are vectors."""

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.core.arrays import Array

from .array import LEAST, NAMES, ROUNDING, TINY

_EVERYWHERE = np.empty((0, 0, 0, 0), np.uint8)


@helper
def _halve(planes: Array, out: Array) -> None:
    for z in range(len(out)):
        for y in range(out.shape[1]):
            upper, lower, row = planes[z, 2 * y], planes[z, 2 * y + 1], out[z, y]
            for x in range(len(row)):
                left = np.float64(upper[2 * x]) + np.float64(lower[2 * x])
                row[x] = (left + (np.float64(upper[2 * x + 1]) + np.float64(lower[2 * x + 1]))) / 4


@kernel
def _hide_outside(mask: Array, out: Array) -> None:
    for z in range(len(out)):
        for y in range(out.shape[1]):
            upper, lower, row = mask[z, 2 * y], mask[z, 2 * y + 1], out[z, y]
            for x in range(len(row)):
                row[x] = (
                    row[x] if upper[2 * x] & lower[2 * x] & upper[2 * x + 1] & lower[2 * x + 1] else np.nan
                )


@kernel
def _add_powers(planes: Array, centre: float, sums: Array) -> None:
    """Fill ``sums`` with each column's number of values, and their first four powers about a centre."""
    sums[:] = 0
    count, first, second, third, fourth = sums[0], sums[1], sums[2], sums[3], sums[4]
    for z in range(len(planes)):
        for y in range(planes.shape[1]):
            row = planes[z, y]
            for x in range(len(row)):
                valid = row[x] == row[x]
                apart = row[x] - centre if valid else 0.0
                square = apart * apart
                count[x] += valid
                first[x] += apart
                second[x] += square
                third[x] += square * apart
                fourth[x] += square * square


@kernel
def _of_slopes(planes: Array, deviation: float, floor: float, sums: Array, out: Array) -> None:
    sums[:] = 0
    count, bends, slopes, acrosses, downs, twists = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for z in range(len(planes)):
        for y in range(1, planes.shape[1] - 1):
            above, row, below = planes[z, y - 1], planes[z, y], planes[z, y + 1]
            for x in range(len(row) - 2):
                laplacian = (row[x] + row[x + 2]) + (above[x + 1] + below[x + 1]) - 4 * row[x + 1]
                valid = laplacian == laplacian
                across = row[x + 2] - row[x] if valid else 0.0
                down = below[x + 1] - above[x + 1] if valid else 0.0
                count[x] += valid
                bends[x] += abs(laplacian) if valid else 0.0
                slopes[x] += np.sqrt(across * across + down * down)
                acrosses[x] += across * across
                downs[x] += down * down
                twists[x] += across * down
    n = count.sum()
    slope, twist = slopes.sum() / n, twists.sum() / n
    square, split = (acrosses.sum() + downs.sum()) / n, (acrosses.sum() - downs.sum()) / n
    out[0] = np.log(slope / deviation + LEAST)
    out[1] = np.log((np.sqrt(square) + floor) / (slope + floor))
    out[2] = np.log(bends.sum() / n / (slope + floor) + LEAST)
    out[3] = np.sqrt(split * split + 4 * twist * twist) / (square + floor * floor)


@kernel
def _describe(halved: Array, quartered: Array, sums: Array, out: Array) -> None:
    _add_powers(halved, 0.0, sums)
    n = sums[0].sum()
    mean = sums[1].sum() / n
    _add_powers(halved, mean, sums)
    variance = sums[2].sum() / n
    size = np.sqrt(mean * mean + variance)
    floor = ROUNDING * size + TINY
    deviation = np.sqrt(variance) + floor
    out[0] = np.log(np.sqrt(variance) / (size + TINY) + LEAST)
    out[1] = np.arcsinh(sums[3].sum() / n / deviation**3)
    out[2] = np.log(1 + sums[4].sum() / n / deviation**4)
    _of_slopes(halved, deviation, floor, sums, out[3:])
    _halve(halved, quartered)
    _of_slopes(quartered, deviation, floor, sums, out[7:])


@kernel
def _describe_each(
    stacks: Array, masks: Array, halved: Array, quartered: Array, sums: Array, out: Array
) -> None:
    for k in range(len(stacks)):
        _halve(stacks[k], halved)
        if len(masks):
            _hide_outside(masks[k], halved)
        _describe(halved, quartered, sums, out[k])


def features(stacks: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    n, slices, height, width = stacks.shape
    stacks = stacks if stacks.dtype in (np.uint8, np.uint16) else stacks.astype(np.float64, copy=False)
    halved, quartered = (np.empty((slices, height // side, width // side)) for side in (2, 4))
    masks = _EVERYWHERE if mask is None else mask.view(np.uint8)
    _describe_each(
        stacks, masks, halved, quartered, np.empty((6, width // 2)), out := np.empty((n, len(NAMES)))
    )
    return out
