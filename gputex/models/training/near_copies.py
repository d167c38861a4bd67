"""Finding near copies, which are pictures of one thing: turned, cropped, saved again or exposed otherwise.

Each page is compared with its nearest neighbours in the features, by phase correlation of their miniatures under the
eight turns and flips, and under the slight enlargement that cropping makes. A copy at any other angle has other
features. It is found by the speckle of its spectrum, which turns with it, and is turned back before it is compared.
Noise gives a peak of about 4 deviations, and a periodic texture up to 10.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from gputex.core.arrays import Array, linked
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

_ANGLES = 96
_RADII = np.arange(3.5, 24, 1.25)
"""A spectrum is sampled at so many angles over half a circle, and at these cycles a side."""

_HARMONICS = 29
_FINE_ANGLES = 256
_LEAST_ANGLE_PEAK = 0.3
"""At the right angle, a copy's speckle correlates at least so well with its original's."""

_MOST_ROUNDS = 6
_FLAT = 0.08

_LEAF = 8192
_AT_ONCE = 64


def _nearest_among(
    Z: np.ndarray, members: np.ndarray, groups: np.ndarray, asking: np.ndarray, count: int
) -> Iterator[np.ndarray]:
    """Yield rows of an asking page, one of its nearest in other groups, and whether that one stands out.

    Each group offers one of its pages, so that its many copies crowd out no other.
    """
    askers = members[asking[members]]
    members = members[np.sort(np.unique(groups[members], return_index=True)[1])]
    count = min(count, len(members))
    points = Z[members]
    norms = squared_norms(points)

    def of_rows(rows: slice) -> Array:
        distances = squared_distances(Z[askers[rows]], points, norms)
        distances[groups[askers[rows], None] == groups[members]] = np.inf
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        found = np.take_along_axis(distances, nearest, 1)
        is_close = (found < _STANDING_OUT * found.max(axis=1, keepdims=True)) | (len(Z) <= _FEW_PAGES)
        stands_out = (found == found.min(axis=1, keepdims=True)) & is_close
        listed = np.column_stack([askers[rows].repeat(count), members[nearest].ravel(), stands_out.ravel()])
        return listed[np.isfinite(found).ravel()]

    return spread(of_rows, row_blocks(len(askers), len(members)))


def _leaves(Z: np.ndarray, members: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield small sets of members, halved along random directions, which keeps the search close to linear."""
    if len(members) <= _LEAF:
        yield members
        return
    ends = Z[random.choice(members, 2, replace=False)]
    for half in np.array_split(members[np.argsort(Z[members] @ (ends[0] - ends[1]), kind="stable")], 2):
        yield from _leaves(Z, half, random)


