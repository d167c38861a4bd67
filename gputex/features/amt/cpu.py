"""Sums of angles over triples of pixels on the CPU, and the draws of their origins.

With u = (a − o)/s and v = (b − o)/s, |atan u − atan v| = atan2(|u − v|, 1 + uv): one arctangent, not two.
Pixels are gathered into short buffers, over which that runs in float32 vectors. Differences are taken before
anything is rounded, and sums are kept in float64.

Small images without a mask share their origins, so they are interleaved, one to a vector lane, and need no
gathering. Which way an image goes depends on that image alone, which keeps its result independent of the batch.
"""

from itertools import product
from typing import Any

import numpy as np

from gputex.backends.cpu.jit import finite, helper, kernel
from gputex.backends.cpu.simd import (
    REGISTER_BYTES,
    add_floats,
    aligned_zeros,
    count_bits,
    load,
    load_alone,
    opaque,
    register_of,
    store,
    sum_floats,
    zeros_of,
)
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div

from .array import GOLDEN, MIX_1, MIX_2

_ALL = np.uint64(2**64 - 1)
_NO_ORIGIN = 2**32 - 1
_BUFFER = 1024
_MOST_ORIGINS = 1 << 18
"""At most this many origins are held at once."""

_LANES = REGISTER_BYTES // 4
_MOST_INTERLEAVED = 1 << 17
"""For images of more pixels, the lanes of a small batch would cost more memory and time than they save."""

_LIMIT = np.float32(1e18)  # slopes beyond it are upright anyway, and its square is finite
_ATAN = (
    *map(np.float32, (57.2957785, -19.0984232, 11.4544989, -8.13473892, 6.08387823)),
    *map(np.float32, (-4.27246309, 2.41430798, -0.901334177, 0.158496369)),
)
"""This polynomial in t² gives atan(t)/t to 10⁻⁶ degrees. It is interpolated at Chebyshev points of 0..1."""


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
def _draw_any(width: int, triple: Array, start: int, origins: Array) -> None:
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


