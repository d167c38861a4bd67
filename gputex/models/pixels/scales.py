"""Bringing an image's values to the scale on which a model of pixels learnt, whatever the image's gain and offset.

An image's own mean or ranks would move with the shares of its phases. Its strongest edges do not, since along a border
both sides count alike. An image of one phase has no edges, but its noise still tells its gain.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gputex.backends.backend import Backend, resident
from gputex.core.arrays import Array, array_module, as_float64
from gputex.core.batch import Box, ImageBatch
from gputex.core.blocks import starts_of, whole_box
from gputex.estimators.kernels import squared_distances
from gputex.models.canvas import Canvas
from gputex.pipeline.tables.digests import digest_of

from .array import Planes
from .features import FINEST, USUAL, in_box, pyramid, smoothed

_STEPS = 1024
_DIGESTED = 4096
_DIGEST_MARK = "ranks:"
_FURTHEST = 7
"""A linear scale ends so many spreads from its middle."""

_SOFT_LIMIT = 3.5
_STRONGEST, _STRONG = 0.997, 0.65
"""The edges that set a scale are at least this share as steep as that quantile of all slopes."""

_SHAPE_WEIGHTS = np.array([1, 3, 3])
_PATCHES = 50_000
_COMPARED = 400
_SHIFTS = np.linspace(-0.24, 0.24, 7)
"""A scale is also tried with its middle moved by so many spreads."""


@dataclass(frozen=True)
class ValueTable:
    """It replaces the values of a channel by others with a middle of 0 and a spread of about 1."""

    edges: np.ndarray
    """The least value of each step but the first."""

    ranks: np.ndarray
    """What stands for each step."""

    @staticmethod
    def of_ranks(values: np.ndarray) -> "ValueTable":
        ordered = np.sort(values, axis=None) if values.size else np.zeros(1)
        edges = np.unique(ordered[np.arange(_STEPS) * len(ordered) // _STEPS])[1:]
        ends = np.r_[0, np.searchsorted(ordered, edges), len(ordered)] / len(ordered)
        return ValueTable(edges, ((ends[:-1] + ends[1:] - 1) * np.sqrt(3)).astype(np.float32))

    @staticmethod
    def linear(middle: float, spread: float) -> "ValueTable":
        """Return a scale that is linear round its middle, and flattens far from it, where specks and glints lie."""
        steps = np.linspace(-_FURTHEST, _FURTHEST, 2 * _STEPS + 1)
        values = _SOFT_LIMIT * np.tanh(steps / _SOFT_LIMIT)
        return ValueTable(middle + spread * (steps[1:] + steps[:-1]) / 2, values.astype(np.float32))

    def __call__(self, values: Array) -> Array:
        xp = array_module(values)
        if values.dtype.kind == "u" and values.dtype.itemsize <= 2:
            return xp.take(
                resident(xp, self._of_bytes if values.dtype == np.uint8 else self._of_words), values
            )
        steps = xp.searchsorted(resident(xp, self.edges), as_float64(values), "right")
        return xp.take(resident(xp, self.ranks), steps)

    @cached_property
    def _of_bytes(self) -> Array:
        return self(np.arange(1 << 8))

    @cached_property
    def _of_words(self) -> Array:
        return self(np.arange(1 << 16))


def shared_tables(samples: Sequence[np.ndarray]) -> list[ValueTable]:
    """Return the ranks of each channel over several images, for values that mean the same in all of them.

    They are spread like a normal distribution, so that a rare extreme, such as water, stands apart.
    """
    from scipy.special import ndtri

    tables = map(ValueTable.of_ranks, np.concatenate(samples, axis=1))
    return [
        ValueTable(table.edges, ndtri(0.5 + table.ranks / 12**0.5).clip(-4, 4).astype(np.float32))
        for table in tables
    ]


def digest_of_canvas(canvas: Canvas) -> str:
    """Return the digest by which an image is known again, whatever its gain."""
    values = canvas.windows.ravel()[:: canvas.windows.size // _DIGESTED | 1]
    values = values[~np.isnan(values)]
    return f"{_DIGEST_MARK}{digest_of(ImageBatch(ValueTable.of_ranks(values)(values)[None, None]))}"


def is_among(canvas: Canvas, digests: Sequence[str]) -> bool:
    """Tell whether an image is one of those that a model keeps the digests of."""
    if digests[0].startswith(_DIGEST_MARK):
        return digest_of_canvas(canvas) in digests
    # Model format 3 has a digest of an image's top. If that is one flat margin, it tells nothing.
    top = ValueTable.of_ranks(canvas.sample)(canvas.sample[:, :_DIGESTED])
    return top.size > 0 and np.ptp(top) > 0 and hashlib.sha256(top.tobytes()).hexdigest()[:16] in digests


class Contrast(NamedTuple):
    """What an image's brightness says about its scale, in the units of its own values."""

    middle: float
    """The mean along its strongest edges."""

    spread: float
    """The deviation there."""

    noise: float
    points: np.ndarray
    """(n, 3): the smoothed value, the slope and the Laplacian at places all over it."""

    quietest: float
    """Its smoothest places are this share as rough as those that gave the noise, which may be a rough phase."""


