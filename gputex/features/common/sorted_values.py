"""The values inside each image's mask, in order. What is taken from them does not depend on their arrangement."""

from collections.abc import Iterator, Sequence

import numpy as np

from gputex.core.arrays import Array, Module, count_in_rows

_PIECE = 1 << 16
"""Pixels of an image that are turned into float64 at once."""


class SortedValues:
    """Every result has a row for each image, and is float64."""

    def __init__(self, xp: Module, images: Array, mask: Array | None) -> None:
        values = (images.view(np.uint8) if images.dtype == bool else images).reshape(len(images), -1)
        self.counts = xp.full((len(values), 1), values.shape[1])
        if mask is not None:  # the pixels outside come last
            limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)
            values = xp.where(mask.reshape(values.shape), values, values.dtype.type(limits.max))
            self.counts = count_in_rows(mask)[:, None]
        # NumPy's stable sort of narrow integers is a radix sort.
        self.ordered = xp.sort(
            values, axis=1, kind="stable" if values.dtype.itemsize <= 2 and values.dtype.kind != "f" else None
        )
        self._xp, self._is_masked = xp, mask is not None
        self.last = xp.maximum(self.counts - 1, 0)

    def at(self, ranks: Array) -> Array:
        """The values with these ranks, from 0. An empty mask gives zeros."""
        values = self.ordered[self._xp.arange(len(ranks))[:, None], ranks].astype(np.float64)
        return self._xp.where(self.counts > 0, values, 0.0)

    def around(self, percentiles: Sequence[int]) -> tuple[Array, Array, Array]:
        """The values below and above each percentile, and how far it lies from the one to the other."""
        hundredths = self.last * self._xp.asarray(percentiles)
        ranks = hundredths // 100
        return self.at(ranks), self.at(self._xp.minimum(ranks + 1, self.last)), hundredths % 100 / 100

    def pieces(self, filling: Array) -> Iterator[Array]:
        """All values, in new arrays of a bounded size, with ``filling`` in place of those outside the mask."""
        for start in range(0, self.ordered.shape[1], _PIECE):
            piece = self.ordered[:, start : start + _PIECE].astype(np.float64)
            if self._is_masked:
                piece = self._xp.where(
                    self._xp.arange(start, start + piece.shape[1]) < self.counts, piece, filling
                )
            yield piece
