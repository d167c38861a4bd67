"""Small pictures of whole pages, by which near-copies are found."""

from collections.abc import Sequence

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, with_nan

SIDE = 64


def miniature_of(page: ImageBatch) -> Array:
    """Return (`SIDE`, `SIDE`) area means of the brightness, which are yet to be `stretched`."""
    step = max(min(page.size) // (16 * SIDE), 1)
    page = page.cropped(np.s_[::step, ::step]) if step > 1 else page
    is_plain = page.mask is None and page.data.dtype.kind != "f"
    if is_plain:
        wide = np.result_type(page.data, np.float32) if len(page.data) > 1 else np.float32
        values = np.ascontiguousarray(page.data).sum(axis=0, dtype=wide)
    else:
        values = with_nan(page)
        finite = np.isfinite(values)
        values = (
            np.where(finite, values - values[finite].mean(), 0) if finite.any() else np.zeros(values.shape)
        )
        values = (values / (np.abs(values).max() or 1)).astype(np.float32)
    if values.shape != (SIDE, SIDE):
        from PIL import Image

        values = np.asarray(Image.fromarray(values).resize((SIDE, SIDE), Image.Resampling.BOX))
    return values


def stretched(miniatures: Sequence[Array]) -> Array:
    """Return them as (n, `SIDE`, `SIDE`), each from 0 to 1. Only the order of their values matters."""
    values = np.reshape(miniatures, (-1, SIDE, SIDE))
    values -= values.min(axis=(1, 2), keepdims=True)
    highest = values.max(axis=(1, 2), keepdims=True)
    return (values / np.where(highest, highest, 1)).astype(np.float16)
