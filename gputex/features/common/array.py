"""Steps in array code that several families share: sums, ranks, sorted values and whole crops."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gputex.core.arrays import Array, Module, count_in_rows
from gputex.core.keys import dense_ranks, order_keys

_PIECE = 1 << 16
"""Pixels of an image that are turned into float64 at once."""


def ordered_sum(xp: Module, terms: Array) -> Array:
    """Sum the last axis by halving it. A library's reduction may pick its order by the array's shape."""
    while (length := terms.shape[-1]) > 1:
        half = length // 2
        folded = terms[..., :half] + terms[..., half : 2 * half]
        if length % 2:
            folded[..., 0] += terms[..., -1]
        terms = folded
    return terms[..., 0]


def kept_voxels(
    xp: Module, images: Array, mask: Array | None, keep_range: Any, outliers: float | None
) -> Array | None:
    """Return the mask, less the values outside the range, and then less the outliers among the rest."""
    for end, keeps in zip(keep_range or (), (xp.greater_equal, xp.less_equal), strict=False):
        if end is not None:
            mask = keeps(images, np.float64(end)) & (True if mask is None else mask)
    if outliers is None:
        return mask
    inside = (xp.ones(images.shape, bool) if mask is None else mask).reshape(len(images), -1)
    values = xp.where(inside, images.reshape(inside.shape).astype(np.float64), 0.0)
    count = xp.maximum(inside.sum(axis=1), 1)
    values -= (ordered_sum(xp, values) / count)[:, None]
    variance = ordered_sum(xp, values * values * inside) / count
    # The margin keeps a value that lies exactly on the limit, whichever way the sums were rounded.
    limit = outliers * xp.sqrt(variance) * (1 + 1e-12)
    return (inside & (xp.abs(values) <= limit[:, None])).reshape(images.shape)


def p_log_p(xp: Module, p: Array) -> Array:
    """Return p·ln p, which is 0 at 0."""
    return p * xp.log(xp.where(p > 0, p, 1.0))


def tally(xp: Module, values: Array, length: int) -> Array:
    """Return how often each of 0 to ``length`` − 1 occurs among the values, as int64."""
    if xp is np:
        return np.bincount(values.ravel(), minlength=length)
    counts = xp.zeros(length, np.uint64)  # CuPy's bincount makes the host wait twice
    xp.add.at(counts, values.ravel(), np.uint64(1))
    return counts.view(np.int64)


def sum_before_zeros(xp: Module, terms: Array) -> Array:
    """Sum the last axis as `ordered_sum` does, but in an order in which further zeros at the end change no bit."""
    half = 1 << max((terms.shape[-1] - 1).bit_length() - 1, 0)
    folded = terms[..., :half].copy()
    folded[..., : terms.shape[-1] - half] += terms[..., half:]
    return ordered_sum(xp, folded)


class Ranks:
    """The ranks in (n, H, W) images, among the pixels inside the mask. They are counted and looked up in strips."""

    def __init__(self, xp: Module, images: Array, mask: Array | None, strips: list[range]) -> None:
        n = len(images)
        keys = order_keys(xp, images)
        bins = 1 << 8 * keys.dtype.itemsize if images.dtype.itemsize <= 2 else keys[0].size
        if bins > 8 * keys[0].size and keys.dtype == np.uint16:  # cheaper than counting 65,536 values
            keys = dense_ranks(xp, keys)
            bins = keys[0].size
        if xp is np:  # on a GPU, the host would have to wait for this
            bins = int(keys.max()) + 1
        self._xp = xp
        self._keys = keys
        self._starts = xp.arange(n)[:, None, None] * bins
        self._strips = [slice(strip.start, strip.stop) for strip in strips]
        counts = xp.zeros(n * bins + 1, np.int64)
        for strip in self._strips if bins <= 1 << 16 else [slice(None)]:
            cells = keys[:, strip] + self._starts
            if mask is not None:  # the pixels outside go to one last cell
                cells = xp.where(mask[:, strip], cells, n * bins)
            counts += tally(xp, cells, len(counts))
        counts = counts[:-1].reshape(n, bins)
        up_to = xp.cumsum(counts, axis=1)
        self.pixels = up_to[:, -1:]
        self.balances = 2 * up_to - counts - self.pixels
        """For each image and each value, the number of pixels below that value less the number above it."""

    def per_pixel(self, table: Array) -> Array:
        """Return (n, H, W): each pixel's entry in a table of the shape of `balances`."""
        parts = [self._xp.take(table.ravel(), self._keys[:, strip] + self._starts) for strip in self._strips]
        return self._xp.concatenate(parts, axis=1)


class SortedValues:
    """Each image's values inside its mask, sorted. Every result has a row for each image, and is float64."""

    def __init__(self, xp: Module, images: Array, mask: Array | None) -> None:
        values = (images.view(np.uint8) if images.dtype == bool else images).reshape(len(images), -1)
        self.counts = xp.full((len(values), 1), values.shape[1])
        if mask is not None:  # the pixels outside come last
            limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)
            values = xp.where(mask.reshape(values.shape), values, values.dtype.type(limits.max))
            self.counts = count_in_rows(mask)[:, None]
        # NumPy's stable sort of narrow integers is a radix sort.
        is_narrow = values.dtype.itemsize <= 2 and values.dtype.kind != "f"
        self.ordered = xp.sort(values, axis=1, kind="stable" if is_narrow else None)
        self._xp = xp
        self._is_masked = mask is not None
        self.last = xp.maximum(self.counts - 1, 0)

    def at(self, ranks: Array) -> Array:
        """Return the values with these ranks, which count from 0. An empty mask gives zeros."""
        values = self.ordered[self._xp.arange(len(ranks))[:, None], ranks].astype(np.float64)
        return self._xp.where(self.counts > 0, values, 0.0)

    def around(self, percentiles: Sequence[int]) -> tuple[Array, Array, Array]:
        """Return the values below and above each percentile, and how far it lies from the one to the other."""
        hundredths = self.last * self._xp.asarray(percentiles)
        ranks = hundredths // 100
        return self.at(ranks), self.at(self._xp.minimum(ranks + 1, self.last)), hundredths % 100 / 100

    def pieces(self, filling: Array) -> Iterator[Array]:
        """Yield all values in new arrays of a bounded size, with ``filling`` in place of those outside the mask."""
        for start in range(0, self.ordered.shape[1], _PIECE):
            piece = self.ordered[:, start : start + _PIECE].astype(np.float64)
            if self._is_masked:
                inside = self._xp.arange(start, start + piece.shape[1]) < self.counts
                piece = self._xp.where(inside, piece, filling)
            yield piece


def whole_crops(mask: Array, window: int) -> Array:
    """Return booleans that say which crops of an (n, *space) mask, by their first pixel, lie wholly inside it."""
    covered = 1
    while covered < window:
        step = min(covered, window - covered)
        for axis in range(1, mask.ndim):
            before = (slice(None),) * axis
            mask = mask[(*before, slice(-step))] & mask[(*before, slice(step, None))]
        covered += step
    return mask
