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
