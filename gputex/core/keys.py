"""Small unsigned integers that order the pixels of an image exactly as their values do."""

import numpy as np

from .arrays import Array, Module


def _ordered_integers(xp: Module, images: Array) -> Array:
    """Floats as signed integers of the same order, with -0 equal to +0.

    A GPU compares float32 denormals as zero; their bit patterns stay distinct.
    """
    integer = np.dtype(f"i{images.dtype.itemsize}")
    bits = xp.ascontiguousarray(images).view(integer)
    magnitude = bits & integer.type(np.iinfo(integer).max)
    return xp.where(bits < 0, -magnitude, magnitude)


def dense_ranks(xp: Module, images: Array) -> Array:
    """For each image of (n, H, W), the number of distinct values below each pixel."""
    n, height, width = images.shape
    flat = images.reshape(n, -1)
    order = xp.argsort(flat, axis=1) + xp.arange(n)[:, None] * (height * width)
    ordered = flat.ravel()[order]
    dtype = np.uint16 if height * width <= 1 << 16 else np.uint32
    climbing = xp.zeros(flat.shape, dtype)
    climbing[:, 1:] = xp.cumsum(ordered[:, 1:] != ordered[:, :-1], axis=1, dtype=dtype)
    ranks = xp.empty(flat.size, dtype)
    ranks[order] = climbing
    return ranks.reshape(images.shape)


def order_keys(xp: Module, images: Array) -> Array:
    """Contiguous uint8, uint16 or uint32 keys for (n, H, W) images. NaN gets an arbitrary key."""
    if images.dtype.kind == "f" and images.dtype.itemsize <= 8:
        images = _ordered_integers(xp, images)
    if images.dtype.itemsize > 2:
        return dense_ranks(xp, images)
    unsigned = np.dtype(f"u{images.dtype.itemsize}")
    if images.dtype.kind == "i":
        return xp.ascontiguousarray(images).view(unsigned) ^ unsigned.type(1 << 8 * unsigned.itemsize - 1)
    return xp.ascontiguousarray(images, dtype=unsigned)
