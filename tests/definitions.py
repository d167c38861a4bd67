"""The methods written straight from their definitions, slowly, sharing no code with the package."""

import math
from fractions import Fraction

import numpy as np


def ranklet_counts(image, window):
    """S by comparing every pixel of one half with every pixel of the other."""
    y, x = np.indices((window, window)) < window // 2
    out = np.zeros((3, image.shape[0] - window + 1, image.shape[1] - window + 1), np.int64)
    for top, left in np.ndindex(out.shape[1:]):
        crop = image[top : top + window, left : left + window]
        for k, first in enumerate([x, y, x == y]):
            t, c = crop[first][:, None], crop[~first][None, :]
            out[k, top, left] = int((t > c).sum()) - int((t < c).sum())
    return out


def whole_crops(mask, window):
    return np.lib.stride_tricks.sliding_window_view(mask, (window, window)).all(axis=(2, 3))


def cooccurrence(image, offset, levels, mask=None):
    out = np.zeros((levels, levels), np.int64)
    for y, x in np.ndindex(image.shape):
        v, u = y + offset[0], x + offset[1]
        if (
            0 <= v < image.shape[0]
            and 0 <= u < image.shape[1]
            and (mask is None or (mask[y, x] and mask[v, u]))
        ):
            out[int(image[y, x]), int(image[v, u])] += 1
    return out


def level(count, window):
    return 10 + int(np.sign(count)) * math.floor(Fraction(40 * abs(int(count)), window**4) + Fraction(1, 2))


def ranklet_statistics(counts, window, valid):
    levels = np.array([[level(count, window) for count in row] for row in counts])
    matrices = [cooccurrence(levels, offset, 21, valid) for offset in [(0, 1), (-1, 1), (-1, 0), (-1, -1)]]
    matrices = [matrix / matrix.sum() for matrix in matrices if matrix.any()]
    if not matrices:
        return np.full(11, np.nan)
    p = np.mean(matrices, axis=0)
    p = (p + p.T) / 2
    values, v = (levels[valid] - 10) / 10, np.linspace(-1, 1, 21)
    rh = np.bincount(levels[valid], minlength=21) / valid.sum()
    gap = np.abs(np.subtract.outer(np.arange(21), np.arange(21)))
    squares = [p[8:13, 8:13].sum(), p[6:15, 6:15].sum(), p[2:19, 2:19].sum()]
    return np.array(
        [
            np.abs(v * rh - values.mean()).sum() / values.std() if np.ptp(values) else 0,
            values.var(),
            (p[p > 0] * np.log(p[p > 0])).sum(),
            *((p * weight).sum() for weight in (p, gap, gap**2, 1 / (1 + gap), 1 / (1 + gap**2))),
            *np.diff(squares, prepend=0),
        ]
    )


def ranklet_features(image, windows, mask=None):
    """(windows, 3, 11)."""
    mask = np.ones(image.shape, bool) if mask is None else mask
    return np.array(
        [[ranklet_statistics(s, w, whole_crops(mask, w)) for s in ranklet_counts(image, w)] for w in windows]
    )


def _offset(theta, s, step):
    dy, dx = -math.sin(math.radians(theta)), math.cos(math.radians(theta))
    stretch = s / max(abs(dy), abs(dx)) if step == "chessboard" else s
    return [int(math.copysign(math.floor(abs(round(d * stretch, 9)) + 0.5), d)) for d in (dy, dx)]