def _neighbours(
    Z: np.ndarray, groups: np.ndarray, asking: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (pairs, 2) neighbouring pages, each once, and whether one stands out as the nearest of the other."""
    random = np.random.default_rng(0)
    trees = 1 if len(Z) <= _LEAF else 3
    leaves = (leaf for _ in range(trees) for leaf in _leaves(Z, np.arange(len(Z)), random))
    found = np.concatenate(
        [rows for leaf in leaves for rows in _nearest_among(Z, leaf, groups, asking, count)]
    )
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
    values = np.array(miniatures, np.float32)
    levels = (values * 1023).astype(np.intp).reshape(len(miniatures), -1)
    levels += np.arange(len(levels))[:, None] * 1024
    counts = np.bincount(levels.ravel(), minlength=1024 * len(levels)).reshape(-1, 1024)
    ranks = (counts.cumsum(axis=1) - counts / 2).astype(np.float32).ravel()[levels].reshape(-1, SIDE, SIDE)
    details = ranks - blur @ ranks @ blur.T
    corners = np.sort(values[:, :: SIDE - 1, :: SIDE - 1].reshape(-1, 4))
    for k in np.flatnonzero(np.minimum(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]) < _FLAT):
        details[k] = _without_padding(values[k], np.median(corners[k]), ranks[k], details[k])
    return (details * taper).astype(np.float16)


def _without_padding(values: np.ndarray, fill: float, ranks: np.ndarray, details: np.ndarray) -> Array:
    """Return a miniature's details without the black or white corners that turning leaves, which are alike in all."""
    if _FLAT < fill < 1 - _FLAT:
        return details
    padded = np.pad(np.abs(values - fill) < _FLAT, 1)
    inside = ~np.any([padded[y : y + SIDE, x : x + SIDE] for y, x in np.ndindex(3, 3)], axis=0)
    if inside.mean() < 0.4:  # the flat part is the picture's own background
        return details
    blur = _filters()[0]
    return (ranks - blur @ (ranks * inside) @ blur.T / (blur @ inside @ blur.T + 1e-6)) * inside


def _hide_what_is_common(details: np.ndarray) -> None:
    """Fade out the places in which pages have the same detail, such as a dish's rim, a data bar or dust on the sensor.

    If that is most of them, or the pages are very few, they may simply be copies. Then only the plainest is hidden.
    """
    from scipy.ndimage import binary_dilation, gaussian_filter

    some = details[:: len(details) // 512 + 1].astype(np.float32)
    common = gaussian_filter(some.mean(axis=0) ** 2, 1)
    total = gaussian_filter((some**2).mean(axis=0), 1)
    plain = 0.4 + 0.6 / len(some)
    for share, most in [(0.05 + 8 / len(some), 0.2), (0.2 + 5 / len(some), 0.45), (plain, 0.8)]:
        is_common = binary_dilation(common > min(share, plain) * total)
        if len(some) >= 6 and is_common.mean() <= most:
            details *= gaussian_filter(1.0 - is_common, 0.7).astype(np.float16)
            return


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


def _correlate(first: np.ndarray, second: np.ndarray, least: Array = _LEAST_PEAK) -> Array:
    """Return whether the correlation of each pair of phases has a peak."""
    from scipy.fft import irfft2

    surfaces = irfft2(first * second.conj(), (SIDE, SIDE)).reshape(-1, SIDE * SIDE)
    return surfaces.max(axis=1) > least * np.sqrt(squared_norms(surfaces)) / SIDE + 1e-6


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


@cache
def _stretching(share: float) -> Array:
    """Return a matrix that stretches this middle share of a miniature's lines over its whole side."""
    from scipy.ndimage import affine_transform

    offset = (SIDE - 1) / 2 * (1 - share)
    return affine_transform(np.eye(SIDE, dtype=np.float32), [share, 1], [offset, 0]).round(6)


@cache
def _polar_grid() -> tuple[np.ndarray, np.ndarray]:
    """Return a round window, and where the `_RADII` at each of the `_ANGLES` lie in a spectrum of twice the side."""
    y, x = np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
    window = np.sin(np.clip((SIDE / 2 - np.hypot(y, x)) / 16, 0, 1) * np.pi / 2) ** 2
    angles = np.arange(_ANGLES) * np.pi / _ANGLES
    rows, columns = (np.rint(2 * np.outer(_RADII, wave(angles))).astype(int) for wave in (np.cos, np.sin))
    return window.astype(np.float32), rows % (2 * SIDE) * (SIDE + 1) + columns


def _discs(details: np.ndarray, shapes: np.ndarray, sides: np.ndarray) -> Array:
    """Return for each page the disc in its middle that is ``sides`` pixels across, without its miniature's squeeze."""
    discs = details.astype(np.float32)
    shares = (sides[:, None] / shapes).round(2)
    for k in np.flatnonzero((shares != 1).any(axis=1)):
        discs[k] = _stretching(shares[k, 0]) @ discs[k] @ _stretching(shares[k, 1]).T
    return discs * _polar_grid()[0]


def _ring_spectra(discs: np.ndarray) -> Array:
    """Return the (n, radii, harmonics) spectra round the rings of the discs' speckle, with a norm of 1.

    Turning a disc changes only their phases. Low harmonics tell a texture's direction, not the specimen, and are 0.
    """
    from scipy.fft import rfft, rfft2

    spectra = rfft2(discs, (2 * SIDE, 2 * SIDE)).reshape(len(discs), -1)
    sizes = np.abs(spectra.take(_polar_grid()[1], axis=1)) + np.float32(1e-3)
    speckle = sizes / (sizes @ _round_the_ring())
    found = rfft(speckle)[..., :_HARMONICS] * _harmonics_that_count()
    return found / (
        np.sqrt((found.real**2 + found.imag**2).sum(axis=(1, 2), keepdims=True)) + np.float32(1e-9)
    )


@cache
def _round_the_ring() -> Array:
    from scipy.ndimage import gaussian_filter1d

    return gaussian_filter1d(np.eye(_ANGLES, dtype=np.float32), 5, mode="wrap")


@cache
def _harmonics_that_count() -> Array:
    """Return (radii, harmonics) weights. A ring holds detail in proportion to its length."""
    harmonics = np.arange(_HARMONICS)
    return (
        np.float32((harmonics >= 3) & (harmonics <= 1.2 * _RADII[:, None]))
        * np.sqrt(np.float32(_RADII))[:, None]
    )


def _fingerprints(rings: np.ndarray) -> Array:
    """Return what no turn or flip changes of the `_ring_spectra`: their sizes, and how neighbouring rings agree."""
    counts = _harmonics_that_count() > 0
    units = rings / (np.sqrt(np.abs(rings)) + np.float32(1e-6))
    return np.hstack(
        [np.abs(rings)[:, counts], 0.7 * (units[:, 1:] * units[:, :-1].conj()).real[:, counts[:-1]]]
    )


def _turned_back(discs: np.ndarray, angles: np.ndarray) -> Array:
    y, x = np.indices((SIDE, SIDE), np.float32) - (SIDE - 1) / 2
    cos, sin = (wave(angles, dtype=np.float32)[:, None, None] for wave in (np.cos, np.sin))
    rows, columns = (
        (places + (SIDE - 1) / 2).clip(0, SIDE - 1.001) for places in (cos * y - sin * x, sin * y + cos * x)
    )
    top, left = rows.astype(np.int32), columns.astype(np.int32)
    first = (np.arange(len(discs), dtype=np.int32)[:, None, None] * SIDE + top) * SIDE + left
    above, below = (
        discs.take(at) + (discs.take(at + 1) - discs.take(at)) * (columns - left)
        for at in (first, first + SIDE)
    )
    return above + (below - above) * (rows - top)


class _Search:
    """The pages in the forms in which they are compared. Each test takes (pairs, 2) and says which match."""

    def __init__(self, miniatures: Sequence[np.ndarray], shapes: np.ndarray) -> None:
        self._details = self._for_all(len(miniatures), lambda rows: _details(miniatures[rows]))
        _hide_what_is_common(self._details)
        self._shapes = shapes
        # Turning a picture often changes its size but not its pixels' size, so pages of about one size share a disc.
        sides = shapes.min(axis=1)
        usual = np.quantile(sides, 0.25)
        self._sides = np.where((0.65 * usual < sides) & (sides < 1.8 * usual), usual, sides)
        self._rings = self._for_all(len(sides), lambda rows: _ring_spectra(self._discs(rows)))
        found = self._for_all(len(sides), lambda rows: _fingerprints(self._rings[rows]))
        found -= found.mean(axis=0) if len(found) > 20 else _fingerprint_of_noise()
        self.fingerprints = found / (np.sqrt(squared_norms(found))[:, None] + np.float32(1e-9))
        self._speckles = None
        if len(sides) > _FEW_PAGES:
            self._speckles = self._for_all(len(sides), lambda rows: _speckles(self._details[rows]))

    @staticmethod
    def _for_all(count: int, work: Callable[[slice], np.ndarray]) -> np.ndarray:
        return np.concatenate(list(spread(work, _in_batches(count))))

    def matching(self, test: Callable[[np.ndarray], np.ndarray], pairs: np.ndarray) -> np.ndarray:
        return pairs[self._for_all(len(pairs), lambda rows: test(pairs[rows]))] if len(pairs) else pairs

    def _discs(self, pages: Array) -> Array:
        return _discs(self._details[pages], self._shapes[pages], self._sides[pages])

    def under_turns(self, pairs: np.ndarray) -> Array:
        tried = np.ones((len(pairs), 4), bool)
        if (speckles := self._speckles) is not None:
            agreement = np.einsum(
                "pf,ptf->pt", speckles[pairs[:, 0], 0], speckles[pairs[:, 1]], dtype=np.float32
            )
            tried = agreement > _LEAST_AGREEMENT * 32**2 * np.sqrt(1.4 * speckles.shape[2])
        some = np.flatnonzero(tried.any(axis=1))
        first = _phases(self._details[pairs[some, 0]])
        found = np.zeros(len(pairs), bool)
        for turn in range(4):
            asked = tried[some, turn] & ~found[some]
            second = _phases(_turned(self._details[pairs[some[asked], 1]], turn))
            # The conjugate's picture is turned by half a circle more.
            found[some[asked]] = _correlate(first[asked], second) | _correlate(first[asked], second.conj())
        return found

    def when_cropped(self, pairs: np.ndarray) -> Array:
        sides = [self._details[pages].astype(np.float32) for pages in pairs.T]
        found = np.zeros(len(pairs), bool)
        for whole, cropped in (sides, sides[::-1]):
            phases = _phases(cropped)
            for factor in _CROPPINGS:
                found |= _correlate(_phases(_enlarged(whole, factor)), phases)
        return found

    def _agreement(self, pairs: np.ndarray) -> Array:
        """Return how the speckles correlate, as (pairs, 2, angles): as they are, and with the second one flipped."""
        own, other = self._rings[pairs.T]
        products = np.stack(
            [np.einsum("prh,prh->ph", rings, own.conj()) for rings in (other, other.conj())], axis=1
        )
        return products.view(np.float32) @ _waves()

    def agree_in_speckle(self, pairs: np.ndarray) -> Array:
        return self._agreement(pairs).max(axis=(1, 2)) > _LEAST_ANGLE_PEAK

    def at_any_angle(self, pairs: np.ndarray) -> Array:
        first, second = map(self._discs, pairs.T)
        is_flipped, steps = np.divmod(
            self._agreement(pairs).reshape(len(pairs), -1).argmax(axis=1), _FINE_ANGLES
        )
        second[is_flipped > 0] = second[is_flipped > 0, :, ::-1]
        phases, back = _phases(first), _phases(_turned_back(second, steps * np.pi / _FINE_ANGLES))
        # Pictures that are not turned and whose features differ, as under another lamp, need more to count as copies.
        least = _LEAST_PEAK * np.where((steps + 3) % (_FINE_ANGLES // 2) <= 6, 2.5, 1)
        return _correlate(phases, back, least) | _correlate(phases, back.conj(), least)


@cache
def _waves() -> Array:
    """Return the matrix that takes the real and the imaginary part of each harmonic to values round half a circle."""
    turns = np.outer(np.arange(_HARMONICS), np.arange(_FINE_ANGLES) * 2 * np.pi / _FINE_ANGLES)
    return np.stack([np.cos(turns), -np.sin(turns)], axis=1, dtype=np.float32).reshape(-1, _FINE_ANGLES)


@cache
def _fingerprint_of_noise() -> Array:
    noise = np.random.default_rng(0).standard_normal((64, SIDE, SIDE), np.float32)
    return _fingerprints(_ring_spectra(noise * _polar_grid()[0])).mean(axis=0)


def near_copies_among(
    miniatures: Sequence[np.ndarray], shapes: np.ndarray, Z: np.ndarray | None = None
) -> np.ndarray:
    """Return (pairs, 2) indices of pages that are near copies, enough to link each page to all of its own.

    The pages have these (n, 2) ``shapes``, and perhaps the scaled features ``Z``. Those that find a copy look again
    among the pages that they are not yet linked to, so that many copies do not crowd out another.
    """
    count = len(miniatures)
    found = np.empty((0, 2), int)
    if count < 2:
        return found
    search = _Search(miniatures, np.asarray(shapes, float))
    Z = search.fingerprints if Z is None else Z
    if count > _FEW_PAGES and Z.shape[1] > 256:
        Z = Z @ np.random.default_rng(0).standard_normal((Z.shape[1], 256), np.float32)
    groups = np.arange(count)
    asking = np.ones(count, bool)
    for _ in range(_MOST_ROUNDS):
        before = groups
        near, stands_out = _neighbours(Z, groups, asking, _NEIGHBOURS)
        alike = _neighbours(search.fingerprints, groups, asking, 16 if count <= _FEW_PAGES else 4)[0]
        alike = search.matching(search.agree_in_speckle, alike)
        for test, pairs in [
            (search.under_turns, near),
            (search.at_any_angle, alike),
            (search.when_cropped, near[stands_out]),
        ]:
            found = np.r_[found, search.matching(test, pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]])]
            groups = linked(count, found)
        asking = np.bincount(groups)[groups] > np.bincount(before)[before]
        if not asking.any() or not groups.any():
            break
    return found
