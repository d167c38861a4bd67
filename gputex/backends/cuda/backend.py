"""The primitives that CUDA kernels replace, each checked against ``numpy`` before its first use."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from gputex.backends import probes
from gputex.backends.array import glcm_statistics, ranklet_statistics
from gputex.backends.array.pairs import Pairing, within_tile
from gputex.backends.array.ranklet import LEVELS
from gputex.backends.base import Backend
from gputex.backends.gpu import CupyBackend
from gputex.core.arrays import Array
from gputex.core.errors import KernelError

from . import amt, glcm, ordinal, pairs, ranklet, sliding

KERNELS = [*ranklet.KERNELS, *pairs.KERNELS, *glcm.KERNELS, *amt.KERNELS, *sliding.KERNELS, *ordinal.KERNELS]
"""Every specialisation that can be launched."""

_verdicts: dict[tuple[Any, ...], str | None] = {}
_checking = threading.Lock()


class CudaBackend(CupyBackend):
    name = "cuda"
    chunk_pixels = 1 << 22

    def __init__(self, threads: int = 1, *, checked: bool = True) -> None:
        super().__init__(threads)
        self._checked = checked

    def _check(self, probe: Callable[..., list[Array]], *args: Any) -> None:
        """Raise unless the kernels behind ``probe`` are right on this card. The verdict is kept."""
        if not self._checked:
            return
        key = (self.xp.cuda.Device().id, probe, *args)
        with _checking:
            if key not in _verdicts:
                _verdicts[key] = _find_fault(probe, args)
        if fault := _verdicts[key]:
            raise KernelError(f"the CUDA kernel for {probe.__name__.replace('_', ' ')} {fault}")

    def ranklet_counts(self, keys: Array, window: int) -> Array:
        self._check(probes.ranklet, min(window, ranklet.LARGEST_TILED_WINDOW + 2))
        return ranklet.counts(self.xp, keys, window)

    def ranklet_levels(self, keys: Array, window: int, out: Array) -> None:
        self._check(probes.ranklet, min(window, ranklet.LARGEST_TILED_WINDOW + 2))
        ranklet.levels(self.xp, keys, window, out)

    def pair_counts(self, planes: Array, pairings: Sequence[Pairing], bins: int) -> Array:
        self._check(probes.pairs, 22 if pairs.fits_shared(bins) else 256, planes.dtype)
        return pairs.pair_counts(self.xp, planes, pairings, bins)

    def ranklet_statistics(self, counts: Array) -> Array:
        self._check(probes.ranklet_statistics)
        return ranklet.statistics(self.xp, counts)

    def glcm_statistics(self, counts: Array, kind: str) -> Array:
        self._check(probes.glcm_statistics, kind)
        return glcm.statistics(self.xp, counts, kind)

    def angle_sums(
        self, images: Array, mask: Array | None, gains: Array, table: Array, samples: int
    ) -> Array:
        self._check(probes.angles, images.dtype, mask is not None)
        return amt.angle_sums(self.xp, images, mask, gains, table, samples)

    def ranklet_map(self, planes: Array, side: int, stride: int) -> Array:
        self._check(probes.ranklet_map)
        return sliding.slide(
            self.xp, planes, within_tile(side), LEVELS + 1, side, stride, len(ranklet_statistics.NAMES)
        )

    def glcm_map(
        self, plane: Array, pairings: Sequence[Pairing], levels: int, tile: int, stride: int, kind: str
    ) -> Array:
        alike = 8 if sliding.fits_shared((levels + 1) ** 2) else max(levels // 256 * 256, 128)
        self._check(probes.glcm_map, alike, kind)
        return sliding.slide(
            self.xp, plane, pairings, levels + 1, tile, stride, len(glcm_statistics.NAMES[kind])
        )

    def ordinal_jets(self, ranks: Array, taps: Array) -> Array:
        self._check(probes.ordinal_jets)
        return ordinal.jets(self.xp, ranks, taps)


def _find_fault(probe: Callable[..., list[Array]], args: tuple[Any, ...]) -> str | None:
    expected = probe(Backend(), *args)
    try:
        found = probe(CudaBackend(checked=False), *args)
        right = all(probes.agree(a, b, probes.tolerance(probe)) for a, b in zip(found, expected, strict=True))
    except MemoryError:
        raise
    except Exception as error:  # NVRTC, the driver and CuPy each raise their own
        return f"does not compile or run on this card: {error}"
    return None if right else "disagrees with the numpy backend on this card"
