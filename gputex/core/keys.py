"""Small unsigned integers that order the pixels of an image exactly as their values do."""

import numpy as np

from .arrays import Array, Module

LUMA_KEYS, LUMA_KEY_BITS = np.uint32, 18
"""On a GPU, order-only pixels have this type only if they have no more bits: they are the luma of 8-bit colour."""


def ordered_integers(xp: Module, images: Array) -> Array:
    """Contiguous integers in the same order, with -0 equal to +0, and unsigned if they have up to 16 bits.

    A GPU compares float32 denormals as zero; their bit patterns stay distinct. NaN gets an arbitrary number.
    """
    images, size = xp.ascontiguousarray(images), images.dtype.itemsize
    if images.dtype.kind == "f":
        bits = images.view(f"i{size}")
        magnitude = bits & bits.dtype.type(np.iinfo(bits.dtype).max)
        images = xp.where(bits < 0, -magnitude, magnitude)
    if size > 2:
        return images
    unsigned = images.view(f"u{size}")
    return unsigned ^ unsigned.dtype.type(1 << 8 * size - 1) if images.dtype.kind == "i" else unsigned


def lie_close(images: Array, pixels: int) -> bool:
    """Whether these are integers on the host for which a table of all values costs no more than so many pixels do."""
    if not isinstance(images, np.ndarray) or images.dtype.kind not in "iu":
        return False
    return int(images.max()) - int(images.min()) < 4 * pixels


def _ranks_by_table(image: Array) -> Array:
    places = (image - image.min()).astype(np.intp)
    present = np.zeros(places.max() + 1, bool)
    present[places] = True
    values = np.flatnonzero(present)
    table = np.empty(len(present), np.uint16 if len(values) <= 1 << 16 else np.uint32)
    table[values] = np.arange(len(values))
    return table.take(places)


def dense_ranks(xp: Module, images: Array) -> Array:
    """For each image of (n, *space), the number of distinct values below each pixel."""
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
    """Contiguous uint8, uint16 or uint32 keys for (n, *space) images. NaN gets an arbitrary key."""
    integers = ordered_integers(xp, images)
    if integers.dtype.itemsize <= 2:
        return integers
    if lie_close(integers, 4 * integers[0].size):
        return np.stack([_ranks_by_table(image) for image in integers])
    return dense_ranks(xp, integers)


def window_keys(xp: Module, images: Array) -> Array:
    """As `order_keys`, for a `Chunk`'s pixels. Those that are `LUMA_KEYS` on a GPU are small enough as they are."""
    return (
        xp.ascontiguousarray(images) if xp is not np and images.dtype == LUMA_KEYS else order_keys(xp, images)
    )
