"""AMT spectra of images, from a backend's primitives."""

import numpy as np

from gputex.backends.backend import Backend
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.core.keys import ordered_integers
from gputex.features.common.intensities import lows_and_spans
from gputex.features.common.sums import ordered_sum

from . import circle, primitives
from .sampling import angles, canvas, margins, triple_table
from .settings import AMTSettings


def _mirrored(backend: Backend, array: Array, widths: tuple[int, ...]) -> Array:
    for axis, margin in enumerate(widths, 1):
        if margin:
            index = backend.xp.asarray(np.pad(np.arange(array.shape[axis]), margin, "reflect"))
            array = backend.xp.take(array, index, axis=axis)
    return array


def spectra(backend: Backend, images: Array, mask: Array | None, settings: AMTSettings) -> Array:
    """(n, 2, angles, scales): MA and MY; NaN where no triple fits the mask."""
    xp, n = backend.xp, len(images)
    gains = 255 / lows_and_spans(xp, images, mask, settings.value_range)[1]
    if (
        images.dtype == np.int16 and settings.ndim == 3
    ):  # only differences matter, and this takes no more memory
        images = ordered_integers(xp, images)
    elif images.dtype not in (np.uint8, np.uint16):
        images = images.astype(np.float64, copy=False)
        images = images if mask is None else xp.where(mask, images, 0.0)
    lengths = canvas(settings, images.shape[1:])

    def laid_out(array: Array) -> Array:
        """A volume's slices stand one below the other."""
        array = _mirrored(backend, array.reshape(n, *lengths), margins(settings))
        return xp.ascontiguousarray(array).reshape(n, -1, array.shape[-1])

    images, mask = laid_out(images), None if mask is None else laid_out(mask)
    table = triple_table(settings, lengths)
    curves, betas = angles(settings)[0].shape
    samples = ceil_div(settings.samples or 0, betas)
    if settings.geometry == "circle":
        sums = circle.angle_sums(xp, images, mask, gains, table, samples)
    else:
        laborious = n * len(table) * (samples if samples and mask is None else images[0].size) > 1 << 22
        count = min(backend.parallelism(), len(table)) if laborious else 1
        pieces = (
            np.array_split(table, count) if count > 1 else [table]
        )  # a GPU keeps its copy of the very table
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
