"""Small unsigned integers that order the pixels of an image exactly as their values do."""

import numpy as np

from .arrays import Array, Module

LUMA_KEYS, LUMA_KEY_BITS = np.uint32, 18
"""The type and the bits of the luma of 8-bit colour. On a GPU, no other order-only pixels have this type."""


def ordered_integers(xp: Module, images: Array) -> Array:
    """Return contiguous integers in the pixels' order, with -0 equal to +0; unsigned if they have up to 16 bits.

    A GPU compares float32 denormals as zero; their bit patterns stay distinct. NaN gets an arbitrary number.
    """
    images = xp.ascontiguousarray(images)
    size = images.dtype.itemsize
    if images.dtype.kind == "f":
        bits = images.view(f"i{size}")
        magnitude = bits & bits.dtype.type(np.iinfo(bits.dtype).max)
        images = xp.where(bits < 0, -magnitude, magnitude)
    if size > 2:
        return images
    unsigned = images.view(f"u{size}")
    return unsigned ^ unsigned.dtype.type(1 << 8 * size - 1) if images.dtype.kind == "i" else unsigned


def fit_a_table(images: Array, pixels: int) -> bool:
    """Return whether images are host integers so close that a table of all values costs no more than ``pixels`` do."""
    if not isinstance(images, np.ndarray) or images.dtype.kind not in "iu":
        return False
    return int(images.max()) - int(images.min()) < 4 * pixels


def _ranks_by_table(image: np.ndarray) -> Array:
    places = (image - image.min()).astype(np.intp)
    present = np.zeros(places.max() + 1, bool)
    present[places] = True
    values = np.flatnonzero(present)
    table = np.empty(len(present), np.uint16 if len(values) <= 1 << 16 else np.uint32)
    table[values] = np.arange(len(values))
    return table.take(places)


def dense_ranks(xp: Module, images: Array) -> Array:
    """Return, for each pixel of (n, *space) images, the number of distinct values below it in its image."""
    flat = images.reshape(len(images), -1)
    n, pixels = flat.shape
    order = xp.argsort(flat, axis=1) + xp.arange(n)[:, None] * pixels
    ordered = flat.ravel()[order]
    dtype = np.uint16 if pixels <= 1 << 16 else np.uint32
    climbing = xp.zeros(flat.shape, dtype)
    climbing[:, 1:] = xp.cumsum(ordered[:, 1:] != ordered[:, :-1], axis=1, dtype=dtype)
    ranks = xp.empty(flat.size, dtype)
    ranks[order] = climbing
    return ranks.reshape(images.shape)


def order_keys(xp: Module, images: Array) -> Array:
    """Return contiguous uint8, uint16 or uint32 keys for (n, *space) images. NaN gets an arbitrary key."""
    integers = ordered_integers(xp, images)
    if integers.dtype.itemsize <= 2:
        return integers
    if fit_a_table(integers, 4 * integers[0].size):
        return np.stack([_ranks_by_table(image) for image in integers])
    return dense_ranks(xp, integers)


def window_keys(xp: Module, images: Array) -> Array:
    """Return the `order_keys` of a `Chunk`'s pixels. `LUMA_KEYS` on a GPU are small enough as they are."""
    is_luma = xp is not np and images.dtype == LUMA_KEYS
    return xp.ascontiguousarray(images) if is_luma else order_keys(xp, images)
