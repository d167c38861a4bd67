"""The centred ranks of array.py, without sorting any pixel together with its place."""

from functools import reduce

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import count_bits
from gputex.backends.threads import run_tasks
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div
from gputex.core.keys import ordered_integers

_EDGES = 4096
"""This power of two has room for the lowest key of each of the 2,049 ranks."""

_EVERYWHERE = np.empty((0, 0), bool)


@helper
def _centred(below: int, count: int, inside: int) -> Array:
    # The quotient is 2⁻³⁰ or more from the next whole number, far beyond float64's error.
    return np.int16(1024 * (2 * below + count - inside) / max(inside, 1))


@kernel
def _count(keys: Array, mask: Array, lowest: Array, counts: Array) -> None:
    for image in range(len(keys)):
        image_keys, table, low = keys[image], counts[image], lowest[0]
        if mask.size:
            inside = mask[image]
            for i in range(len(image_keys)):
                table[np.uint32(image_keys[i] - low)] += inside[i]
        else:
            for i in range(len(image_keys)):
                table[np.uint32(image_keys[i] - low)] += 1


@kernel
def _rank_counts(counts: Array, ranks: Array) -> None:
    for image in range(len(counts)):
        image_counts, below, inside = counts[image], 0, counts[image].sum()
        for key in range(len(image_counts)):
            ranks[image, key] = _centred(below, image_counts[key], inside)
            below += image_counts[key]


@kernel
def _look_up(keys: Array, top: int, bottom: int, lowest: Array, ranks: Array, out: Array) -> None:
    for image in range(len(keys)):
        for y in range(top, bottom):
            row_keys, table, low, row = keys[image, y], ranks[image], lowest[0], out[image, y]
            for x in range(len(row_keys)):
                row[x] = table[np.uint32(row_keys[x] - low)]


@kernel
def _mark_and_rank(
    keys: Array,
    mask: Array,
    words: Array,
    before: Array,
    places: Array,
    counts: Array,
    ranks: Array,
    out: Array,
) -> None:
    """Rank flat images into ``out``. Each key sets a bit, so the bits below it number it among those that occur.

    That leaves no more numbers to count than there are pixels, however wide the keys' range is.
    """
    one, (height, width) = np.uint64(1), (out.shape[1], keys.shape[1] // out.shape[1])
    for image in range(len(keys)):
        image_keys = keys[image]
        low = high = image_keys[0]
        for i in range(len(image_keys)):
            low, high = min(low, image_keys[i]), max(high, image_keys[i])
        used = np.uint32(high - low) // 64 + 1
        words[:used] = 0
        for i in range(len(image_keys)):
            places[i] = image_keys[i] - low
        for i in range(len(places)):
            words[places[i] >> 6] |= one << np.uint64(places[i] & 63)
        distinct = 0
        for word in range(used):
            before[word] = distinct
            distinct += count_bits(words[word])
        counts[:distinct] = 0
        inside = 0
        for i in range(len(places)):
            lower = words[places[i] >> 6] & ((one << np.uint64(places[i] & 63)) - one)
            places[i] = before[places[i] >> 6] + count_bits(lower)
            counted = mask[image, i] if mask.size else True
            counts[places[i]] += counted
            inside += counted
        below = 0
        for place in range(distinct):  # twice the pixels below it, and those at it
            below, counts[place] = below + counts[place], 2 * below + counts[place]
        for place in range(distinct):
            ranks[place] = _centred(0, counts[place], inside)
        for y in range(height):
            row, row_places = out[image, y], places[y * width :]
            for x in range(width):
                row[x] = ranks[row_places[x]]


@kernel
def _find_edges(ordered: Array, edges: Array, ranks: Array) -> None:
    """List each rank that occurs among sorted keys, and its lowest key. The last pair fills the rest."""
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
    """Look up each key's rank, by binary searches that go in step so that none waits for its own last load."""
    for y in range(len(keys)):
        for start in range(0, keys.shape[1], len(places)):
            some, row, step = keys[y, start : start + len(places)], out[y, start:], np.uint32(_EDGES // 2)
            places[:] = 0
            while step:
                for i in range(len(some)):
                    places[i] += step * (edges[np.uint32(places[i] + step)] <= some[i])
                step = np.uint32(step // 2)
            for i in range(len(some)):
                row[i] = ranks[places[i]]


def _strips(height: int, threads: int) -> list[slice]:
    step = ceil_div(height, threads)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def _by_counting(
    keys: np.ndarray, mask: np.ndarray | None, low: int, high: int, threads: int, out: np.ndarray
) -> None:
    lowest = np.array([low], keys.dtype)
    strips = _strips(keys.shape[1], threads)
    shape = (len(keys), high - low + 1)

    def count(rows: slice) -> np.ndarray:
        counts = np.zeros(shape, np.int32)
        inside = _EVERYWHERE if mask is None else mask[:, rows].reshape(len(keys), -1)
        _count(keys[:, rows].reshape(len(keys), -1), inside, lowest, counts)
        return counts

    ranks = np.empty(shape, np.int16)
    _rank_counts(reduce(np.add, run_tasks(count, strips, threads)), ranks)
    run_tasks(lambda rows: _look_up(keys, rows.start, rows.stop, lowest, ranks, out), strips, threads)


def _by_marking(keys: np.ndarray, mask: np.ndarray | None, span: int, out: np.ndarray) -> None:
    n, pixels = len(keys), keys[0].size
    inside = _EVERYWHERE if mask is None else mask.reshape(n, -1)
    words, before = (np.empty(span // 64 + 1, dtype) for dtype in (np.uint64, np.uint32))
    places, counts, ranks = (np.empty(pixels, dtype) for dtype in (np.uint32, np.int32, np.int16))
    _mark_and_rank(keys.reshape(n, -1), inside, words, before, places, counts, ranks, out)


def _by_sorting(keys: np.ndarray, mask: np.ndarray | None, threads: int, out: np.ndarray) -> None:
    edges = np.zeros(_EDGES, keys.dtype)
    ranks = np.zeros(_EDGES, np.int16)
    _find_edges(np.sort(keys.ravel() if mask is None else keys[mask]), edges, ranks)
    strips = _strips(len(keys), threads)
    run_tasks(lambda y: _search(keys[y], edges, ranks, np.empty(256, np.uint32), out[y]), strips, threads)


def centred_ranks(images: np.ndarray, mask: np.ndarray | None, threads: int, out: np.ndarray) -> None:
    """Write the ranks to the start of each row of the contiguous int16 ``out``. Several threads take only one image."""
    keys = ordered_integers(np, images)
    low, high = (0, 255) if keys.dtype == np.uint8 else (int(keys.min()), int(keys.max()))
    if high - low < 4 * min(keys[0].size, 1 << 20):
        _by_counting(keys, mask, low, high, threads, out)
        return
    if high - low < 256 * keys[0].size and keys[0].size <= 1 << 20:
        _by_marking(keys, mask, high - low, out)
        return
    if keys.dtype.itemsize <= 2:
        keys = keys.astype(np.int32)  # NumPy sorts these with vector instructions
    for k in range(len(keys)):
        _by_sorting(keys[k], None if mask is None else mask[k], threads, out[k])
