"""Sums of angles over triples of pixels.

With u = (a − o)/s and v = (b − o)/s, |atan u − atan v| = atan2(|u − v|, 1 + uv): one arctangent, not two.
Pixels are gathered into short buffers, over which that runs in float32 vectors. Differences are taken before
anything is rounded, and sums are kept in float64.
"""

import numpy as np

from ..array.amt import GOLDEN, MIX_1, MIX_2
from ..types import Array
from .jit import helper, kernel, summing
from .simd import aligned_zeros

_BUFFER = 1024
_SEGMENT = 128
"""Under a mask, valid origins are counted in stretches of a row of at most this length."""

_ORIGINS_AT_ONCE = 4096
_LIMIT = np.float32(1e18)  # slopes beyond it are upright anyway, and its square is finite
_ATAN = tuple(
    map(
        np.float32,
        (
            57.2957785,
            -19.0984232,
            11.4544989,
            -8.13473892,
            6.08387823,
            -4.27246309,
            2.41430798,
            -0.901334177,
            0.158496369,
        ),
    )
)
"""atan(t)/t in degrees as a polynomial in t², interpolated at Chebyshev points of 0..1; good to 10⁻⁶ degrees."""


@kernel
def _subtract(points: Array, length: int, gain: Array, out: Array) -> None:
    real, factor = gain.dtype.type, gain[0]
    for i in range(length):
        o, a, b = real(points[0, i]), real(points[1, i]), real(points[2, i])
        out[0, i], out[1, i], out[2, i] = (a - o) * factor, (b - o) * factor, abs(a - b) * factor


@summing
def _sum_angles(differences: Array, length: int, scale: int) -> tuple[float, float]:
    f32 = np.float32
    per_scale = f32(1 / scale)
    angles = gaps = 0.0
    for i in range(length):
        u = min(max(differences[0, i] * per_scale, -_LIMIT), _LIMIT)
        v = min(max(differences[1, i] * per_scale, -_LIMIT), _LIMIT)
        y, x = min(differences[2, i] * per_scale, _LIMIT), f32(1) + u * v
        t = min(y, abs(x)) / max(y, abs(x))
        w = t * t
        high = _ATAN[4] + w * (_ATAN[5] + w * (_ATAN[6] + w * (_ATAN[7] + w * _ATAN[8])))
        angle = t * (_ATAN[0] + w * (_ATAN[1] + w * (_ATAN[2] + w * (_ATAN[3] + w * high))))
        angle = f32(90) - angle if y > abs(x) else angle
        angles += f32(180) - angle if x < 0 else angle
        gaps += differences[2, i]
    return angles, gaps


@helper
def _add(points: Array, length: int, gain: Array, scale: int, differences: Array, out: Array) -> None:
    """Add the first ``length`` buffered triples to ``out``. Zeros fill the last vector and add nothing."""
    padded = (length + 31) // 32 * 32
    for i in range(length, padded):
        points[0, i] = points[1, i] = points[2, i] = 0
    _subtract(points, padded, gain, differences)
    angles, gaps = _sum_angles(differences, padded, scale)
    out[0] += angles
    out[1] += gaps
    out[2] += length


@helper
def _gather(image: Array, origins: Array, length: int, to_a: int, to_b: int, points: Array) -> None:
    for i in range(length):
        at = np.int64(origins[i])
        points[0, i] = image[np.uint64(at)]
        points[1, i] = image[np.uint64(at + to_a)]
        points[2, i] = image[np.uint64(at + to_b)]


