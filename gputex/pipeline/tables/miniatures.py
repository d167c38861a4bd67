"""Small pictures of whole pages, by which near-copies are found."""

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, with_nan

SIDE = 64


def miniature_of(page: ImageBatch) -> Array:
    """(`SIDE`, `SIDE`) area means of the brightness, from 0 to 1. Only their order matters."""
    step = max(min(page.size) // (16 * SIDE), 1)
    page = page.cropped(np.s_[::step, ::step]) if step > 1 else page
    is_plain = page.mask is None and page.data.dtype.kind != "f"
    values = sum(page.data[1:], page.data[0].astype(np.float32)) if is_plain else with_nan(page)
    if not is_plain:
        finite = np.isfinite(values)
        values = (
            np.where(finite, values - values[finite].mean(), 0) if finite.any() else np.zeros(values.shape)
        )
        values = (values / (np.abs(values).max() or 1)).astype(np.float32)
    if values.shape != (SIDE, SIDE):
        from PIL import Image

        values = np.asarray(Image.fromarray(values).resize((SIDE, SIDE), Image.Resampling.BOX))
    values = values - values.min()
    return (values / (values.max() or 1)).astype(np.float16)