def _packed(mask: np.ndarray) -> np.ndarray:
    """Return an (H, W) mask as (words, H): each row as 64-bit words and a spare one, with the rows side by side."""
    words = np.zeros((len(mask), mask.shape[1] // 64 + 2), "<u8")
    words.view(np.uint8)[:, : ceil_div(mask.shape[1], 8)] = np.packbits(mask, axis=1, bitorder="little")
    return np.ascontiguousarray(words.T)


@helper
def _words_from(mask: Array, width: int, at: int) -> Any:
    """Return what `_word` needs to give the 64 pixels from ``at`` on, in that row and in those below it."""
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
    """Set a bit of ``valid`` for each origin whose triple lies in the mask, by word of columns and then by row."""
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
    """List the words that are not 0 in the order of their pixels, each with its place and the origins before it.

    Index the word of every 64th origin. Return the number of origins, and the most words that 64 of them span.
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
def _hash_draws(table: Array, start: int, fractions: Array) -> None:
    """Fill (triples, draws) with the hashes from number ``start`` on, which are the same for every mask."""
    for k in range(len(table)):
        key, row = table[k, 6], fractions[k]
        for i in range(len(row)):
            row[i] = _fraction(key, start + i)


@kernel
def _draw_valid(
    mask: Array, width: int, table: Array, fractions: Array, words: Array, origins: Array
) -> None:
    """Fill (triples, draws) with origins whose triple lies in a `_packed` mask; or start a row with `_NO_ORIGIN`."""
    listed, places, before, index, nths, found = words[1], words[2], words[3], words[4], words[5], words[6]
    for t in range(len(table)):
        _find_valid(mask, width, table[t], words[0])
        (count, span), drawn, hashes = _list_words(width, table[t], words), origins[t], fractions[t]
        if count == 0:
            drawn[0] = _NO_ORIGIN
            continue
        for i in range(len(drawn)):
            nths[i] = _share(hashes[i], count)
            found[i] = index[np.uint64(nths[i] >> 6)]
        # All the binary searches take each step together, so that none waits for its own loads.
        while span > 1:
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


@finite
def _measure(points: Array, length: int, gain: Array, scale: int, terms: Array) -> None:
    """Fill ``terms`` with each triple's angle and gap. ``gain`` has an entry for each, in the differences' type."""
    real, f32 = gain.dtype.type, np.float32
    per_scale = f32(1 / scale)
    for i in range(length):
        factor = gain[i]
        o, a, b = real(points[0, i]), real(points[1, i]), real(points[2, i])
        u = min(max(f32((a - o) * factor) * per_scale, -_LIMIT), _LIMIT)
        v = min(max(f32((b - o) * factor) * per_scale, -_LIMIT), _LIMIT)
        gap = f32(abs(a - b) * factor)
        y, x = min(gap * per_scale, _LIMIT), f32(1) + u * v
        t = min(y, abs(x)) / max(y, abs(x))
        w = t * t
        square = w * w
        low = _ATAN[0] + w * _ATAN[1] + square * (_ATAN[2] + w * _ATAN[3])
        high = _ATAN[4] + w * _ATAN[5] + square * (_ATAN[6] + w * _ATAN[7] + square * _ATAN[8])
        angle = t * (low + square * square * high)
        angle = f32(90) - angle if y > abs(x) else angle
        terms[0, i], terms[1, i] = f32(180) - angle if x < 0 else angle, gap


@helper
def _add(points: Array, length: int, gain: Array, scale: int, terms: Array, out: Array) -> None:
    """Add the first ``length`` buffered triples to ``out``. Zeros fill the last vector and add nothing."""
    padded = (length + 31) // 32 * 32
    for i in range(length, padded):
        points[0, i] = points[1, i] = points[2, i] = 0
    _measure(points, padded, gain, scale, terms)
    for which in range(2):
        out[which] += sum_floats(terms[which], padded)
    out[2] += length


@kernel
def _interleave(images: Array, members: Array, pixels: Array) -> None:
    for start in range(0, len(pixels), 512):
        block = pixels[start : start + 512]
        for lane in range(len(members)):
            source = images[members[lane], start:]
            for i in range(len(block)):
                block[i, lane] = load_alone(source, i)


@kernel
def _sampled_in_lanes(
    pixels: Array,
    width: int,
    gain: Array,
    table: Array,
    samples: int,
    points: Array,
    scratch: tuple[Array, ...],
    out: Array,
) -> None:
    """Add sampled triples to ``out`` (triples, 2, lanes), copying ``pixels`` (pixels, lanes) as unsigned integers."""
    bits, terms, origins = scratch
    row, pitch = zeros_of(pixels, register_of(origins)), bits.shape[1]
    for k in range(len(table)):
        to_a, to_b, sums = table[k, 0] * _LANES, table[k, 1] * _LANES, out[k]
        for start in range(0, samples, _BUFFER // _LANES):
            length = min(_BUFFER // _LANES, samples - start)
            _draw_any(width, table[k], start, origins[:length])
            for i in range(length):
                at = np.int64(origins[i]) * _LANES
                store(bits, i * _LANES, load(row, pixels, at))
                store(bits, pitch + i * _LANES, load(row, pixels, at + to_a))
                store(bits, 2 * pitch + i * _LANES, load(row, pixels, at + to_b))
            _measure(points, length * _LANES, gain, table[k, 5], terms)
            for i in range(length):
                add_floats(terms[0], i * _LANES, sums[0])
                add_floats(terms[1], i * _LANES, sums[1])


@helper
def _add_drawn(
    image: Array, triple: Array, drawn: Array, gain: Array, points: Array, terms: Array, out: Array
) -> None:
    # As unsigned numbers the offsets wrap, and need no test for a negative index.
    to_a, to_b = np.uint64(triple[0]), np.uint64(triple[1])
    for i in range(len(drawn)):
        at = np.uint64(load_alone(drawn, i))
        points[0, i], points[1, i], points[2, i] = image[at], image[at + to_a], image[at + to_b]
    _add(points, len(drawn), gain, triple[5], terms, out)


@kernel
def _sampled(
    image: Array, width: int, gain: Array, table: Array, samples: int, scratch: tuple[Array, ...], out: Array
) -> None:
    """Add the sampled triples of one image without a mask to ``out``."""
    points, terms, origins = scratch
    for k in range(len(table)):
        for start in range(0, samples, _BUFFER):
            drawn = origins[: min(_BUFFER, samples - start)]
            _draw_any(width, table[k], start, drawn)
            _add_drawn(image, table[k], drawn, gain, points, terms, out[k])


@kernel
def _at_origins(
    image: Array, gain: Array, table: Array, origins: Array, scratch: tuple[Array, ...], out: Array
) -> None:
    """Add the triples of one image to ``out``, at the origins that `_draw_valid` drew."""
    for k in range(len(table)):
        for start in range(0, origins.shape[1] if origins[k, 0] != _NO_ORIGIN else 0, _BUFFER):
            _add_drawn(
                image, table[k], origins[k, start : start + _BUFFER], gain, scratch[0], scratch[1], out[k]
            )


def _sampled_under_masks(
    images: np.ndarray,
    mask: np.ndarray,
    members: np.ndarray,
    gains: np.ndarray,
    table: np.ndarray,
    samples: int,
    scratch: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    """Add the sampled triples of masked images to ``out``. Successive images with equal masks share their origins."""
    _, height, width = images.shape
    at_once = min(samples, _MOST_ORIGINS)
    gain = scratch[-1]
    words = np.empty((7, max(at_once, height * (width // 64 + 1) + 128)), np.int64)
    step = _MOST_ORIGINS // at_once
    for first, start in product(range(0, len(table), step), range(0, samples, at_once)):
        some = table[first : first + step]
        drawn_for = None
        fractions, origins = np.empty((2, len(some), min(at_once, samples - start)), np.uint32)
        _hash_draws(some, start, fractions)
        for i in members:
            if drawn_for is None or not np.array_equal(drawn_for, mask[i]):
                _draw_valid(_packed(drawn_for := mask[i]), width, some, fractions, words, origins)
            gain[:] = gains[i]
            _at_origins(images[i].ravel(), gain, some, origins, scratch[:2], out[i, first : first + step])


@kernel
def _every_origin(
    image: Array, mask: Array, width: int, gain: Array, table: Array, scratch: tuple[Array, ...], out: Array
) -> None:
    """Add the triples at every origin of one image to ``out``. ``mask`` is empty if the image has none."""
    points, terms, _ = scratch
    for k in range(len(table)):
        to_a, to_b, first, rows, columns, scale, _, period, gap = table[k]
        held = 0
        for row in range(rows):
            y = row + row // period * gap if gap else row
            for x in range(0, columns, _BUFFER // 2):
                start, length = first + y * width + x, min(_BUFFER // 2, columns - x)
                if len(mask):
                    for i in range(start, start + length):
                        o = np.uint64(i)
                        a = np.uint64(i + to_a)
                        b = np.uint64(i + to_b)
                        slot = np.uint64(held)
                        points[0, slot], points[1, slot], points[2, slot] = image[o], image[a], image[b]
                        held += int(np.int64(mask[o] & mask[a] & mask[b]))
                else:
                    for which, shift in enumerate((0, to_a, to_b)):
                        source, target = image[start + shift :], points[which, held:]
                        for i in range(length):
                            target[i] = source[i]
                    held += length
                if held >= _BUFFER // 2:
                    _add(points, held, gain, scale, terms, out[k])
                    held = 0
        _add(points, held, gain, scale, terms, out[k])


def angle_sums(
    images: np.ndarray, mask: np.ndarray | None, gains: np.ndarray, table: np.ndarray, samples: int
) -> np.ndarray:
    n, height, width = images.shape
    flat = images.reshape(n, -1)
    out = np.zeros((n, len(table), 3))
    whole: Array = np.ones(n, bool) if mask is None else mask.all(axis=(1, 2))
    gain = aligned_zeros((_BUFFER,), np.float64 if images.dtype == np.float64 else np.float32)
    points = aligned_zeros((3, _BUFFER + 64), images.dtype)
    terms = aligned_zeros((2, _BUFFER + 16), np.float32)
    origins = aligned_zeros((_BUFFER,), np.uint32)
    bits = f"u{images.dtype.itemsize}"

    interleaved = whole & bool(samples and height * width <= _MOST_INTERLEAVED)
    for members in (np.flatnonzero(interleaved)[k : k + _LANES] for k in range(0, interleaved.sum(), _LANES)):
        pixels = aligned_zeros((height * width, _LANES), images.dtype)
        sums = np.zeros((len(table), 2, _LANES))
        _interleave(flat, members, pixels)
        gain.reshape(-1, _LANES)[:, : len(members)] = gains[members]
        as_bits = (points.view(bits), terms, origins)
        _sampled_in_lanes(pixels.view(bits), width, gain, table, samples, points, as_bits, sums)
        out[members, :, :2] = sums.transpose(2, 0, 1)[: len(members)]
        out[members, :, 2] = samples
    if samples and mask is not None and not whole.all():
        masked = np.flatnonzero(~whole)
        _sampled_under_masks(images, mask, masked, gains, table, samples, (points, terms, gain), out)
    for i in np.flatnonzero(whole & ~interleaved if samples else ~interleaved):
        gain[:] = gains[i]
        if samples:
            _sampled(flat[i], width, gain, table, samples, (points, terms, origins), out[i])
        else:
            inside = np.empty(0, np.uint8) if mask is None or whole[i] else mask[i].ravel().view(np.uint8)
            _every_origin(flat[i], inside, width, gain, table, (points, terms, origins), out[i])
    return out