def splitmix(state, counter):
    z = (state + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def _triples(image, mask, offsets, border):
    def fold(i, n):
        return i if border == "inside" else -i if i < 0 else min(i, 2 * n - 2 - i)

    height, width = image.shape
    for y, x in np.ndindex(image.shape):
        points = [(fold(y + dy, height), fold(x + dx, width)) for dy, dx in [(0, 0), *offsets]]
        if all(0 <= v < height and 0 <= u < width and mask[v, u] for v, u in points):
            yield [float(image[point]) for point in points]


def amt(image, mode, scales, mask, samples=None, seed=0, directions=4, border="inside", step="euclidean"):
    """For an image that is already on the scale 0..255."""
    if mode == 0:
        image, mask = image.reshape(1, -1), mask.reshape(1, -1)
    half = [180 * k / directions for k in range(directions)]
    angles = [
        [[(0, 180)]],
        [[(beta, 180) for beta in half]],
        [[(beta, 180)] for beta in half],
        [[(beta, gamma) for beta in half + [180 + b for b in half]] for gamma in [*half[1:], 180]],
    ][mode]
    out = np.full((2, len(angles), len(scales)), np.nan)
    for i, j in np.ndindex(out.shape[1:]):
        s, means = scales[j], []
        for beta, gamma in angles[i]:
            triples = list(
                _triples(image, mask, [_offset(beta, s, step), _offset(beta + gamma, s, step)], border)
            )
            if triples and samples:
                key = splitmix(splitmix(splitmix(seed, s), round(beta * 1e6)), round(gamma * 1e6))
                draws = range(math.ceil(samples / len(angles[i])))
                triples = [triples[(splitmix(key, k) >> 32) * len(triples) >> 32] for k in draws]
            if triples:
                o, a, b = np.array(triples).T
                alpha = np.degrees(np.abs(np.arctan((a - o) / s) - np.arctan((b - o) / s)))
                means.append([alpha.mean(), np.abs(a - b).mean()])
        if means:
            out[:, i, j] = np.mean(means, axis=0)
    return out


def ordinal_features(image, mask, filters):
    """With dense two-dimensional filters and Python's integers, one pixel at a time."""
    inside = image[mask]
    balance = [int((inside < value).sum()) - int((inside > value).sum()) for value in image.ravel()]
    ranks = np.array([int(Fraction(1024 * b, len(inside))) for b in balance]).reshape(image.shape)
    scales = []
    for taps in filters:
        r, pixels = taps.shape[1] // 2, {}
        for top, left in np.argwhere(whole_crops(mask, 2 * r + 1)):
            crop = ranks[top : top + 2 * r + 1, left : left + 2 * r + 1]
            orders = [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (2, 0)]
            v, x, y, xx, xy, yy = (int(int(taps[i] @ crop @ taps[j]) / 2**18) for i, j in orders)
            g2, d2, lap = x * x + y * y, (xx - yy) ** 2 + 4 * xy * xy, xx + yy
            g, d, e = (int(np.sqrt(np.float32(square))) for square in (g2, d2, g2 + (d2 + lap * lap) // 2))
            along = (xx - yy) * (x * x - y * y) + 4 * xy * x * y
            ratio = sum(d > Fraction(*edge) * g for edge in [(13, 40), (8, 11), (11, 8), (40, 13)])
            pixels[top + r, left + r] = {
                "sizes": (g, d, e),
                "shape3": sum(lap > Fraction(edge, 26) * d for edge in (-15, 15)),
                "shape4": sum(lap > edge * d for edge in (-1, 0, 1)),
                "form": 3 * ratio + sum(along > Fraction(edge, 2) * d * g2 for edge in (-1, 1)),
                "height": 3 * sum(v > edge for edge in (-1638, 0, 1638))
                + sum(g > edge for edge in (369, 819)),
            }
        totals = [sum(pixel["sizes"][k] for pixel in pixels.values()) for k in range(3)]
        for pixel in pixels.values():
            g, d, pixel["strong"] = (
                size * len(pixels) > total for size, total in zip(pixel["sizes"], totals, strict=True)
            )
            pixel["kind"] = 6 * g + 3 * d + pixel["shape3"]
        scales.append(pixels)
    out = []
    for weight, fine, coarse in zip((1, 0.85, 0.5), scales, scales[1:], strict=False):
        for bins, codes in [
            (144, [12 * fine[place]["kind"] + pixel["kind"] for place, pixel in coarse.items()]),
            (120, [8 * pixel["form"] + 2 * pixel["shape4"] + pixel["strong"] for pixel in fine.values()]),
            (48, [4 * pixel["height"] + pixel["shape4"] for pixel in fine.values()]),
        ]:
            out += [weight * math.sqrt(codes.count(k) / len(codes)) if codes else np.nan for k in range(bins)]
    return np.array(out)
