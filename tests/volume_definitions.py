"""The methods for volumes, straight from their definitions, sharing no code with the package."""

import math
from fractions import Fraction
from itertools import permutations, product

import numpy as np

AXES = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


def symmetries(volume):
    """All 48 of the cube."""
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        yield volume.transpose(axes)[tuple(slice(None, None, sign) for sign in signs)]


def ranklet_counts(volume, window):
    z, y, x = np.where(np.indices((window,) * 3) < window // 2, 1, -1)
    out = np.zeros((7, *(length - window + 1 for length in volume.shape)), np.int64)
    for corner in np.ndindex(out.shape[1:]):
        crop = volume[tuple(slice(start, start + window) for start in corner)]
        for k, sign in enumerate([x, y, x * y, z, x * z, y * z, x * y * z]):
            t, c = crop[sign > 0][:, None], crop[sign < 0][None, :]
            out[(k, *corner)] = int((t > c).sum()) - int((t < c).sum())
    return out


def whole_crops(mask, window):
    return np.lib.stride_tricks.sliding_window_view(mask, (window,) * 3).all(axis=(3, 4, 5))


def lies_in(point, mask):
    return all(0 <= k < length for k, length in zip(point, mask.shape, strict=True)) and mask[tuple(point)]


def cooccurrence(volume, offset, levels, mask):
    out = np.zeros((levels, levels), np.int64)
    for point in np.argwhere(mask):
        if lies_in(point + offset, mask):
            out[int(volume[tuple(point)]), int(volume[tuple(point + offset)])] += 1
    return out


def some_ranklet_statistics(counts, window, valid):
    """cv, un and fdm of one orientation."""
    away = np.vectorize(lambda s: math.floor(Fraction(40 * abs(int(s)), window**6) + Fraction(1, 2)))(counts)
    levels = 10 + np.sign(counts) * away
    matrices = [cooccurrence(levels, offset, 21, valid) for offset in AXES]
    p = np.mean([(own + own.T) / (2 * own.sum()) for own in matrices if own.any()], axis=0)
    gap = np.abs(np.subtract.outer(np.arange(21), np.arange(21)))
    return [((levels[valid] - 10) / 10).var(), (p * p).sum(), (p * gap).sum()]


def rounded(vector):
    return np.array([int(math.copysign(math.floor(abs(round(part, 9)) + 0.5), part)) for part in vector])


def angle_and_gap(volume, mask, to_a, to_b, scale, reflect=False):
    """The means over every origin, for a volume on the scale 0..255."""
    margin = scale if reflect else 0
    origins = np.pad(mask, margin)
    volume, mask = np.pad(volume.astype(float), margin, "reflect"), np.pad(mask, margin, "reflect")
    points = [(p, p + to_a, p + to_b) for p in np.argwhere(origins)]
    o, a, b = np.array(
        [[volume[tuple(p)] for p in own] for own in points if all(lies_in(p, mask) for p in own)]
    ).T
    return np.degrees(np.abs(np.arctan((a - o) / scale) - np.arctan((b - o) / scale))).mean(), np.abs(
        a - b
    ).mean()


def amt_along(volume, mask, axis, scale, reflect=False):
    to_a = rounded(scale * np.array(axis) / np.linalg.norm(axis))
    return angle_and_gap(volume, mask, to_a, -to_a, scale, reflect)


def amt_mode_3(volume, mask, gamma, scale):
    def offset(degrees, across_axis):
        flat = rounded(scale * np.array([-math.sin(math.radians(degrees)), math.cos(math.radians(degrees))]))
        return np.insert(flat, across_axis, 0)

    pairs = [
        (offset(beta, axis), offset(beta + gamma, axis)) for axis in range(3) for beta in range(0, 360, 45)
    ]
    return np.mean([angle_and_gap(volume, mask, *pair, scale) for pair in pairs], axis=0)