def _between_plateaus(flat: np.ndarray, middle: float, spread: float) -> float:
    """Move the middle of the edges a little, to halfway between the flat parts on either side of it.

    Bright rims and saturation shift the edges against the phases. A side that is rare says little, and moves it less.
    """
    found = middle
    for _ in range(4):
        is_above = flat > found
        if not (rarer := min(is_above.sum(), (~is_above).sum())):
            break
        halfway = (flat[is_above].mean() + flat[~is_above].mean()) / 2
        found = middle + min(rarer / (0.15 * len(flat)), 1) * np.clip(
            halfway - middle, -0.4 * spread, 0.4 * spread
        )
    return found


def _patches_of(canvas: Canvas) -> tuple[np.ndarray, float, float]:
    """Return (n, 49) patches from all over an image, and the centre and the unit from which their values count."""
    windows = canvas.windows
    some = windows.ravel()[:: windows.size // 20_000 | 1]
    some = some[np.isfinite(some)]
    centre, unit = (float(some.mean()), float(some.std()) or 1) if some.size else (0, 1)
    planes = ((windows - centre) / unit).astype(np.float32)
    # A scale bar or lettering has one value, far from all others. Its edges are none of the specimen's.
    for end in (some.min(), some.max()) if some.size else ():
        rest = some[some != end]
        if 0.95 * len(some) < len(rest) and np.abs(rest - end).min() > 0.25 * np.ptp(rest):
            planes[windows == end] = np.nan
    side = USUAL.shape[1]
    if min(planes.shape[1:]) < 2 * side:
        planes = np.pad(planes, [(0, 0), (side // 2,) * 2, (side // 2,) * 2], "edge")
    every = sliding_window_view(planes, (side, side), (1, 2))
    count = math.prod(every.shape[:3])
    places = np.random.default_rng(0).integers(count, size=_PATCHES) if count > _PATCHES else np.arange(count)
    patches = every[np.unravel_index(np.sort(places), every.shape[:3])].reshape(len(places), -1)
    # The edge of the data is no edge of the specimen.
    is_whole = np.isfinite(patches @ np.ones(side * side, np.float32))
    if not is_whole.all():
        patches = patches[is_whole] if is_whole.sum() >= 64 else np.nan_to_num(patches, posinf=0, neginf=0)
    return patches, centre, unit


def contrast_of(canvas: Canvas) -> Contrast:
    patches, centre, unit = _patches_of(canvas)
    fine = np.pad(FINEST, [(0, 0), (1, 1)])
    filters = [
        (USUAL, 0, 0),
        (USUAL, 0, 1),
        (USUAL, 1, 0),
        (USUAL, 0, 2),
        (USUAL, 2, 0),
        (fine, 0, 2),
        (fine, 2, 0),
        (fine, 1, 1),
    ]
    kernels = np.array([np.outer(taps[down], taps[across]).ravel() for taps, down, across in filters])
    value, x, y, xx, yy, fine_xx, fine_yy, fine_xy = kernels @ patches.T
    slope = np.sqrt(x * x + y * y)
    variance = np.square(patches) @ kernels[0] - value * value
    strongest = np.quantile(slope, _STRONGEST)
    weights = np.maximum(np.minimum(slope, strongest) - _STRONG * strongest, 0).astype(float) + 1e-12
    middle = np.average(value, weights=weights)
    spread = np.sqrt(max(np.average((value - middle) ** 2 + variance, weights=weights), 1e-6))
    middle = _between_plateaus(value[slope < 0.4 * strongest], middle, spread)
    # The flattest quarter has no edges, whatever the shares are.
    bends = np.sqrt((fine_xx - fine_yy) ** 2 + 4 * fine_xy * fine_xy)
    is_flat = slope <= np.quantile(slope[::7], 0.25)
    noise = bends[is_flat].mean()
    chosen = np.random.default_rng(0).integers(len(value), size=10 * _COMPARED)
    points = np.column_stack([value, slope, xx + yy])[chosen] * unit + (centre, 0, 0)
    roughness = np.diff(patches[chosen]).std(axis=1)
    usual = np.average(roughness, weights=is_flat[chosen] + 1e-9)
    quietest = np.quantile(roughness, 0.02) / (usual + 1e-9)
    return Contrast(
        float(centre + unit * middle), float(unit * spread), float(unit * noise), points, float(quietest)
    )


@dataclass(frozen=True)
class ScaleFinder:
    """It finds the middle and the spread at which an image looks most like the training images."""

    references: np.ndarray
    """`Contrast.points` of those on their scales, with rare kinds of place kept as well as common ones."""

    levels: np.ndarray
    """Quantiles of the brightness of their flat places: three common ones, the darkest and the brightest."""

    scales: np.ndarray
    """(n, 3): the middle, the spread and the noise of some of them."""

    @staticmethod
    def of(images: Sequence[Contrast]) -> "ScaleFinder":
        sharpness = np.array([image.spread / (image.noise + 1e-3 * image.spread) for image in images])
        with_edges = [
            image
            for image, own in zip(images, sharpness, strict=True)
            if own >= 0.7 * np.quantile(sharpness, 0.7)
        ]
        with_edges = with_edges[:: len(with_edges) // 8 + 1]
        # With three phases, the strongest edges may lie between another pair. Then the widest image's scale fits.
        widest = max(
            with_edges, key=lambda image: np.ptp(np.quantile(image.points[:, 0], (0.02, 0.98))) / image.spread
        )
        alone = ScaleFinder._of_scaled([widest])

        def aligned(image: Contrast) -> Contrast:
            points = _sample_of(image)
            own, widests = (alone._misfit(points, *scale[:2], _SHIFTS)[0] for scale in (image, widest))
            return (
                image._replace(middle=widest.middle, spread=widest.spread) if widests < 0.8 * own else image
            )

        return ScaleFinder._of_scaled(list(map(aligned, with_edges)))

    @staticmethod
    def _of_scaled(images: Sequence[Contrast]) -> "ScaleFinder":
        points = np.concatenate([_on_scale(image.points, image.middle, image.spread) for image in images])
        flat = points[points[:, 1] <= np.median(points[:, 1]), 0]
        scales = np.array([image[:3] for image in images])
        return ScaleFinder(
            points[_of_every_kind(points, _COMPARED)], np.quantile(flat, (0.5, 0.3, 0.7, 0.01, 0.99)), scales
        )

    def table_for(self, image: Contrast, needs_edges: bool = False) -> ValueTable:
        """Return the scale that fits an image best. With ``needs_edges``, its edges alone decide."""
        middle, spread = image.middle, image.spread
        if not needs_edges:
            points = _sample_of(image)
            _, middle, spread = min(
                (handicap * self._misfit(points, middle, spread, _SHIFTS[1::2])[0], middle, spread)
                for handicap, middle, spread in self._candidates(image)
            )
        shift = self._misfit(image.points[:_COMPARED], middle, spread, _SHIFTS)[1]
        return ValueTable.linear(middle + shift * spread, spread)

    def _candidates(self, image: Contrast) -> Iterator[tuple[float, float, float]]:
        """Yield a handicap, a middle and a spread for each way in which the image may relate to the training images.

        Its strongest edges mislead if it has only one phase, if they lie between other phases than in training, or if
        they are those of a scale bar. Its noise then tells the gain. Its phases are told by their brightness if no
        offset seems to have changed, and are otherwise taken for common ones.
        """
        middles, spreads, noises = self.scales.T
        usual_noise = np.median(noises / spreads)
        has_noise = min(usual_noise, image.noise / image.spread) > 1e-4
        by_noise = image.noise / usual_noise if has_noise else np.median(spreads)
        if has_noise and image.spread < by_noise and self._is_texture(image, image.spread / by_noise):
            by_noise = image.spread
        disagreement = abs(np.log(by_noise / image.spread))
        yield 1 + has_noise * np.clip(2 * disagreement - 0.4, 0, 1), image.middle, image.spread
        spread = image.spread if disagreement < 0.12 else by_noise
        seen = _commonest(image.points[:, 0])
        nearest = np.abs(middles / spreads - seen / spread + self.levels[0]).argmin()
        has_same_gain = abs(np.log(spread / spreads[nearest])) < 0.1
        unmoved = middles[nearest] * (1 if has_same_gain else spread / spreads[nearest])
        common = self.levels[np.abs(self.levels[:3] - (seen - unmoved) / spread).argmin()]
        doubt = 1.2 if spread == image.spread else 1.7
        others = [(0.9, unmoved), (doubt, seen - common * spread)]
        others += [(doubt**2, seen - level * spread) for level in self.levels if abs(level - common) > 0.5]
        for handicap, middle in others:
            if spread != image.spread or abs(middle - image.middle) > 0.5 * spread:
                yield handicap, middle, spread

    def _is_texture(self, image: Contrast, expected: float) -> bool:
        """Tell whether an image's noise is really a rough phase, if its edges suggest only this share of it.

        It is if some places are that smooth, or if the share is small and its edges have a training image's very scale.
        """
        middles, spreads, _ = self.scales.T
        is_as_trained = (np.abs(np.log(image.spread / spreads)) < 0.12) & (
            np.abs(image.middle - middles) < 0.3 * spreads
        )
        return image.quietest < min(expected, 0.6) or (expected < 0.75 and bool(is_as_trained.any()))

    def _misfit(
        self, points: np.ndarray, middle: float, spread: float, shifts: np.ndarray
    ) -> tuple[float, float]:
        """Return how far the scaled points lie from the references at the best of some shifts, and that shift."""
        points = _on_scale(points, middle, spread)
        in_shape = squared_distances(points[:, 1:], self.references[:, 1:]).astype(np.float32)
        in_value = (points[:, :1] - self.references[:, 0]).astype(np.float32)
        nearest = np.minimum(
            [(in_shape + np.square(in_value - np.float32(shift))).min(axis=1) for shift in shifts], 0.3
        )
        costs = np.log(nearest + 0.01).mean(axis=1)
        # The minimum is soft, so that rounding moves it only a little.
        weights = np.exp((costs.min() - costs) / 0.03)
        return float(nearest[costs.argmin()].mean() + 0.003), float(shifts @ weights / weights.sum())


def _commonest(values: np.ndarray) -> float:
    """Return the middle of the shortest range that holds a fifth of the values."""
    ordered = np.sort(values)
    fifth = len(values) // 5
    return float(ordered[(ordered[fifth:] - ordered[:-fifth]).argmin() + fifth // 2])


def _of_every_kind(points: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of some points on a scale, with nearly as many of rare kinds as of common ones."""
    cells = np.floor(points / 0.3).clip(-500, 500) @ (1 << 20, 1 << 10, 1)
    _, kinds, counts = np.unique(cells, return_inverse=True, return_counts=True)
    chances = counts[kinds] ** -0.7
    return np.random.default_rng(0).choice(len(points), count, False, chances / chances.sum())


def _sample_of(image: Contrast) -> np.ndarray:
    """Return some of an image's points. Half are spread evenly over its brightness, so that a rare phase counts too."""
    brightness = _on_scale(image.points, image.middle, image.spread) * (1, 0, 0)
    return np.concatenate([image.points[:110], image.points[_of_every_kind(brightness, 110)]])


def _on_scale(points: np.ndarray, middle: float, spread: float) -> np.ndarray:
    return np.asarray((points - np.array([middle, 0, 0])) / spread * _SHAPE_WEIGHTS)


def _filled(backend: Backend, values: Array, valid: Array) -> Array:
    """Give the pixels without data the mean of their neighbours, near or else far; or else the middle."""
    xp = backend.xp
    sums = pyramid(backend, Planes(0, xp.concatenate([values * valid, valid[None].astype(np.float32)])), 3)
    guess = np.float32(0)
    for level in (3, 0):
        local = in_box(backend, [smoothed(backend, sums[level])], whole_box(valid.shape)).reshape(
            -1, *valid.shape
        )
        guess = (local[:-1] + np.float32(0.01) * guess) / (local[-1] + np.float32(0.01))
    return xp.where(valid, values, guess)


def scaled(
    backend: Backend, image: ImageBatch, box: Box, tables: Sequence[ValueTable], valid: np.ndarray
) -> Planes:
    """Return a box of an image on a model's scale. ``valid`` says on the host where it has data."""
    xp = backend.xp
    values = xp.stack(
        [table(plane) for table, plane in zip(tables, image.on(xp).channel_planes, strict=True)]
    )
    return Planes(
        0, values if valid.all() else _filled(backend, values, xp.asarray(valid)), tuple(starts_of(box))
    )
