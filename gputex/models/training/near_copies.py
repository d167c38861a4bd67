"""Finding near copies, which are pictures of one thing: turned, cropped, saved again or exposed otherwise.

Each page is compared with its nearest neighbours in the features, by phase correlation of their miniatures under the
eight turns and flips, and under the slight enlargement that cropping makes.
Noise gives a peak of about 4 deviations, and a periodic texture up to 10.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from gputex.core.arrays import Array
from gputex.estimators.kernels import row_blocks, squared_distances, squared_norms
from gputex.estimators.steps import spread
from gputex.pipeline.tables.digests import SIDE

_NEIGHBOURS = 6
_LEAST_PEAK = 12
"""Near copies have a peak of more than this many standard deviations of the correlation surface."""

_FEW_PAGES = 1500
"""Among more pages, a turn is tried only if the spectra's magnitudes then agree by `_LEAST_AGREEMENT` deviations."""

_LEAST_AGREEMENT = 2.5
_CROPPINGS = (1.05, 1.11)
_STANDING_OUT = 0.75
"""Among many pages, croppings are tried only for a squared distance below this share of the last neighbour's."""

_COMMON_SHARE = 0.4
"""Where the miniatures' mean explains more than this share of their variance, they have a frame."""

_LEAF = 8192
_AT_ONCE = 64


def _nearest_among(Z: np.ndarray, members: np.ndarray) -> Iterator[np.ndarray]:
    """Yield rows of a page, one of its neighbours, and whether that is the nearest one and stands out."""
    count = min(_NEIGHBOURS, len(members) - 1)
    points = Z[members]
    norms = squared_norms(points)

    def of_rows(rows: slice) -> Array:
        distances = squared_distances(points[rows], points, norms)
        np.fill_diagonal(distances[:, rows], np.inf)
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        found = np.take_along_axis(distances, nearest, 1)
        is_close = (found < _STANDING_OUT * found.max(axis=1, keepdims=True)) | (len(Z) <= _FEW_PAGES)
        stands_out = (found == found.min(axis=1, keepdims=True)) & is_close
        return np.column_stack([members[rows].repeat(count), members[nearest].ravel(), stands_out.ravel()])

    return spread(of_rows, row_blocks(len(members), len(members)))


