"""Ordinal features of images, from a backend's primitives."""

import numpy as np

from .array import ordinal
from .array.ordinal import BEND, ENERGY, FORM_15, HEIGHT_12, SCALES, SHAPE_3, SHAPE_4, SLOPE
from .array.pairs import Pairing
from .array.ranklet import whole_crops
from .base import Backend
from .types import Array

HISTOGRAMS = {"scales": (12, 12), "form": (15, 8), "height": (12, 4)}
"""The joint histograms of each scale but the last, and their shapes."""

WEIGHTS = (1.0, 0.85, 0.5)
"""Coarse scales have fewer independent pixels, so their histograms are noisier and count for less."""

_OUTSIDE = 15
_FILTERS = [ordinal.filters(sigma) for sigma in SCALES]


def _code(backend: Backend, ranks: Array, mask: Array | None, taps: Array, out: Array) -> None:
    """Fill the middle of four (n, H, W) planes with one scale's codes; `_OUTSIDE` where it leaves the mask."""
    xp, radius = backend.xp, taps.shape[1] // 2
    jets = backend.ordinal_jets(ranks, taps)
    sizes, valid = jets[:, : ENERGY + 1], None if mask is None else whole_crops(mask, 2 * radius + 1)[:, None]
    totals = (sizes if valid is None else sizes * valid).sum(axis=3, dtype=np.int64).sum(axis=2)
    count = jets[0, 0].size if valid is None else xp.maximum(valid.sum(axis=(2, 3)), 1)
    large = (sizes > (totals // count).astype(np.int16)[:, :, None, None]).view(np.uint8)

    codes = out[:, :, radius:-radius, radius:-radius]
    codes[:, 0] = jets[:, SHAPE_3] + (3 * large[:, BEND] + 6 * large[:, SLOPE])
    codes[:, 1] = 2 * jets[:, SHAPE_4] + large[:, ENERGY]
    codes[:, 2:] = jets[:, FORM_15 : HEIGHT_12 + 1]
    if valid is not None:
        codes |= (~valid).view(np.uint8) * np.uint8(_OUTSIDE)


def features(backend: Backend, images: Array, mask: Array | None) -> Array:
    """(n, scales − 1, bins): the weighted square roots of the histograms' shares; NaN for an empty histogram."""
    xp, (n, height, width), radii = backend.xp, images.shape, list(SCALES.values())
    ranks = ordinal.centred_ranks(xp, images, mask)
    planes = xp.empty((n, len(SCALES), 4, height, width), np.uint8)
    backend.spread(lambda k: _code(backend, ranks, mask, _FILTERS[k], planes[:, k]), range(len(SCALES)))

    def pairing(first: int, second: int, r: int) -> Pairing:  # of two planes, stacked as one tall plane
        return Pairing(first * height + r, r, second * height + r, r, height - 2 * r, width - 2 * r)

    pairings = [
        pairing(4 * k + first, 4 * k + second, radii[k + second // 4])
        for k in range(len(WEIGHTS))
        for first, second in [(0, 4), (2, 1), (3, 1)]
    ]
    counts = backend.pair_counts(planes.reshape(n, -1, width), pairings, _OUTSIDE + 1).reshape(
        n, -1, 3, 16, 16
    )
    by_height = counts[:, :, 2, :12, :8].reshape(n, -1, 12, 4, 2).sum(axis=4)
    shares = []
    for histogram in (counts[:, :, 0, :12, :12], counts[:, :, 1, :15, :8], by_height):
        bins = histogram.reshape(n, len(WEIGHTS), -1)
        total = bins.sum(axis=2, keepdims=True)
        shares.append(xp.where(total > 0, bins / xp.maximum(total, 1), np.nan))
    return xp.sqrt(xp.concatenate(shares, axis=2)) * xp.asarray(WEIGHTS)[:, None]
