"""The launcher for counting pairs of levels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gputex.backends.launch import C_TYPES, SHARED_BYTES, WARP, Kernel
from gputex.core.arrays import Array, Module
from gputex.core.blocks import ceil_div

from .array import Pairing, as_table

_PAIRS_PER_BLOCK = 1 << 15
_HERE = Path(__file__).parent
_COUNT = {
    (level, shared): Kernel(_HERE / "pairs.cu", "count_pairs", (f"LEVEL={level}", f"IN_SHARED={int(shared)}"))
    for level in ("u8", "u16")
    for shared in (False, True)
}
KERNELS = list(_COUNT.values())


def fits_shared(bins: int) -> bool:
    return 4 * bins * bins <= SHARED_BYTES


def pair_counts(
    cupy: Module, planes: Array, pairings: Sequence[Pairing], bins: int, merged: bool = False
) -> Array:
    n, height, width = planes.shape
    out = cupy.zeros((n, 1 if merged else len(pairings), bins, bins), np.int64)
    slab_rows = max(8, _PAIRS_PER_BLOCK // width)
    slabs = max(1, ceil_div(max(pairing.rows for pairing in pairings), slab_rows))
    shared = fits_shared(bins)
    table = cupy.asarray(as_table(tuple(pairings)))
    kernel = _COUNT[C_TYPES[planes.dtype.name], shared]
    blocks = n * len(pairings) * slabs
    arguments = (planes, height, width, table, len(pairings), slabs, slab_rows, bins, int(merged))
    kernel(cupy, blocks, (WARP, 8), *arguments, out.view(np.uint64), shared=4 * bins * bins * shared)
    return out
