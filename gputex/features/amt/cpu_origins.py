"""Drawing the origins of AMT triples, as array.py defines it."""

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.backends.cpu.simd import count_bits, load_alone
from gputex.core.arrays import Array

from .array import GOLDEN, MIX_1, MIX_2

_ALL = np.uint64(2**64 - 1)


@helper
def _draw(key: int, number: int, count: int) -> int:
    z = np.uint64(key) + np.uint64(number + 1) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * MIX_1
    z = (z ^ (z >> np.uint64(27))) * MIX_2
    return int(np.int64((((z ^ (z >> np.uint64(31))) >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)))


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
    """A flat mask as 64-bit words, with a spare one at the end unless it is empty."""
    bits = np.packbits(mask, bitorder="little")
    return np.pad(bits, (0, 8 + -len(bits) % 8 if len(bits) else 0)).view("<u8")


@helper
def _word_at(mask: Array, at: int) -> Array:
    """The 64 pixels from ``at`` on."""
    index, shift, one = np.uint64(at >> 6), np.uint64(at & 63), np.uint64(1)
    return (mask[index] >> shift) | (mask[index + one] << one << (np.uint64(63) - shift))


@helper
def _nth_bit(word: Array, nth: int) -> int:
    place = 0
    for half in (32, 16, 8, 4, 2, 1):
        below = count_bits((word >> np.uint64(place)) & (_ALL >> np.uint64(64 - half)))
        beyond = -int(below <= nth)  # all ones or none: a branch here would be mispredicted half the time
        place, nth = place + (half & beyond), nth - (below & beyond)
    return place


@kernel
def draw_valid(mask: Array, width: int, triple: Array, start: int, words: Array, origins: Array) -> bool:
    """The same among the origins whose triple lies in a `packed` mask, if there are any."""
    to_a, to_b, first, rows, columns, _, key, period, gap = triple
    valid, places, before, nths, found = words[0], words[1], words[2], words[3], words[4]
    count = used = 0
    for row in range(rows):
        y = row + row // period * gap if gap else row
        for x in range(0, columns, 64):
            at = first + y * width + x
            word = _word_at(mask, at) & _word_at(mask, at + to_a) & _word_at(mask, at + to_b)
            word &= _ALL >> np.uint64(max(x + 64 - columns, 0))
            valid[used], places[used], before[used] = word, at, count
            count += count_bits(word)
            used += int(word != 0)
    if count == 0:
        return False
    for i in range(len(origins)):
        nths[i], found[i] = _draw(key, start + i, count), 0
    while used > 1:  # all the binary searches take each step together, so that none waits for its own loads
        half = used >> 1
        for i in range(len(origins)):
            k = load_alone(found, i)
            found[i] = k + (half & ((before[np.uint64(k + half)] - nths[i] - 1) >> 63))
        used -= half
    for i in range(len(origins)):
        k = np.uint64(load_alone(found, i))
        origins[i], nths[i], found[i] = places[k], nths[i] - before[k], valid[k]
    for i in range(len(origins)):
        origins[i] += _nth_bit(np.uint64(found[i]), nths[i])
    return True
