"""AMT spectra of images, from a backend's primitives."""

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.features.common.intensities import lows_and_spans
from gputex.features.common.sums import ordered_sum

from . import circle, primitives
from .sampling import angles, canvas, triple_table
from .settings import AMTSettings


def _mirrored(backend: Backend, array: Array, margin: int, rows_too: bool) -> Array:
    for axis in (1, 2) if rows_too else (2,):
        index = backend.xp.asarray(np.pad(np.arange(array.shape[axis]), margin, "reflect"))
        array = backend.xp.take(array, index, axis=axis)
    return array


def spectra(backend: Backend, images: Array, mask: Array | None, settings: AMTSettings) -> Array:
    """(n, 2, angles, scales): MA and MY; NaN where no triple fits the mask."""
    xp, n = backend.xp, len(images)
    gains = 255 / lows_and_spans(xp, images, mask, settings.value_range)[1]
    if images.dtype not in (np.uint8, np.uint16):
        images = images.astype(np.float64, copy=False)
        images = images if mask is None else xp.where(mask, images, 0.0)
    height, width = canvas(settings, images.shape[1:])

    def laid_out(array: Array) -> Array:
        array = array.reshape(n, height, width)
        if settings.border == "reflect":
            array = _mirrored(backend, array, max(settings.scales), settings.mode != 0)
        return xp.ascontiguousarray(array)

    images, mask = laid_out(images), None if mask is None else laid_out(mask)
    table = triple_table(settings, height, width)
    curves, betas = angles(settings)[0].shape
    samples = ceil_div(settings.samples or 0, betas)
    if settings.geometry == "circle":
        sums = circle.angle_sums(xp, images, mask, gains, table, samples)
    else:
        laborious = n * len(table) * (samples if samples and mask is None else height * width) > 1 << 22
        pieces = np.array_split(table, min(backend.parallelism(), len(table)) if laborious else 1)
        parts = backend.spread(
            lambda piece: primitives.angle_sums(backend, images, mask, gains, piece, samples), pieces
        )
        sums = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)

    sums = sums.reshape(n, curves, -1, betas, 3)
    # β goes first in memory, so that adding over it works on long runs.
    sums = xp.ascontiguousarray(sums.transpose(3, 0, 4, 1, 2)).transpose(1, 2, 3, 4, 0)
    counts = sums[:, 2:]
    used = (counts > 0).sum(axis=-1)
    means = ordered_sum(xp, sums[:, :2] / xp.maximum(counts, 1.0)) / xp.maximum(used, 1)
    return xp.where(used > 0, means, np.nan)
