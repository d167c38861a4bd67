"""Short names for pixels, which are the same whatever file and format they came from."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch

BLANK = 0
"""The digest of pixels that all have one value. Blank parts of different images are no copies of each other."""


def _narrowest(values: Array, low: float, high: float) -> Array:
    """In a dtype that depends on the values alone."""
    for dtype in (np.uint8, np.uint16, np.int32):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            narrow = values.astype(dtype, order="C", copy=False)
            if values.dtype.kind != "f" or np.array_equal(narrow, values):
                return narrow
            break
    return np.ascontiguousarray(values, np.float64) + 0.0  # without -0


def _as_number(hashed: Any) -> int:
    return int.from_bytes(hashed.digest()[:8], signed=True)


def digest_of(image: ImageBatch) -> int:
    """Of the pixels inside the mask, and of where they are."""
    if image.channel_count > 1:
        digests = np.array([digest_of(channel) for channel in image.each_channel()], np.int64)
        return _as_number(hashlib.sha256(digests.data)) if (digests != BLANK).any() else BLANK
    values = image.planes
    if values.dtype.kind == "f":
        image = image.within(~np.isnan(values))
    hashed = hashlib.sha256(repr(image.size).encode())
    if image.mask is not None and not image.mask.all():
        hashed.update(np.packbits(image.mask).data)
        values = values[image.mask]
    if not values.size or (low := values.min().item()) == (high := values.max().item()):
        return BLANK
    hashed.update(np.ascontiguousarray(_narrowest(values, low, high)).data)
    return _as_number(hashed)


class StripDigest(NamedTuple):
    """Of a whole page; or of one of its strips, which depend on its width and the tile size alone."""

    file: str
    page: int
    digest: int
