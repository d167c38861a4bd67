"""Ordinal features of images of any size, from a backend's primitives."""

from typing import NamedTuple

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array, Module
from gputex.features.common.crops import whole_crops
from gputex.features.common.pairs.array import NO_PAIRS, Pairing
from gputex.features.common.pairs.primitives import count_pairs

from . import primitives
from .array import BEND, ENERGY, FORM_15, HEIGHT_12, SCALES, SHAPE_3, SHAPE_4, SLOPE, centred_ranks, filters

HISTOGRAMS = {"scales": (12, 12), "form": (15, 8), "height": (12, 4)}
"""The joint histograms of each scale but the last, and their shapes."""

WEIGHTS = (1.0, 0.85, 0.5)
"""Coarse scales have fewer independent pixels, so their histograms are noisier and count for less."""

_OUTSIDE = 15
_RADII = list(SCALES.values())
_FILTERS = [filters(sigma) for sigma in SCALES]


class _Jets(NamedTuple):
    """One scale in a strip of rows, for the pixels whose filter lies in the image."""

    planes: Array
    valid: Array | None
    """(n, 1, h, w): whether it lies in the mask too."""

    top: int
    """The first row, counted in the strip."""


def _jets(backend: Backend, ranks: Array, mask: Array | None, strip: range) -> list[_Jets]:
    """A scale that has no pixel in the strip is left out, and so are all coarser ones."""
    scales = []
    for radius, taps in zip(_RADII, _FILTERS, strict=True):
        top, bottom = max(strip.start, radius), min(strip.stop, ranks.shape[1] - radius)
        if top < bottom:
            rows = slice(top - radius, bottom + radius)
            planes = primitives.jets(backend, backend.xp.ascontiguousarray(ranks[:, rows]), taps)
            valid = None if mask is None else whole_crops(mask[:, rows], 2 * radius + 1)[:, None]
            scales.append(_Jets(planes, valid, top - strip.start))
    return scales


def _totals(xp: Module, scales: list[_Jets], n: int) -> Array:
    """(scales, n, 4): the sums of the three sizes, and the number of pixels."""
    totals = xp.zeros((len(SCALES), n, 4), np.int64)
    for k, (planes, valid, _) in enumerate(scales):
        sizes = planes[:, : ENERGY + 1]
        totals[k, :, :3] = (sizes if valid is None else sizes * valid).sum(axis=(2, 3), dtype=np.int64)
        totals[k, :, 3] = planes[0, 0].size if valid is None else valid.sum(axis=(1, 2, 3))
    return totals


def _counts(backend: Backend, scales: list[_Jets], means: Array, height: int, width: int) -> Array:
    """(n, 9, 16, 16) joint counts of the codes in a strip of this size."""
    planes = backend.xp.empty((means.shape[1], len(SCALES), 4, height, width), np.uint8)
    for k, (jets, valid, top) in enumerate(scales):
        large = (jets[:, : ENERGY + 1] > means[k, :, :, None, None]).view(np.uint8)
        codes = planes[:, k, :, top : top + jets.shape[2], _RADII[k] : -_RADII[k]]
        codes[:, 0] = jets[:, SHAPE_3] + (3 * large[:, BEND] + 6 * large[:, SLOPE])
        codes[:, 1] = 2 * jets[:, SHAPE_4] + large[:, ENERGY]
        codes[:, 2:] = jets[:, FORM_15 : HEIGHT_12 + 1]
        if valid is not None:
            codes |= (~valid).view(np.uint8) * np.uint8(_OUTSIDE)

    def pairing(first: int, second: int) -> Pairing:
        """Two of the planes, stacked as one tall plane, where the second one's scale has pixels."""
        if second // 4 >= len(scales):
            return NO_PAIRS
        (jets, _, top), left = scales[second // 4], _RADII[second // 4]
        return Pairing(first * height + top, left, second * height + top, left, *jets.shape[2:])

    pairings = [
        pairing(4 * k + a, 4 * k + b) for k in range(len(WEIGHTS)) for a, b in [(0, 4), (2, 1), (3, 1)]
    ]
    return count_pairs(backend, planes.reshape(len(planes), -1, width), pairings, _OUTSIDE + 1)


def features(backend: Backend, images: Array, mask: Array | None) -> Array:
    """(n, scales − 1, bins): the weighted square roots of the histograms' shares; NaN for an empty histogram."""
    xp, (n, height, width) = backend.xp, images.shape
    step = max(2 * backend.chunk_pixels // width, 4 * _RADII[-1])
    strips = [range(top, min(top + step, height)) for top in range(0, height, step)]
    ranks = centred_ranks(xp, images, mask, strips)
    # The codes need the means over the whole image. A large one is filtered twice rather than kept.
    kept = _jets(backend, ranks, mask, strips[0]) if len(strips) == 1 else None

    totals: Array = sum(
        backend.spread(lambda strip: _totals(xp, kept or _jets(backend, ranks, mask, strip), n), strips)
    )
    means = (totals[..., :3] // xp.maximum(totals[..., 3:], 1)).astype(np.int16)

    def count(strip: range) -> Array:
        return _counts(backend, kept or _jets(backend, ranks, mask, strip), means, len(strip), width)

    counts: Array = sum(backend.spread(count, strips))
    counts = counts.reshape(n, -1, 3, 16, 16)
    by_height = counts[:, :, 2, :12, :8].reshape(n, -1, 12, 4, 2).sum(axis=4)
    shares = []
    for histogram in (counts[:, :, 0, :12, :12], counts[:, :, 1, :15, :8], by_height):
        bins = histogram.reshape(n, len(WEIGHTS), -1)
        total = bins.sum(axis=2, keepdims=True)
        shares.append(xp.where(total > 0, bins / xp.maximum(total, 1), np.nan))
    return xp.sqrt(xp.concatenate(shares, axis=2)) * xp.asarray(WEIGHTS)[:, None]
