"""Histograms of the local shape of an image of ranks, in integers; docs/methods.md explains the codes.

Every code is a function of quantities that a quarter turn or a flip leaves as they are, so those change nothing.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gputex.backends.threads import run_tasks
from gputex.core.arrays import Array, Module
from gputex.features.common.array import Ranks, tally, whole_crops

SCALES = {0.7: 2, 1.2: 3, 2.1: 6, 3.6: 9}
"""Each Gaussian has this standard deviation, and is cut off at this radius."""

SHIFT = 18
"""Ranks of up to ±2¹⁰ pass two filters of 2¹⁰ each. After this shift, 4096 is the distance from median to extreme."""

HISTOGRAMS = {"scales": 12 * 12, "form": 15 * 8, "height": 12 * 4}
"""Each scale but the last has these joint histograms, with so many bins."""

BINS = sum(HISTOGRAMS.values())

WEIGHTS = (1.0, 0.85, 0.5)
"""Coarse scales have fewer independent pixels, so their histograms are noisier and count for less."""

# The planes of `jets`: three sizes, and four codes with this many values.
SLOPE, BEND, ENERGY, SHAPE_3, SHAPE_4, FORM_15, HEIGHT_12 = range(7)


def filters(sigma: float) -> Array:
    """Return (3, 2·radius + 1) int32 taps: a Gaussian, and its first two derivatives times σ and σ², all times 1024."""
    x = np.arange(-SCALES[sigma], SCALES[sigma] + 1)
    smooth = np.exp(-0.5 * (x / sigma) ** 2)
    smooth /= smooth.sum()
    first = x * smooth
    second = (x * x - (x * x * smooth).sum()) * smooth
    exact = [smooth, first * sigma / (first * x).sum(), second * 2 * sigma**2 / (second * x * x).sum()]
    taps = np.rint(1024 * np.array(exact)).astype(np.int32)
    taps[:, SCALES[sigma]] += (1024, 0, 0) - taps.sum(axis=1)
    return taps


RADII = list(SCALES.values())
FILTERS = [filters(sigma) for sigma in SCALES]


def strips_of(height: int, width: int, pixels: int) -> list[range]:
    step = max(pixels // width, 4 * RADII[-1])
    return [range(top, min(top + step, height)) for top in range(0, height, step)]


def centred_ranks(xp: Module, images: Array, mask: Array | None, strips: list[range]) -> Array:
    """Return int16 ranks among the pixels in the mask: 1024·(those below − those above) / all, rounded towards 0."""
    ranks = Ranks(xp, images, mask, strips)
    sizes = 1024 * xp.abs(ranks.balances) // xp.maximum(ranks.pixels, 1)
    return ranks.per_pixel((xp.sign(ranks.balances) * sizes).astype(np.int16))


def _filtered(image: Array, taps: np.ndarray, axis: int) -> Array:
    length = image.shape[axis] - len(taps) + 1
    before = (slice(None),) * axis
    shifted = (image[(*before, slice(k, k + length))] for k in range(len(taps)))
    return sum(part * np.int32(tap) for part, tap in zip(shifted, taps, strict=True))


def jets(xp: Module, ranks: Array, taps: np.ndarray) -> Array:
    """Return (n, 7, H − 2·radius, W − 2·radius) int16 sizes and codes from the derivatives at one scale."""
    down = [_filtered(ranks.astype(np.int32), row, 1) for row in taps]
    sums = (_filtered(down[i], taps[j], 2) for i, j in [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (2, 0)])
    height, x, y, xx, xy, yy = (xp.sign(values) * (xp.abs(values) >> SHIFT) for values in sums)

    def root(square: Array) -> Array:  # a correctly rounded root is the same on every machine
        return xp.sqrt(square.astype(np.float32)).astype(np.int32)

    def passed(*tests: Array) -> Array:
        return sum(test.astype(np.int16) for test in tests)

    laplacian = xx + yy
    split = xx - yy
    twist = 2 * xy
    slope_squared = x * x + y * y
    bend_squared = split * split + twist * twist
    slope = root(slope_squared)
    bend = root(bend_squared)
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


class _Scale(NamedTuple):
    """The `jets` of a strip of rows, and which of its pixels have their filter inside the image and the mask."""

    jets: Array
    valid: Array


def _scale(xp: Module, ranks: Array, mask: Array | None, strip: range, taps: np.ndarray) -> _Scale:
    n, height, width = ranks.shape
    radius = taps.shape[1] // 2
    scale = _Scale(xp.zeros((n, 7, len(strip), width), np.int16), xp.zeros((n, len(strip), width), bool))
    top, bottom = max(strip.start, radius), min(strip.stop, height - radius)
    if top < bottom:
        rows = slice(top - radius, bottom + radius)
        centre = np.s_[..., top - strip.start : bottom - strip.start, radius:-radius]
        scale.jets[centre] = jets(xp, ranks[:, rows], taps)
        scale.valid[centre] = True if mask is None else whole_crops(mask[:, rows], 2 * radius + 1)
    return scale


def _totals(xp: Module, scales: list[_Scale]) -> Array:
    """Return (scales, n, 4): the sums of the three sizes, and the number of pixels."""
    terms = (
        xp.concatenate([scale.jets[:, : ENERGY + 1] * scale.valid[:, None], scale.valid[:, None]], axis=1)
        for scale in scales
    )
    return xp.stack([values.sum(axis=(2, 3), dtype=np.int64) for values in terms])


def _counts(xp: Module, scales: list[_Scale], means: Array) -> Array:
    """Return the (n, scales − 1, BINS) counts of the joint histograms."""
    n = means.shape[1]

    def histogram(codes: Array, valid: Array, name: str) -> Array:
        bins = HISTOGRAMS[name]
        cells = xp.where(valid, codes + xp.arange(n)[:, None, None] * bins, n * bins)
        return tally(xp, cells, n * bins + 1)[:-1].reshape(n, bins)

    sizes = [scale.jets[:, : ENERGY + 1] for scale in scales]
    large = [(own > means[k, :, :, None, None]).view(np.uint8) for k, own in enumerate(sizes)]
    kinds = [scales[k].jets[:, SHAPE_3] + 3 * own[:, BEND] + 6 * own[:, SLOPE] for k, own in enumerate(large)]
    found = []
    for k, (planes, valid) in enumerate(scales[:-1]):
        found += [
            histogram(12 * kinds[k] + kinds[k + 1], scales[k + 1].valid, "scales"),
            histogram(8 * planes[:, FORM_15] + 2 * planes[:, SHAPE_4] + large[k][:, ENERGY], valid, "form"),
            histogram(4 * planes[:, HEIGHT_12] + planes[:, SHAPE_4], valid, "height"),
        ]
    return xp.concatenate(found, axis=1).reshape(n, -1, BINS)


def means_of(xp: Module, totals: Array) -> Array:
    """Return the (..., 3) mean sizes, rounded down, from (..., 4) sums of sizes and numbers of pixels."""
    return totals[..., :3] // xp.maximum(totals[..., 3:], 1)


def _shares(xp: Module, counts: Array) -> Array:
    """Return the weighted square roots of the histograms' shares, with NaN for an empty histogram."""
    ends = np.cumsum([0, *HISTOGRAMS.values()]).tolist()
    found = []
    for bins in (counts[..., start:stop] for start, stop in pairwise(ends)):
        total = bins.sum(axis=2, keepdims=True)
        found.append(bins / xp.where(total > 0, total, np.nan))
    return xp.sqrt(xp.concatenate(found, axis=2)) * xp.asarray(WEIGHTS)[:, None]


def features(xp: Module, images: Array, mask: Array | None, at_once: int, threads: int) -> Array:
    """Return the (n, scales − 1, BINS) features, working on about ``at_once`` pixels of an image at a time."""
    strips = strips_of(images.shape[1], images.shape[2], at_once)
    ranks = centred_ranks(xp, images, mask, strips)
    # The codes need the means over the whole image. A large one is filtered twice rather than kept.
    kept = [_scale(xp, ranks, mask, strips[0], taps) for taps in FILTERS] if len(strips) == 1 else None

    def scales(strip: range) -> list[_Scale]:
        return kept or [_scale(xp, ranks, mask, strip, taps) for taps in FILTERS]

    totals = sum(run_tasks(lambda strip: _totals(xp, scales(strip)), strips, threads))
    means = means_of(xp, totals).astype(np.int16)
    return _shares(xp, sum(run_tasks(lambda strip: _counts(xp, scales(strip), means), strips, threads)))
