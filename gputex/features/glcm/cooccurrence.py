"""Co-occurrence counts of images that already hold levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.chunks import Chunk, run
from gputex.backends.registry import Placement
from gputex.core.arrays import Array, Module
from gputex.core.checks import whole_number
from gputex.features.docstrings import documented
from gputex.features.inputs import to_planes

from .compute import counts
from .settings import GLCMSettings

MOST_LEVELS = 4096


@documented(GLCMSettings)
def cooccurrence(
    images: Any,
    offsets: Sequence[Sequence[int]],
    levels: int,
    *,
    symmetric: bool = False,
    mask: Any = None,
    channel_axis: int | None = None,
    ndim: int = 2,
    backend: str = "auto",
    n_jobs: int | None = None,
) -> Array:
    """Count the pairs of levels at given offsets.

    Parameters
    ----------
    images : (..., H, W) array
        Whole numbers from 0 to ``levels - 1`` inside the mask, in any real or bool dtype.
    offsets : sequence of (dy, dx), or of (dz, dy, dx)
        From the first pixel of a pair to the second.
    levels : int
        Up to 4096.
    symmetric : bool
        Add each matrix's transpose.
    $mask
    $channel_axis
    $ndim
    $placement

    Returns
    -------
    (..., offsets, levels, levels) int64 array
        ``[k, i, j]`` is the number of pixels p with level i that have level j at p + ``offsets[k]``.

    References
    ----------
    $references

    Examples
    --------
    >>> cooccurrence([[0, 0, 1, 1, 1]], [(0, 1)], 2, backend="numpy").tolist()
    [[[1, 1], [0, 2]]]
    """
    levels = whole_number(levels, "levels", 1, MOST_LEVELS)
    batch, shifts = to_planes(images, mask, channel_axis, ndim), np.asarray(offsets, object)
    if (
        shifts.ndim != 2
        or shifts.shape[1] != ndim
        or not all(isinstance(d, int | np.integer) for d in shifts.flat)
    ):
        form, example = ("(dy, dx) pairs", (0, 1)) if ndim == 2 else ("(dz, dy, dx) triples", (0, 0, 1))
        raise ValueError(f"offsets must be {form} of whole numbers, such as [{example}], not {offsets!r}")
    if not len(shifts):
        raise ValueError("at least one offset is needed")
    pairs = [tuple(map(int, shift)) for shift in shifts]

    def work(backend: Backend, chunk: Chunk) -> Array:
        images, mask = chunk.pixels(order_only=False)
        _check_levels(backend.xp, images, mask, levels)
        found = counts(backend, images, mask, pairs, levels)
        return found + found.swapaxes(2, 3) if symmetric else found

    overhead = len(pairs) * levels * levels // 4
    matrices = run(batch, work, Placement(backend, n_jobs), overhead, batch.data.dtype.itemsize / 8)
    return matrices.reshape((*batch.batch_shape, *matrices.shape[1:]))


def _check_levels(xp: Module, images: Array, mask: Array | None, levels: int) -> None:
    inside = images if mask is None else xp.where(mask, images, images.dtype.type(0))
    low, high = inside.min().item() if images.dtype.kind in "if" else 0, inside.max().item()
    if low < 0 or high >= levels:
        raise ValueError(
            f"the level {low if low < 0 else high} is out of range: with levels={levels}, images must hold "
            f"0 to {levels - 1}; glcm_features quantises for you"
        )
    if images.dtype.kind == "f" and bool((inside != xp.floor(inside)).any()):
        raise ValueError(
            "levels must be whole numbers, but the images hold fractions; glcm_features quantises for you"
        )