def _leaves(Z: np.ndarray, members: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield small sets of members, halved along random directions, which keeps the search close to linear."""
    if len(members) <= _LEAF:
        yield members
        return
    ends = Z[random.choice(members, 2, replace=False)]
    for half in np.array_split(members[np.argsort(Z[members] @ (ends[0] - ends[1]), kind="stable")], 2):
        yield from _leaves(Z, half, random)


def _neighbours(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (pairs, 2) neighbouring pages, each once, and whether one stands out as the nearest of the other."""
    random = np.random.default_rng(0)
    trees = 1 if len(Z) <= _LEAF else 3
    leaves = (leaf for _ in range(trees) for leaf in _leaves(Z, np.arange(len(Z)), random))
    found = np.concatenate([rows for leaf in leaves for rows in _nearest_among(Z, leaf)])
    keys = np.sort(found[:, :2], axis=1) @ (len(Z), 1)
    pairs = np.unique(keys)
    return np.column_stack(np.divmod(pairs, len(Z))), np.isin(pairs, keys[found[:, 2] == 1])


@cache
def _filters() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a Gaussian as a matrix, the taper of the edges, and the band of frequencies that count."""
    from scipy.ndimage import gaussian_filter1d

    from_edge = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1])
    edge = np.sin(np.minimum(from_edge / 8 + 1 / 16, 1) * np.pi / 2) ** 2
    radii = np.hypot(np.fft.fftfreq(SIDE)[:, None], np.fft.rfftfreq(SIDE))
    blur = gaussian_filter1d(np.eye(SIDE, dtype=np.float32), 2.7, axis=0)
    return blur, np.outer(edge, edge).astype(np.float32), (radii > 0.045) & (radii < 0.45)


def _details(miniatures: Sequence[np.ndarray]) -> Array:
    """Return the miniatures' ranks, without the slow changes that lighting makes, and fading out at the edges."""
    blur, taper, _ = _filters()
    levels = (np.array(miniatures, np.float32) * 1023).astype(np.intp).reshape(len(miniatures), -1)
    levels += np.arange(len(levels))[:, None] * 1024
    counts = np.bincount(levels.ravel(), minlength=1024 * len(levels)).reshape(-1, 1024)
    ranks = (counts.cumsum(axis=1) - counts / 2).astype(np.float32).ravel()[levels].reshape(-1, SIDE, SIDE)
    return ((ranks - blur @ ranks @ blur.T) * taper).astype(np.float16)


def _outside_frame(details: np.ndarray) -> Array:
    """Return (SIDE, SIDE) weights that hide what most pages have in common, such as a dish's rim or a data bar.

    If that is nearly all, or the pages are very few, they may simply be copies, and nothing is hidden.
    """
    from scipy.ndimage import binary_dilation, gaussian_filter

    some = details[:: len(details) // 256 + 1].astype(np.float32)
    common = gaussian_filter(some.mean(axis=0) ** 2, 1)
    total = gaussian_filter((some**2).mean(axis=0), 1)
    by_chance = 1 / len(some)
    is_frame = binary_dilation(common > (by_chance + _COMMON_SHARE * (1 - by_chance)) * total)
    if len(some) < 6 or is_frame.mean() > 0.8:
        return np.ones((SIDE, SIDE), np.float16)
    return gaussian_filter(1.0 - is_frame, 0.7).astype(np.float16)


def _turned(details: np.ndarray, turn: int) -> np.ndarray:
    """Apply one of the four turns and flips from which half a circle more gives the other four."""
    details = details.swapaxes(1, 2) if turn & 1 else details
    return details[:, ::-1] if turn & 2 else details


@cache
def _enlarging(factor: float) -> Array:
    """Return a matrix that enlarges the middle of a miniature's columns, and lets their ends fade out again."""
    from scipy.ndimage import affine_transform

    offset = (SIDE - 1) / 2 * (1 - 1 / factor)
    matrix = affine_transform(np.eye(SIDE, dtype=np.float32), [1 / factor, 1], [offset, 0])
    return (matrix * _filters()[1][SIDE // 2, :, None]).round(6)  # denormal numbers would be very slow


def _enlarged(details: np.ndarray, factor: float) -> Array:
    across = details.reshape(-1, SIDE) @ _enlarging(factor).T
    return _enlarging(factor) @ across.reshape(details.shape)


def _correlate(first: np.ndarray, second: np.ndarray) -> Array:
    """Return whether the correlation of each pair of phases has a peak."""
    from scipy.fft import irfft2

    surfaces = irfft2(first * second.conj(), (SIDE, SIDE)).reshape(-1, SIDE * SIDE)
    return surfaces.max(axis=1) > _LEAST_PEAK * np.sqrt(squared_norms(surfaces)) / SIDE + 1e-6


def _phases(details: np.ndarray) -> Array:
    from scipy.fft import rfft2

    spectra = rfft2(details.astype(np.float32, copy=False))
    return spectra * (_filters()[2] / (np.abs(spectra) + np.float32(1e-3)))


def _speckles(details: np.ndarray) -> Array:
    """Return the (n, 4, frequencies) fine pattern of the magnitudes under each turn, which no shift changes."""
    from scipy.fft import fft2

    blur, _, band = _filters()
    sizes = np.abs(fft2(details.astype(np.float32)))
    speckles = sizes / (blur @ sizes @ blur.T + np.float32(1e-3)) - 1
    rows, columns = np.nonzero(band[:, 1:])
    places = [(rows, columns + 1), (columns + 1, rows), (-rows, columns + 1), (columns + 1, -rows)]
    flat = np.array([down % SIDE * SIDE + across % SIDE for down, across in places])
    found = speckles.reshape(len(details), -1).take(flat, axis=1)
    found *= 32 / (found[:, :1].std(axis=2, keepdims=True) + 1e-9)
    return np.clip(found, -127, 127).astype(np.int8)


def _in_batches(count: int) -> list[slice]:
    return [slice(start, start + _AT_ONCE) for start in range(0, count, _AT_ONCE)]


def _worth_trying(details: np.ndarray, pairs: np.ndarray) -> Array:
    """Return a (pairs, 4) mask of the turns under which a pair may match."""
    if len(details) <= _FEW_PAGES:
        return np.ones((len(pairs), 4), bool)
    speckles = np.concatenate(list(spread(lambda rows: _speckles(details[rows]), _in_batches(len(details)))))

    def agreement(rows: slice) -> Array:
        first, second = pairs[rows].T
        return np.einsum("pf,ptf->pt", speckles[first, 0], speckles[second], dtype=np.float32)

    found = np.concatenate(list(spread(agreement, _in_batches(len(pairs)))))
    return found > _LEAST_AGREEMENT * 32**2 * np.sqrt(1.4 * speckles.shape[2])


def near_copies_among(miniatures: Sequence[np.ndarray], Z: np.ndarray) -> np.ndarray:
    """Return the (pairs, 2) indices of the pages that are near copies. ``Z`` has their scaled features."""
    if len(Z) < 2:
        return np.empty((0, 2), int)
    if len(Z) > _FEW_PAGES and Z.shape[1] > 256:
        Z = Z @ np.random.default_rng(0).standard_normal((Z.shape[1], 256), np.float32)
    details = np.concatenate(list(spread(lambda rows: _details(miniatures[rows]), _in_batches(len(Z)))))
    if (weights := _outside_frame(details)).min() < 1:
        details *= weights
    pairs, are_nearest = _neighbours(Z)
    tried = _worth_trying(details, pairs)

    def under_turns(some: Array) -> Array:
        first = _phases(details[pairs[some, 0]])
        found = np.zeros(len(some), bool)
        for turn in range(4):
            asked = tried[some, turn] & ~found
            second = _phases(_turned(details[pairs[some[asked], 1]], turn))
            # The conjugate's picture is turned by half a circle more.
            found[asked] = _correlate(first[asked], second) | _correlate(first[asked], second.conj())
        return found

    def when_cropped(some: Array) -> Array:
        sides = [details[pairs[some, k]].astype(np.float32) for k in (0, 1)]
        found = np.zeros(len(some), bool)
        for whole, cropped in (sides, sides[::-1]):
            phases = _phases(cropped)
            for factor in _CROPPINGS:
                found |= _correlate(_phases(_enlarged(whole, factor)), phases)
        return found

    matched = np.zeros(len(pairs), bool)
    for match, worth_it in [(under_turns, tried.any(axis=1)), (when_cropped, are_nearest)]:
        candidates = np.flatnonzero(worth_it & ~matched)
        batches = [candidates[rows] for rows in _in_batches(len(candidates))]
        for some, found in zip(batches, spread(match, batches), strict=True):
            matched[some] = found
    return pairs[matched]
