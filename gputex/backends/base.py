"""The seam: every primitive that a backend offers, in plain array code.

``numpy`` is this class and ``cupy`` is the same with another array module. A tuned backend overrides
only what it speeds up. All arrays that pass here are arrays of ``xp``, with one leading batch axis.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gputex.core.arrays import Array, Module

from .array import amt, glcm_statistics, ordinal, pairs, ranklet, ranklet_statistics, windows
from .array.pairs import Pairing
from .threads import Result, Task, run_tasks, usable


class Backend:
    name = "numpy"
    xp: Module = np

    chunk_pixels = 1 << 18
    """Pixels in one task: small images are batched up to this, and large ones cut down to about it."""

    items_at_once = 1 << 17
    """Keys in one segmented sort, and triples of pixels in one gather."""

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads

    def parallelism(self) -> int:
        """How many tasks `spread` would run at once."""
        return usable(self.threads)

    def spread(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run tasks on arrays that are already in place."""
        return run_tasks(work, tasks, self.threads)

    def spread_uploads(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run tasks that each begin and end in host memory."""
        return self.spread(work, tasks)

    def ranklet_block(self, dtype: np.dtype[np.generic], window: int) -> tuple[int, int]:
        """The most rows and columns of pixels to transform at once: well above ``window``."""
        return 512, 512

    def ranklet_counts(self, keys: Array, window: int) -> Array:
        """(n, 3, H-window+1, W-window+1) int32 signed counts of (n, H, W) ``order_keys``."""
        return ranklet.signed_counts(self.xp, keys, window, self.items_at_once)

    def ranklet_levels(self, keys: Array, window: int, out: Array) -> None:
        """Write the quantised counts to the top left of each plane of ``out``, contiguous uint8."""
        levels = ranklet.quantise(self.xp, self.ranklet_counts(keys, window), window)
        out[:, :, : levels.shape[2], : levels.shape[3]] = levels

    def pair_counts(self, planes: Array, pairings: Sequence[Pairing], bins: int) -> Array:
        """(n, pairings, bins, bins) int64 counts in contiguous uint8 or uint16 planes."""
        return pairs.pair_counts(self.xp, planes, pairings, bins)

    def ranklet_statistics(self, counts: Array) -> Array:
        """(n, 11) float64 from the (n, 4, 22, 22) counts of a level plane's ``neighbours``."""
        return ranklet_statistics.statistics(self.xp, counts)

    def glcm_statistics(self, counts: Array, kind: str) -> Array:
        """(m, statistics) float64 from contiguous (m, levels, levels) counts."""
        return glcm_statistics.statistics(self.xp, counts, kind)

    def angle_sums(
        self, images: Array, mask: Array | None, gains: Array, table: Array, samples: int
    ) -> Array:
        """(n, triples, 3) sums for contiguous uint8, uint16 or float64 images and a host table of triples."""
        return amt.angle_sums(self.xp, images, mask, gains, table, samples, self.items_at_once)

    def ranklet_map(self, planes: Array, side: int, stride: int) -> Array:
        """(rows, columns, 3, 11): the statistics of the squares of this side in contiguous (3, H, W) levels."""
        xp, bins = self.xp, ranklet.LEVELS + 1

        def summarise(squares: Array) -> Array:
            framed = xp.full((len(squares), side + 1, side + 1), ranklet.OUTSIDE, np.uint8)
            framed[:, :side, :side] = squares
            return self.ranklet_statistics(self.pair_counts(framed, pairs.neighbours(side, side), bins))

        at_once = self.chunk_pixels // (side * side + bins * bins) + 1
        return xp.stack(
            [windows.each_tile(xp, plane, side, stride, at_once, summarise) for plane in planes], axis=2
        )

    def glcm_map(
        self, plane: Array, pairings: Sequence[Pairing], levels: int, tile: int, stride: int, kind: str
    ) -> Array:
        """(rows, columns, pairings, statistics) for a contiguous plane in which ``levels`` marks a masked pixel."""

        def summarise(squares: Array) -> Array:
            counts = self.xp.ascontiguousarray(
                self.pair_counts(squares, pairings, levels + 1)[..., :levels, :levels]
            )
            return self.glcm_statistics(counts.reshape(-1, levels, levels), kind).reshape(
                len(squares), len(pairings), -1
            )

        at_once = self.chunk_pixels // (tile * tile + len(pairings) * levels * levels) + 1
        return windows.each_tile(self.xp, plane, tile, stride, at_once, summarise)

    def ordinal_jets(self, ranks: Array, taps: Array) -> Array:
        """(n, 7, h, w) int16 sizes and codes of contiguous `centred_ranks`, for one scale's host `filters`."""
        return ordinal.jets(self.xp, ranks, taps)
