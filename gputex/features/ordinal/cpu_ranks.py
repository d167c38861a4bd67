"""The centred ranks of array.py, without sorting any pixel together with its place."""

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.threads import run_tasks
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.core.keys import lie_close, ordered_integers

_EDGES = 4096
"""Room for the 2,049 ranks' lowest keys, as a power of two."""

_EVERYWHERE = np.empty((0, 0), bool)


@helper
def _centred(below: int, count: int, inside: int) -> Array:
    # The quotient is 2⁻³⁰ or more from the next whole number, far beyond float64's error.
    return np.int16(1024 * (2 * below + count - inside) / max(inside, 1))


@kernel
def _count(keys: Array, mask: Array, lowest: Array, counts: Array) -> None:
    for image in range(len(keys)):
        own, table, low = keys[image], counts[image], lowest[0]
        if mask.size:
            inside = mask[image]
            for i in range(len(own)):
                table[np.uint32(own[i] - low)] += inside[i]
        else:
            for i in range(len(own)):
                table[np.uint32(own[i] - low)] += 1


@kernel
def _rank_counts(counts: Array, ranks: Array) -> None:
    for image in range(len(counts)):
        own, below, inside = counts[image], 0, counts[image].sum()
        for key in range(len(own)):
            ranks[image, key] = _centred(below, own[key], inside)
            below += own[key]


@kernel
def _look_up(keys: Array, lowest: Array, ranks: Array, out: Array) -> None:
    for image in range(len(keys)):
        own, table, low, row = keys[image], ranks[image], lowest[0], out[image]
        for i in range(len(own)):
            row[i] = table[np.uint32(own[i] - low)]


@kernel
def _find_edges(ordered: Array, edges: Array, ranks: Array) -> None:
    """Each rank that occurs among sorted keys, and its lowest key. The last pair fills the rest."""
    found = start = 0
    for stop in range(1, len(ordered) + 1):
        if stop == len(ordered) or ordered[stop] != ordered[start]:
            rank = _centred(start, stop - start, len(ordered))
            if found == 0 or rank != ranks[found - 1]:
                edges[found], ranks[found] = ordered[start], rank
                found += 1
            start = stop
    edges[found:], ranks[found:] = edges[max(found - 1, 0)], ranks[max(found - 1, 0)]


@kernel
def _search(keys: Array, edges: Array, ranks: Array, places: Array, out: Array) -> None:
    """A binary search for many keys in step, so that none waits for its own last load."""
    for start in range(0, len(keys), len(places)):
        some, step = keys[start : start + len(places)], np.uint32(_EDGES // 2)
        places[:] = 0
        while step:
            for i in range(len(some)):
                places[i] += step * (edges[np.uint32(places[i] + step)] <= some[i])
            step = np.uint32(step // 2)
        for i in range(len(some)):
            out[start + i] = ranks[places[i]]


def _pieces(pixels: int, threads: int) -> list[slice]:
    step = max(ceil_div(pixels, threads), 1 << 18)
    return [slice(start, start + step) for start in range(0, pixels, step)]


def _by_counting(keys: Array, mask: Array | None, threads: int, out: Array) -> None:
    lowest, pieces = np.array([keys.min()]), _pieces(keys.shape[1], threads if len(keys) == 1 else 1)
    shape = (len(keys), int(keys.max() - lowest[0]) + 1)

    def count(piece: slice) -> Array:
        counts = np.zeros(shape, np.int32)
        _count(keys[:, piece], _EVERYWHERE if mask is None else mask[:, piece], lowest, counts)
        return counts

    ranks = np.empty(shape, np.int16)
    _rank_counts(sum(run_tasks(count, pieces, threads)), ranks)
    run_tasks(lambda piece: _look_up(keys[:, piece], lowest, ranks, out[:, piece]), pieces, threads)


def _by_sorting(keys: Array, mask: Array | None, threads: int, out: Array) -> None:
    edges, ranks = np.zeros(_EDGES, keys.dtype), np.zeros(_EDGES, np.int16)
    _find_edges(np.sort(keys if mask is None else keys[mask]), edges, ranks)
    run_tasks(
        lambda piece: _search(keys[piece], edges, ranks, np.empty(256, np.uint32), out[piece]),
        _pieces(len(keys), threads),
        threads,
    )


def centred_ranks(images: Array, mask: Array | None, threads: int, out: Array) -> None:
    """Fill ``out``, which is contiguous int16."""
    n = len(images)
    keys, out = ordered_integers(np, images).reshape(n, -1), out.reshape(n, -1)
    mask = None if mask is None else mask.reshape(n, -1)
    if lie_close(keys, min(keys.shape[1], 1 << 20)):
        _by_counting(keys, mask, threads, out)
        return
    keys = (
        keys.astype(np.int32) if keys.dtype.itemsize <= 2 else keys
    )  # NumPy sorts these with vector instructions
    for k in range(n):
        _by_sorting(keys[k], None if mask is None else mask[k], threads, out[k])
