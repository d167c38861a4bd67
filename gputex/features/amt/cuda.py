"""The launcher for the AMT kernel."""

from itertools import product
from pathlib import Path

import numpy as np

from gputex.backends.backend import resident
from gputex.backends.launch import C_TYPES, WARP, Kernel
from gputex.core.arrays import Array, Module, count_in_rows
from gputex.core.blocks import ceil_div
from gputex.features.common.array import ordered_sum

from .array import Triple

SLAB = 1 << 16
"""One warp takes at most this many origins, or samples."""

_MOST_TASKS = 1 << 22
_WARPS = 4


def _kernel(name: str, pixel: str, masked: bool, stacked: bool) -> Kernel:
    defines = (
        f"PIXEL={pixel}",
        f"REAL={'double' if pixel == 'double' else 'float'}",
        f"MASKED={int(masked)}",
        f"STACKED={int(stacked)}",
        f"SLAB={SLAB}",
    )
    return Kernel(Path(__file__).with_name("angles.cu"), name, defines)


_KINDS = list(product(("u8", "u16", "double"), (False, True), (False, True)))
_SUMS = {kind: _kernel("angle_sums", *kind) for kind in _KINDS}
_VALID = {(pixel, stacked): _kernel("valid_origins", pixel, True, stacked) for pixel, _, stacked in _KINDS}
KERNELS = [*_SUMS.values(), *_VALID.values()]


def has_gaps(table: np.ndarray) -> bool:
    return bool(table[:, Triple._fields.index("gap")].any())


def angle_sums(
    cupy: Module, images: Array, mask: Array | None, gains: Array, table: np.ndarray, samples: int
) -> Array:
    n, height, width = images.shape
    pixel = C_TYPES[images.dtype.name]
    stacked = has_gaps(table)
    origins = int((table[:, 3] * table[:, 4]).max()) if mask is not None or not samples else 0
    # Their number is a power of two, so that a further mask in the batch, which adds empty slabs, changes no sum.
    slabs = 1 << ((max(origins, samples, 1) - 1) // SLAB).bit_length()
    cost = 100 * _WARPS * (min(origins, SLAB) + (min(samples, SLAB) if mask is None else samples) + WARP)
    masks = cupy.empty(1, bool) if mask is None else mask
    whole = masks if mask is None else count_in_rows(mask) == height * width

    def sums_of(triples: np.ndarray) -> Array:
        blocks = ceil_div(n * len(triples) * slabs, _WARPS)
        on_card = resident(cupy, table) if triples is table else cupy.asarray(triples)
        of_triples = (on_card, len(triples), slabs)
        size = (n, height * width, width)
        valid = cupy.empty((n, len(triples), slabs), np.int64)
        if mask is not None and samples and slabs > 1:
            count_valid = _VALID[pixel, stacked]
            count_valid.in_pieces(cupy, blocks, cost, (WARP, _WARPS), masks, *size, *of_triples, valid)
            valid = cupy.cumsum(valid, axis=2)
        out = cupy.empty((n, len(triples), slabs, 3), np.float64)
        arguments = (images, masks, whole, *size, gains, *of_triples, samples, valid, out)
        _SUMS[pixel, mask is not None, stacked].in_pieces(cupy, blocks, cost, (WARP, _WARPS), *arguments)
        return ordered_sum(cupy, out.swapaxes(2, 3))

    step = max(1, _MOST_TASKS // (n * slabs))
    if step >= len(table):
        return sums_of(table)
    parts = [sums_of(table[start : start + step]) for start in range(0, len(table), step)]
    return cupy.concatenate(parts, axis=1)
