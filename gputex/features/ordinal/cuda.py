"""The launchers for the ordinal kernels."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gputex.backends.launch import C_TYPES, WARP, Kernel
from gputex.core.arrays import Array, Module, count_in_rows
from gputex.core.blocks import ceil_div
from gputex.core.keys import LUMA_KEY_BITS, LUMA_KEYS, ordered_integers
from gputex.features.common.cuda import square_sides

from .array import BINS, FILTERS, RADII, SCALES, WEIGHTS, strips_of

_SLAB = 1 << 13
"""One block ranks or counts this many pixels."""


def _listed(name: str, values: Iterable[Any]) -> str:
    return f"{name}={','.join(map(str, values))}"


def _ranking(name: str, *defines: str) -> Kernel:
    return Kernel(Path(__file__).with_name("ranks.cu"), name, (f"SLAB={_SLAB}", *defines))


_TAPS = [_listed(f"TAPS_{k}", taps[:, taps.shape[1] // 2 :].ravel()) for k, taps in enumerate(FILTERS)]
_JETS, _COUNTS, _SHARES = (
    Kernel(Path(__file__).with_name("jets.cu"), name, (f"SLAB={_SLAB}", _listed("WEIGHTS", WEIGHTS), *_TAPS))
    for name in ("ordinal_jets", "ordinal_counts", "ordinal_shares")
)
_COUNT_BYTES, _RANK_BYTES = (_ranking(name, "BYTES=1") for name in ("count_bytes", "rank_bytes"))
_RANK_SORTED = {
    name: _ranking("rank_sorted", "BYTES=0", f"KEY={C_TYPES[name]}") for name in ("int32", "int64", "uint64")
}
_KEY_BITS = {"uint16": 16, np.dtype(LUMA_KEYS).name: LUMA_KEY_BITS}
_DENSE = {
    dtype: [
        Kernel(Path(__file__).with_name("dense_ranks.cu"), name, (f"SLAB={_SLAB}", f"KEY={C_TYPES[dtype]}"))
        for name in ("mark_keys", "number_keys", "count_keys", "rank_keys", "look_up_ranks")
    ]
    for dtype in _KEY_BITS
}
KERNELS = [_JETS, _COUNTS, _SHARES, _COUNT_BYTES, _RANK_BYTES]
KERNELS += [*_RANK_SORTED.values(), *chain(*_DENSE.values())]


def key_type(dtype: np.dtype[Any]) -> str:
    return str(ordered_integers(np, np.empty(0, dtype)).dtype.name)


def _rank_short_keys(cupy: Module, keys: Array, masking: tuple[int, Array], ranks: Array) -> None:
    n = len(keys)
    pixels = keys[0].size
    values = 1 << _KEY_BITS[keys.dtype.name]
    mark, number, count, rank, look_up = _DENSE[keys.dtype.name]
    by_slab = (n * ceil_div(pixels, _SLAB), (256,))
    by_image = (n, (256,))
    words = values // 32
    room = min(pixels, values)
    bits = cupy.zeros((n, words), np.int32)
    counts = cupy.zeros((n, room), np.int32)
    before = cupy.empty((n, words), np.int32)
    distinct = cupy.empty(n, np.int32)
    mark(cupy, *by_slab, keys, pixels, words, bits)
    number(cupy, *by_image, bits, words, before, distinct)
    count(cupy, *by_slab, keys, pixels, words, bits, before, room, *masking, counts)
    rank(cupy, *by_image, distinct, room, counts)
    look_up(cupy, *by_slab, keys, pixels, words, bits, before, room, counts, ranks)


def _ranks(cupy: Module, images: Array, mask: Array | None) -> Array:
    keys = ordered_integers(cupy, images)
    ranks = cupy.empty(images.shape, np.int16)
    n, pixels = len(images), images[0].size
    grid = (n * ceil_div(pixels, _SLAB), (256,))
    masking = (0, cupy.empty(1, bool)) if mask is None else (1, mask)
    if keys.dtype.name in _KEY_BITS:
        _rank_short_keys(cupy, keys, masking, ranks)
        return ranks
    if keys.dtype == np.uint8:
        counts = cupy.zeros((n, 256), np.int32)
        _COUNT_BYTES(cupy, *grid, keys, *masking, pixels, counts)
        _RANK_BYTES(cupy, *grid, keys, pixels, counts, ranks)
        return ranks
    last = keys.dtype.type(np.iinfo(keys.dtype).max)
    ordered = cupy.sort((keys if mask is None else cupy.where(mask, keys, last)).reshape(n, pixels), axis=1)
    inside = cupy.full(n, pixels, np.int64) if mask is None else count_in_rows(mask)
    _RANK_SORTED[keys.dtype.name](cupy, *grid, keys, pixels, ordered, inside, ranks)
    return ranks


def features(cupy: Module, images: Array, mask: Array | None, at_once: int, threads: int) -> Array:
    n, height, width = images.shape
    ranks = _ranks(cupy, images, mask)
    sides = square_sides(cupy, mask, 2 * RADII[-1] + 1)
    totals = cupy.zeros((n, len(SCALES), 4), np.uint64)
    counts = cupy.zeros((n, len(WEIGHTS), BINS), np.uint64)

    def jets_of(strip: range, sums: Array) -> Array:
        jets = cupy.empty((n, len(SCALES), len(strip), width), np.int64)
        blocks = n * len(SCALES) * ceil_div(len(strip), 8) * ceil_div(width, WARP)
        place = (height, width, strip.start, len(strip))
        _JETS(cupy, blocks, (WARP, 8), ranks, int(mask is not None), sides, *place, jets, sums)
        return jets

    def count(jets: Array) -> None:
        pixels = jets[0, 0].size
        _COUNTS(cupy, n * len(WEIGHTS) * ceil_div(pixels, _SLAB), (256,), jets, pixels, totals, counts)

    # The codes need the means over the whole image, so all strips but the last are filtered twice rather than kept.
    *strips, last = strips_of(height, width, at_once)
    for strip in strips:
        jets_of(strip, totals)
    count(jets_of(last, totals))
    for strip in strips:
        count(jets_of(strip, cupy.zeros(totals.shape, np.uint64)))
    out = cupy.empty(counts.shape, np.float64)
    _SHARES(cupy, n * len(WEIGHTS), (BINS,), counts, totals, out)
    return out
