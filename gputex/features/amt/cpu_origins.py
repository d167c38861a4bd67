"""Drawing the origins of AMT triples, as array.py defines it."""

from typing import Any

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import count_bits, load_alone, opaque
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div

from .array import GOLDEN, MIX_1, MIX_2

_ALL = np.uint64(2**64 - 1)
NONE = 2**32 - 1


@helper
def _fraction(key: int, number: int) -> Array:
    z = np.uint64(key) + np.uint64(number + 1) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * MIX_1
    z = (z ^ (z >> np.uint64(27))) * MIX_2
    return (z ^ (z >> np.uint64(31))) >> np.uint64(32)


@helper
def _share(fraction: Array, count: int) -> int:
    return int(np.int64((np.uint64(fraction) * np.uint64(count)) >> np.uint64(32)))


@helper
def _draw(key: int, number: int, count: int) -> int:
    return _share(_fraction(key, number), count)


@kernel
def draw_any(width: int, triple: Array, start: int, origins: Array) -> None:
    """Fill ``origins`` with the draws from number ``start`` on."""
    _, _, first, rows, columns, _, key, period, gap = triple
    per_column, per_slice = 1 / columns, 1 / (period * columns)
    if gap:
        for i in range(len(origins)):
            nth = _draw(key, start + i, rows * columns)
            skipped = (
                int((nth + 0.5) * per_column) * (width - columns) + int((nth + 0.5) * per_slice) * gap * width
            )
            origins[i] = first + nth + skipped
        return
    for i in range(len(origins)):
        nth = _draw(key, start + i, rows * columns)
        origins[i] = first + nth + int((nth + 0.5) * per_column) * (width - columns)


def packed(mask: Array) -> Array:
    """(words, H): each row of an (H, W) mask as 64-bit words and a spare one, with the rows side by side."""
    words = np.zeros((len(mask), mask.shape[1] // 64 + 2), "<u8")
    words.view(np.uint8)[:, : ceil_div(mask.shape[1], 8)] = np.packbits(mask, axis=1, bitorder="little")
    return np.ascontiguousarray(words.T)


@helper
def _words_from(mask: Array, width: int, at: int) -> Any:
    """What `_word` needs to give the 64 pixels from ``at`` on, in that row and in those below it."""
    y, x = at // width, at % width
    return mask[x >> 6, y:], mask[(x >> 6) + 1, y:], np.uint64(x & 63)


@helper
def _word(words: Any, row: int) -> Array:
    low, high, shift = words
    return (low[row] >> shift) | (high[row] << np.uint64(1) << (np.uint64(63) - shift))


@helper
def _nth_bit(word: Array, nth: int) -> int:
    place = 0
    for half in (32, 16, 8, 4, 2, 1):
        below = count_bits((word >> np.uint64(place)) & (_ALL >> np.uint64(64 - half)))
        beyond = -int(below <= nth)  # all ones or none: a branch here would be mispredicted half the time
        place, nth = place + (half & beyond), nth - (below & beyond)
    return place


@helper
def _find_valid(mask: Array, width: int, triple: Array, valid: Array) -> None:
    """For each word of columns in turn, and each row of the box, the origins whose triple lies in the mask."""
    to_a, to_b, first, rows, columns, _, _, period, gap = triple
    for x in range(0, columns, 64):
        kept = _ALL >> np.uint64(max(x + 64 - columns, 0))
        for top in range(0, rows, period):
            at, found = first + top // period * (period + gap) * width + x, valid[(x >> 6) * rows + top :]
            o = _words_from(mask, width, at)
            a = _words_from(mask, width, at + to_a)
            b = _words_from(mask, width, at + to_b)
            for row in range(period):
                found[row] = _word(o, row) & _word(a, row) & _word(b, row) & kept


@helper
def _list_words(width: int, triple: Array, words: Array) -> tuple[int, int]:
    """The words that are not 0 in the order of their pixels, each with its place and the origins before it; and for
    every 64th origin its word. Gives the number of origins, and the most words that 64 of them span.
    """
    _, _, first, rows, columns, _, _, period, gap = triple
    valid, listed, places, before, index = words[0], words[1], words[2], words[3], words[4]
    count = used = 0
    for top in range(0, rows, period):
        start = first + top // period * (period + gap) * width
        for row in range(top, top + period):
            at, source = start, row
            while opaque(at) < start + columns:
                word, slot = valid[np.uint64(source)], np.uint64(used)
                listed[slot], places[slot], before[slot] = word, at, count
                index[np.uint64(count + 63 >> 6)] = used
                count, used = count + count_bits(np.uint64(word)), used + (word != 0)
                at, source = at + 64, source + rows
            start += width
    index[count + 63 >> 6], span = used - 1, 0
    for k in range(count + 63 >> 6):
        span = max(span, index[k + 1] - index[k] + 1)
    before[used : used + span] = count
    return count, span


@kernel
def hash_draws(table: Array, start: int, fractions: Array) -> None:
    """Fill (triples, draws) with the hashes from number ``start`` on, which are the same for every mask."""
    for k in range(len(table)):
        key, row = table[k, 6], fractions[k]
        for i in range(len(row)):
            row[i] = _fraction(key, start + i)


@kernel
def draw_valid(mask: Array, width: int, table: Array, fractions: Array, words: Array, origins: Array) -> None:
    """Fill (triples, draws) with origins whose triple lies in a `packed` mask. A row starts with NONE if none does."""
    listed, places, before, index, nths, found = words[1], words[2], words[3], words[4], words[5], words[6]
    for t in range(len(table)):
        _find_valid(mask, width, table[t], words[0])
        (count, span), drawn, hashes = _list_words(width, table[t], words), origins[t], fractions[t]
        if count == 0:
            drawn[0] = NONE
            continue
        for i in range(len(drawn)):
            nths[i] = _share(hashes[i], count)
            found[i] = index[np.uint64(nths[i] >> 6)]
        while (
            span > 1
        ):  # all the binary searches take each step together, so that none waits for its own loads
            half = span >> 1
            for i in range(len(drawn)):
                k = load_alone(found, i)
                found[i] = k + (half & ((before[np.uint64(k + half)] - nths[i] - 1) >> 63))
            span -= half
        for i in range(len(drawn)):
            k = np.uint64(load_alone(found, i))
            drawn[i], nths[i], found[i] = places[k], nths[i] - before[k], listed[k]
        for i in range(len(drawn)):
            drawn[i] += _nth_bit(np.uint64(found[i]), nths[i])
