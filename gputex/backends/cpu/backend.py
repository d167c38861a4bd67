"""The primitives that Numba kernels replace."""

from collections.abc import Sequence

import numpy as np

from gputex.backends.array.pairs import Pairing
from gputex.backends.base import Backend
from gputex.core.arrays import Array

from . import amt, glcm_statistics, ordinal, pairs, ranklet, ranklet_statistics, sliding


class CpuBackend(Backend):
    name = "cpu"

    def ranklet_block(self, dtype: np.dtype[np.generic], window: int) -> tuple[int, int]:
        # The ranks of 256×256 pixels fit 16 bits; otherwise the width keeps the kernel's ring in cache.
        return (256, 256) if dtype.itemsize > 2 and window <= 64 else (1024, 1024)

    def ranklet_counts(self, keys: Array, window: int) -> Array:
        n, height, width = keys.shape
        out = np.empty((n, 3, height - window + 1, width - window + 1), np.int32)
        ranklet.transform(keys, window, out)
        return out

    def ranklet_levels(self, keys: Array, window: int, out: Array) -> None:
        ranklet.transform(keys, window, out)

    def pair_counts(self, planes: Array, pairings: Sequence[Pairing], bins: int) -> Array:
        return pairs.pair_counts(planes, pairings, bins)

    def ranklet_statistics(self, counts: Array) -> Array:
        return ranklet_statistics.statistics(counts)

    def glcm_statistics(self, counts: Array, kind: str) -> Array:
        return glcm_statistics.statistics(counts, kind)

    def angle_sums(
        self, images: Array, mask: Array | None, gains: Array, table: Array, samples: int
    ) -> Array:
        return amt.angle_sums(images, mask, gains, table, samples)

    def ranklet_map(self, planes: Array, side: int, stride: int) -> Array:
        return sliding.ranklet_map(planes, side, stride)

    def glcm_map(
        self, plane: Array, pairings: Sequence[Pairing], levels: int, tile: int, stride: int, kind: str
    ) -> Array:
        return sliding.glcm_map(plane, pairings, levels, tile, stride, kind)

    def ordinal_jets(self, ranks: Array, taps: Array) -> Array:
        return ordinal.jets(ranks, taps)