@helper
def _draw(key: int, number: int, count: int) -> int:
    """As `array.amt.draw`."""
    z = np.uint64(key) + np.uint64(number + 1) * GOLDEN
    z = (z ^ (z >> np.uint64(30))) * MIX_1
    z = (z ^ (z >> np.uint64(27))) * MIX_2
    return int(np.int64((((z ^ (z >> np.uint64(31))) >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)))


@kernel
def _sampled(
    images: Array,
    width: int,
    gains: Array,
    table: Array,
    samples: int,
    scratch: tuple[Array, ...],
    out: Array,
) -> None:
    """Without a mask all images have the same origins, which are drawn once for several triples at a time."""
    points, differences, origins = scratch
    for start in range(0, samples, _BUFFER):
        length = min(_BUFFER, samples - start)
        together = _ORIGINS_AT_ONCE // length
        for group in range(0, len(table), together):
            members = range(group, min(group + together, len(table)))
            for k in members:
                _, _, first, rows, columns, _, key = table[k]
                drawn, per_column = origins[(k - group) * length :], 1 / columns
                for i in range(length):
                    nth = _draw(key, start + i, rows * columns)
                    drawn[i] = first + nth + int((nth + 0.5) * per_column) * (width - columns)
            for n in range(len(images)):
                for k in members:
                    _gather(
                        images[n], origins[(k - group) * length :], length, table[k, 0], table[k, 1], points
                    )
                    _add(points, length, gains[n:], table[k, 5], differences, out[n, k])


@helper
def _is_valid(mask: Array, at: int, to_a: int, to_b: int) -> int:
    return int(mask[np.uint64(at)] & mask[np.uint64(at + to_a)] & mask[np.uint64(at + to_b)])


@kernel
def _draw_valid(
    mask: Array, width: int, triple: Array, start: int, length: int, before: Array, origins: Array
) -> bool:
    """Draw among the origins whose triple lies in the mask, if there are any."""
    to_a, to_b, first, rows, columns, _, key = triple
    across = (columns + _SEGMENT - 1) // _SEGMENT
    count = 0
    for y in range(rows):
        for segment in range(across):
            before[y * across + segment] = count
            at, valid = first + y * width + segment * _SEGMENT, np.uint8(0)
            for x in range(min(_SEGMENT, columns - segment * _SEGMENT)):
                valid = np.uint8(valid + _is_valid(mask, at + x, to_a, to_b))
            count += int(valid)
    for i in range(length if count else 0):
        nth = _draw(key, start + i, count)
        segment, candidates = 0, rows * across
        while candidates > 1:
            half = candidates // 2
            segment += half if before[segment + half] <= nth else 0
            candidates -= half
        at, to_pass = (
            first + segment // across * width + segment % across * _SEGMENT - 1,
            nth - before[segment],
        )
        while to_pass >= 0:
            at += 1
            to_pass -= _is_valid(mask, at, to_a, to_b)
        origins[i] = at
    return count > 0


@kernel
def _sampled_in_mask(
    images: Array,
    masks: Array,
    width: int,
    gains: Array,
    table: Array,
    samples: int,
    scratch: tuple[Array, ...],
    before: Array,
    out: Array,
) -> None:
    points, differences, origins = scratch
    for n in range(len(images)):
        for k in range(len(table)):
            for start in range(0, samples, _BUFFER):
                length = min(_BUFFER, samples - start)
                if _draw_valid(masks[n], width, table[k], start, length, before, origins):
                    _gather(images[n], origins, length, table[k, 0], table[k, 1], points)
                    _add(points, length, gains[n:], table[k, 5], differences, out[n, k])


@kernel
def _every_origin(
    images: Array,
    masks: Array,
    width: int,
    gains: Array,
    table: Array,
    scratch: tuple[Array, ...],
    out: Array,
) -> None:
    """``masks`` is empty if there are none."""
    points, differences, _ = scratch
    for n in range(len(images)):
        image = images[n]
        for k in range(len(table)):
            to_a, to_b, first, rows, columns, scale, _ = table[k]
            held = 0
            for y in range(rows):
                for x in range(0, columns, _BUFFER // 2):
                    start, length = first + y * width + x, min(_BUFFER // 2, columns - x)
                    if len(masks):
                        for at in range(start, start + length):
                            points[0, held], points[1, held] = image[at], image[at + to_a]
                            points[2, held] = image[at + to_b]
                            held += _is_valid(masks[n], at, to_a, to_b)
                    else:
                        for which, shift in enumerate((0, to_a, to_b)):
                            source, target = image[start + shift :], points[which, held:]
                            for i in range(length):
                                target[i] = source[i]
                        held += length
                    if held >= _BUFFER // 2:
                        _add(points, held, gains[n:], scale, differences, out[n, k])
                        held = 0
            _add(points, held, gains[n:], scale, differences, out[n, k])


def angle_sums(images: Array, mask: Array | None, gains: Array, table: Array, samples: int) -> Array:
    n, height, width = images.shape
    flat, out = images.reshape(n, -1), np.zeros((n, len(table), 3))
    masks = np.empty((0, 0), np.uint8) if mask is None else mask.reshape(n, -1).view(np.uint8)
    gains = gains if images.dtype == np.float64 else gains.astype(np.float32)
    scratch = (
        aligned_zeros((3, _BUFFER), images.dtype),
        aligned_zeros((3, _BUFFER), np.float32),
        aligned_zeros((_ORIGINS_AT_ONCE,), np.int32),
    )
    if not samples:
        _every_origin(flat, masks, width, gains, table, scratch, out)
    elif mask is None:
        _sampled(flat, width, gains, table, samples, scratch, out)
    else:
        before = np.empty(height * (width // _SEGMENT + 1), np.int64)
        _sampled_in_mask(flat, masks, width, gains, table, samples, scratch, before, out)
    return out
