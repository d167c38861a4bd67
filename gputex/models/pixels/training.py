"""Learning a `PixelModel` from strokes or from labelled images, and telling where tiles would do better."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import count, groupby
from typing import NamedTuple

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.cards import on_this_gpu
from gputex.backends.registry import Placement, with_backend
from gputex.backends.threads import mapped, thread_count
from gputex.core.arrays import to_host
from gputex.core.batch import ImageBatch, has_data
from gputex.core.blocks import relative_to, starts_of
from gputex.core.errors import InputError
from gputex.core.messages import argument, inform, some
from gputex.estimators.folds import balanced_sample
from gputex.estimators.kernels import squared_distances
from gputex.estimators.perceptron import Perceptron, averaged, fit_perceptron
from gputex.estimators.steps import reached, stage, steps
from gputex.models.canvas import (
    check_classes,
    class_names,
    folds_of_paint,
)

from .features import COARSEST, at_points, describe, feature_count, grid_in, of_flat_image, values_at
from .model import PixelGuard, PixelModel, context_box, context_of, guard_reach, needed_by, with_floors
from .scales import ScaleFinder, scaled, shared_tables
from .survey import Survey

_MOST_BLOCKS = 48
_PAINTED_POINTS = 48_000
_SPREAD_POINTS = 20_000
_REFERENCES = 1500
_SMOOTH = 0.2
"""To the guard, textures much fainter than this share of the contrast are all just smooth."""

_BLACK = 1 << 24
"""The number of black strokes on a transparent layer."""

_SURE = 0.8
_UNCLEAR = 0.8
_DOUBT_OF_SCALE = 0.15
"""The deviation, in spreads, by which the middle that is found for an image may be off."""

_REACHES = {0: 0, 3: 0.08, COARSEST: 0.13}
"""Far features tie the labels to the shares. So each reach must gain this much IoU, on held-out paint, to be taken."""

_EVENING = {0: 0.2, 3: 0, COARSEST: 0.6}
"""At each reach, labelled classes are drawn by their shares to the power of 1 less this."""

_TRIED_POINTS = 6000
_TRIAL_STEPS = 200
_FOR_STROKES = ((120, 0.35), (600, 0.7))
"""The steps and the noise of the first and the second training. Strokes are soon learnt by heart."""

_GUESSERS = 3
"""Far from all strokes, what a network guesses from single pixels depends on its start. So several are averaged."""

_FOR_FAR_STROKES = ((120, 0.7), (600, 1.1))
_FOR_LABELLED = ((1200, 0.25), (2000, 0.18))
_SHARE_OF_CORRECTIONS = 0.2
"""Strokes weigh so much beside labelled images, however few they are."""


class _Points(NamedTuple):
    X: np.ndarray
    """(n, features)."""

    classes: np.ndarray
    """-1 for the points that are spread over the images, whatever is painted there."""

    weights: np.ndarray
    """How many pixels each stands for."""

    is_stroke: np.ndarray
    patches: np.ndarray
    """A number for each stroke, and for each labelled image."""

    places: np.ndarray
    """(n, 2) rows and columns."""

    squares: np.ndarray
    """A number for each part of an image. Points in different ones have little in common."""


def _mean_iou(truth: np.ndarray, found: np.ndarray, weights: np.ndarray) -> float:
    classes = truth.max() + 1
    both, true, given = (
        np.bincount(x, w, classes)
        for x, w in [(truth, weights * (truth == found)), (truth, weights), (found, weights)]
    )
    return float(np.mean(both / (true + given - both)))


class PixelTrainer:
    def __init__(self, surveys: Sequence[Survey], placement: Placement) -> None:
        self._surveys = surveys
        self._placement = placement
        self._is_dense = any(survey.is_dense for survey in surveys)
        self._channels = surveys[0].channels
        self._stroke_for_zero = _stroke_for_zero(surveys)
        painted = sum((survey.painted for survey in surveys), Counter[int]())
        blocks = [(survey, *block) for survey in surveys for block in survey.blocks]
        check_classes(painted, (value for *_, counts in blocks for value in counts), surveys[0].option)
        self._values = np.array(sorted(set(painted) - {self._stroke_for_zero}))
        contrasts = [survey.contrast for survey in surveys if survey.contrast]
        self._finder = ScaleFinder.of(contrasts) if contrasts else None
        self._shared = [] if contrasts else shared_tables([survey.sample for survey in surveys])
        # Of too many blocks, each class keeps some of those in which it is the rarest, and so do strokes.
        rarest = np.array(
            [2 * min(counts, key=painted.__getitem__) + survey.is_dense for survey, _, counts in blocks]
        )
        self._blocks = [blocks[k] for k in balanced_sample(rarest, _MOST_BLOCKS)]
        self._tables = {
            survey: [self._finder.table_for(survey.contrast)] * self._channels
            if self._finder and survey.contrast
            else self._shared
            for survey in dict.fromkeys(survey for survey, *_ in self._blocks)
        }

    def _read_blocks(self) -> Iterator[tuple[int, ImageBatch, np.ndarray]]:
        """Yield each block's number, the pixels that it needs, and its paint. An image is opened once for all."""
        for survey, group in groupby(enumerate(self._blocks), lambda numbered: numbered[1][0]):
            with survey.example() as (canvas, paint):
                for number, (_, block, _) in group:
                    yield number, canvas.read_inside(needed_by(block, canvas.shape, COARSEST)), paint(block)

    def _points_in(
        self,
        reach: int,
        network: Perceptron | None,
        read: tuple[int, ImageBatch, np.ndarray],
        backend: Backend,
    ) -> _Points:
        """Describe some pixels of a block. With a network, the features are followed by its context."""
        from scipy.ndimage import label

        number, pixels, values = read
        survey, block, counts = self._blocks[number]
        region = needed_by(block, survey.shape, COARSEST)
        box = context_box(block, survey.shape)
        valid = has_data(pixels)
        features = describe(backend, scaled(backend, pixels, region, self._tables[survey], valid), box, reach)
        features += context_of(backend, network, features, box, reach) if network else []

        random = np.random.default_rng(number)
        spread = grid_in(block, max(math.isqrt(values.size * len(self._blocks) // _SPREAD_POINTS), 1))
        parts = [(spread[values_at(valid, region, spread)], -1, 1.0)]
        most = max(_PAINTED_POINTS // (len(self._blocks) * len(self._values)), 100)
        for value, pixel_count in counts.items():
            places = np.flatnonzero((values == value) & valid[relative_to(block, region)])
            places = random.choice(places, min(most, pixel_count), replace=False)
            points = np.column_stack(np.divmod(places, values.shape[1])) + starts_of(block)
            code = np.searchsorted(self._values, 0 if value == self._stroke_for_zero else value)
            parts.append((points, int(code), pixel_count / len(places)))
        points = np.concatenate([part[0] for part in parts])
        classes, weights = (
            np.repeat([part[k] for part in parts], [len(part[0]) for part in parts]) for k in (1, 2)
        )
        if survey.is_dense:
            patches = np.full(len(points), -1 - self._surveys.index(survey))
        else:
            patches = (
                values_at(label(values, np.ones((3, 3)))[0], block, points).astype(int) * len(self._blocks)
                + number
            )
        squares = 4 * number + (2 * (points - starts_of(block)) // values.shape) @ (2, 1)
        X = to_host(at_points(backend, features, points)).T
        return _Points(X, classes, weights, np.full(len(X), not survey.is_dense), patches, points, squares)

    def _points(self, reach: int, network: Perceptron | None = None) -> _Points:
        def of_block(read: tuple[int, ImageBatch, np.ndarray]) -> _Points:
            return with_backend(placement, partial(self._points_in, reach, network, read))

        placement = self._placement._replace(n_jobs=1) if self._blocks[1:] else self._placement
        threads = thread_count(self._placement.n_jobs)
        parts = []
        for part in mapped(on_this_gpu(of_block), self._read_blocks(), threads, threads):
            parts.append(part)
            reached(len(parts), len(self._blocks))
        return _Points(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _plain(self) -> _Points:
        """The points with all their features. Those within a reach come first."""
        return self._points(COARSEST)

    def _features(self, reach: int) -> np.ndarray:
        return self._plain.X[:, : feature_count(self._channels, reach)]

    def _shaken(self, X: np.ndarray, reach: int) -> np.ndarray:
        """Return the points as if each one's image were a little brighter or darker, since no scale is exact."""
        if not self._finder or reach == COARSEST:
            return X
        is_value = of_flat_image(self._channels, reach) > 0.9
        offsets = _DOUBT_OF_SCALE * np.random.default_rng(0).standard_normal((len(X), 1), np.float32)
        return np.asarray(X + offsets * np.pad(is_value, (0, X.shape[1] - len(is_value))))

    def _training(self, reach: int) -> tuple[tuple[int, float], tuple[int, float]]:
        return _FOR_LABELLED if self._is_dense else _FOR_FAR_STROKES if reach == COARSEST else _FOR_STROKES

    def _chances(self, reach: int) -> np.ndarray:
        """Return how often each point is drawn in training.

        The length of a stroke says little of its class's share. Labelled images show the true shares, but those are
        evened out, so that a doubtful pixel does not follow them.
        """
        points = self._plain
        classes = points.classes.clip(0)

        def of_kind(is_stroke: bool, evening: float) -> np.ndarray:
            weights = points.weights * (points.classes >= 0) * (points.is_stroke == is_stroke)
            weights /= np.maximum(np.bincount(classes, weights)[classes], 1) ** evening
            return np.asarray(weights / (weights.sum() or 1))

        chances = _SHARE_OF_CORRECTIONS * of_kind(True, 0.5) + of_kind(False, _EVENING[reach])
        return np.asarray(chances / chances.sum())

    def _network(self, X: np.ndarray, y: np.ndarray, chances: np.ndarray, number: int) -> Perceptron:
        """Train the first or the second network, by its number from 0."""
        reach = self._choice[0]
        fit = partial(
            fit_perceptron,
            self._shaken(X, reach),
            y,
            len(self._values),
            chances,
            *self._training(reach)[number],
        )
        with stage("learning"):
            return (
                fit() if number or reach or self._is_dense else averaged(list(steps(fit, range(_GUESSERS))))
            )

    @cached_property
    def _choice(self) -> tuple[int, float]:
        """The least reach that held-out labels need; and the mean share of a class's labels that it then gets right.

        Features that reach further than a patch of paint is long would let the network learn where the patches lie.
        """
        points = self._plain
        painted = np.flatnonzero(points.classes >= 0)
        tried = painted[balanced_sample(points.classes[painted], _TRIED_POINTS)]
        y = points.classes[tried]
        chances = self._chances(3)[tried] * (np.bincount(points.classes[painted]) / np.bincount(y))[y]
        folds = folds_of_paint(y, points.patches[tried], points.places[tried])
        lengths = [length for survey in self._surveys for length in survey.patches]

        def score(reach: int) -> tuple[float, float]:
            X = self._shaken(self._features(reach)[tried], reach)
            found = np.empty_like(y)
            for test in (folds == fold for fold in np.unique(folds)):
                rest = chances * ~test if not test.all() else chances
                network = fit_perceptron(X, y, len(self._values), rest, _TRIAL_STEPS, self._training(0)[0][1])
                found[test] = network.scores(X[test].T).argmax(axis=0)
            return _mean_iou(y, found, chances), float(np.mean(np.bincount(y, found == y) / np.bincount(y)))

        reaches = [reach for reach in _REACHES if not reach or 2 << reach <= np.quantile(lengths, 0.75)]
        with stage("choosing the reach"):
            scores = dict(zip(reaches, steps(score, reaches), strict=True))
        best = max(scores.values())[0]
        reach = max(reaches, key=lambda reach: scores[reach][0] - _REACHES[reach])
        # Strokes avoid the hard places. So no reach is known to be enough if none tells even them apart, or if they
        # are too few to be held out whole and brightness does not explain them.
        are_few = len(lengths) < 3 * len(self._values) and self._least_recall(self._by_brightness()) <= 0.9
        reach = reaches[-1] if (best < _UNCLEAR or are_few) and not self._is_dense else reach
        return reach, scores[reach][1]

    @cached_property
    def _first(self) -> tuple[Perceptron, _Points, np.ndarray]:
        """The first network, the points with its context, and that context as (n, levels, classes)."""
        reach = self._choice[0]
        X = self._features(reach)
        first = self._network(X, self._plain.classes, self._chances(reach), 0)
        with stage("learning"):
            points = self._points(reach, first)
        return first, points, points.X[:, X.shape[1] :].reshape(len(X), -1, len(self._values))

    def _by_brightness(self) -> np.ndarray:
        """Return for each point the class whose strokes have the nearest mean brightness, or colour."""
        values = self._plain.X[:, : self._channels].copy()
        # Halfway between two classes' ranks is not halfway between their values.
        for channel, table in zip(values.T, self._shared, strict=False):
            if len(table.edges):
                channel[:] = np.interp(
                    channel, table.ranks[1:], (table.edges - table.edges.mean()) / (table.edges.std() or 1)
                )
        means = np.array([values[self._plain.classes == k].mean(axis=0) for k in range(len(self._values))])
        return np.asarray(squared_distances(values, means).argmin(axis=1))

    def _least_recall(self, found: np.ndarray) -> float:
        """Return the share of its strokes that some classes for the points get right, for the class that does worst."""
        painted = self._plain.classes >= 0
        classes = self._plain.classes[painted]
        return float((np.bincount(classes, found[painted] == classes) / np.bincount(classes)).min())

    def suits_tiles(self) -> bool:
        """Tell whether these are few strokes on wide regions of coarse texture, which single pixels tell poorly."""
        if self._is_dense or len(self._surveys) > 1 or not self._choice[0]:
            return False
        _, points, context = self._first
        rough, smooth = context[:, 0].argmax(axis=1), context[:, -1].argmax(axis=1)
        speckle = (rough != smooth)[points.classes < 0].mean()
        strokes_each = len(self._surveys[0].patches) / len(self._values)
        return bool(
            self._least_recall(smooth) > 0.9
            and speckle > 0.008 * (strokes_each - 1)
            and self._least_recall(self._by_brightness()) <= 0.9
        )

    def _guesses(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a class for every point, and whether it is sure. Brightness decides if it explains the strokes."""
        if self._least_recall(plain := self._by_brightness()) > 0.97:
            return plain, np.ones(len(plain), bool)
        agreed = self._first[2][:, 0] * self._first[2][:, 1]
        return agreed.argmax(axis=1), agreed.max(axis=1) > _SURE * agreed.sum(axis=1)

    def model(self) -> PixelModel:
        reach, held_out = self._choice
        first, points, context = self._first
        is_spread = points.classes < 0
        chances = self._chances(reach)
        if self._is_dense:
            networks = [first, self._network(points.X, points.classes, chances, 1)]
        else:  # strokes show too little, so the pixels whose class is sure count as much
            guesses, is_sure = self._guesses()
            is_sure &= is_spread
            classes = np.where(is_spread, guesses, points.classes)
            networks = [
                self._network(self._features(reach), classes, chances + is_sure / max(is_sure.sum(), 1), 1)
            ]
        known = is_spread if is_spread.any() else ~is_spread
        guard = _guard(
            of_flat_image(self._channels, guard_reach(reach)) < -1,
            self._features(guard_reach(reach))[known],
            context[known, 0].argmax(axis=1),
            points.squares[known],
        )
        return PixelModel(
            list(map(str, class_names(self._values))),
            self._channels,
            networks,
            self._shared,
            guard,
            min(math.prod(survey.shape) for survey in self._surveys),
            reach,
            self._finder,
            learnt_from=[survey.digest for survey in self._surveys],
            held_out_strokes=None if self._is_dense else held_out,
        )


def _stroke_for_zero(surveys: Sequence[Survey]) -> int | None:
    """Return the value of the strokes that stand for the labelled class 0, which cannot be painted as it is."""
    labelled, strokes = (
        {value for survey in surveys if survey.is_dense == kind for value in survey.painted}
        for kind in (True, False)
    )
    if not (others := strokes - labelled) or not labelled:
        return None
    value = _BLACK if max(labelled) >= 1 << 16 else next(k for k in count(1) if k not in labelled)
    if 0 not in labelled or others != {value}:
        names = (
            some(class_names(np.array(sorted(values))), 8)
            for values in (others - {value} or others, labelled)
        )
        raise InputError(
            "the {} of {} are none of the labelled classes, {}; paint each class with its own value{}".format(
                argument("scribbles"),
                *names,
                f", and 0 with {class_names(np.array([value]))[0]}" * (0 in labelled),
            )
        )
    inform(
        f"The {argument('scribbles')} of {class_names(np.array([value]))[0]} count as the labelled class 0."
    )
    return value


def _guard(is_logarithm: np.ndarray, X: np.ndarray, classes: np.ndarray, squares: np.ndarray) -> PixelGuard:
    """Keep as many pixels of a rare class as of a common one, so that an image that is rich in it looks familiar."""
    chosen = balanced_sample(classes, _REFERENCES)
    floors = np.float32(_SMOOTH) * is_logarithm
    X = with_floors(X, floors)
    references = X[chosen] / (scale := X[chosen].std(axis=0) + np.float32(0.1))
    distances = squared_distances(references, references)
    nearest = np.where(squares[chosen, None] == squares[chosen], distances.max(), distances).min(axis=1)
    return PixelGuard(scale, references, float(np.median(nearest)), floors)
