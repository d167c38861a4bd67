"""Each pixel's rank in its image."""

import numpy as np

from gputex.core.arrays import Array, Module
from gputex.core.keys import dense_ranks, order_keys

from .sums import tally


class Ranks:
    """Of (n, H, W) images, among the pixels inside the mask. They are counted and looked up in strips of rows."""

    def __init__(self, xp: Module, images: Array, mask: Array | None, strips: list[range]) -> None:
        n, keys = len(images), order_keys(xp, images)
        bins = 1 << 8 * keys.dtype.itemsize if images.dtype.itemsize <= 2 else keys[0].size
        if bins > 8 * keys[0].size and keys.dtype == np.uint16:  # cheaper than counting 65,536 values
            keys, bins = dense_ranks(xp, keys), keys[0].size
        if xp is np:  # on a GPU, the host would have to wait for this
            bins = int(keys.max()) + 1
        self._xp, self._keys, self._starts = xp, keys, xp.arange(n)[:, None, None] * bins
        self._strips = [slice(strip.start, strip.stop) for strip in strips]
        counts = xp.zeros(n * bins + 1, np.int64)
        for strip in self._strips if bins <= 1 << 16 else [slice(None)]:
            cells = keys[:, strip] + self._starts
            counts += tally(
                xp, cells if mask is None else xp.where(mask[:, strip], cells, n * bins), len(counts)
            )
        counts = counts[:-1].reshape(n, bins)
        up_to = xp.cumsum(counts, axis=1)
        self.pixels = up_to[:, -1:]
        self.balances = 2 * up_to - counts - self.pixels
        """(n, values): the pixels below each value, less those above it."""

    def per_pixel(self, table: Array) -> Array:
        """(n, H, W) from a table in the shape of `balances`."""
        parts = [self._xp.take(table.ravel(), self._keys[:, strip] + self._starts) for strip in self._strips]
        return self._xp.concatenate(parts, axis=1)
