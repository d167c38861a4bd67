"""Learning a `PixelModel` from strokes or from labelled images, and telling where tiles would do better."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gputex.backends.backend import Backend
from gputex.backends.cards import on_this_gpu
from gputex.backends.registry import Placement, with_backend
from gputex.backends.threads import mapped, thread_count
from gputex.core.arrays import Array, to_host
from gputex.core.batch import Box, ImageBatch, has_data
from gputex.core.blocks import boxes_of, relative_to, starts_of
from gputex.core.messages import argument, warn
from gputex.estimators.folds import balanced_sample
from gputex.estimators.kernels import squared_distances
from gputex.estimators.perceptron import Perceptron, fit_perceptron
from gputex.estimators.steps import reached, stage
from gputex.models.canvas import NO_CLASS, Example, check_classes, check_not_too_many, class_names, counts_of

from .array import Planes
from .features import at_points, describe, grid_in, values_at
from .model import BLOCK_SIDE, PixelGuard, PixelModel, context_box, context_of, needed_by
from .ranking import digests_of_sample, own_tables, ranked, shared_tables

_MOST_BLOCKS = 48
_PAINTED_POINTS, _SPREAD_POINTS = 48_000, 20_000
_REFERENCES = 1500
_SURE = 0.8
_FOR_STROKES, _FOR_LABELLED = ((120, 0.6), (600, 0.7)), ((1200, 0.3), (1500, 0.3))
"""The steps and the noise of the first and the second training. Strokes are soon learnt by heart."""


class Survey(NamedTuple):
    """What a first look at an example finds."""

    example: Example
    shape: tuple[int, ...]
    sample: Array
    blocks: list[tuple[Box, Counter[int]]]
    """Those with paint on data, each with its pixels by value."""

    painted: Counter[int]
    strokes: int


def survey(example: Example, is_dense: bool) -> Survey:
    """Unless the paint ``is_dense``, its 0 is no class."""
    from scipy.ndimage import label

    blocks, painted, strokes = [], Counter[int](), 0
    with example() as (canvas, paint):
        for block in boxes_of(canvas.shape, (BLOCK_SIDE, BLOCK_SIDE)):
            values = paint(block)
            if (is_painted := values != (NO_CLASS if is_dense else 0)).any():
                painted += counts_of(values[is_painted])
                check_not_too_many(painted, _option(is_dense))
                blocks.append((block, counts_of(values[is_painted & has_data(canvas.read_inside(block))])))
                strokes += 0 if is_dense else label(is_painted, np.ones((3, 3)))[1]
        if not is_dense and max(painted.values(), default=0) > 0.8 * math.prod(canvas.shape):
            warn(
                f"One class of the {argument('scribbles')} covers most of the image. If it is their background, "
                "make it 0 or transparent."
            )
        return Survey(
            example,
            canvas.shape,
            canvas.sample,
            [found for found in blocks if found[1]],
            painted,
            strokes,
        )


def _option(is_dense: bool) -> str:
    return argument("labelled" if is_dense else "scribbles")


class _Points(NamedTuple):
    X: Array
    """(n, features)."""

    classes: Array
    """-1 for the points that are spread over the images, whatever is painted there."""

    weights: Array
    """How many pixels each stands for."""

    squares: Array
    """A number for each part of an image. Points in different ones have little in common."""


class PixelTrainer:
    def __init__(
        self, surveys: Sequence[Survey], is_dense: bool, shares_ranks: bool, placement: Placement
    ) -> None:
        """With ``shares_ranks``, a value means the same in every image."""
        self._surveys, self._is_dense, self._placement = surveys, is_dense, placement
        painted = sum((found.painted for found in surveys), Counter[int]())
        blocks = [(found, *block) for found in surveys for block in found.blocks]
        check_not_too_many(painted, _option(is_dense))
        check_classes(painted, (value for *_, counts in blocks for value in counts), _option(is_dense))
        self._values = np.array(sorted(painted))
        self._training = _FOR_LABELLED if is_dense else _FOR_STROKES
        self._tables = shared_tables([found.sample for found in surveys]) if shares_ranks else []
        # Of too many blocks, each class keeps some of those in which it is the rarest.
        rarest = np.array([min(counts, key=painted.__getitem__) for *_, counts in blocks])
        self._blocks = [blocks[k] for k in np.sort(balanced_sample(rarest, _MOST_BLOCKS))]

    def _read_blocks(self) -> Iterator[tuple[int, ImageBatch, Array]]:
        """Each block's number, the pixels that it needs, and its paint. An image is opened once for all its blocks."""
        for _, group in groupby(enumerate(self._blocks), lambda numbered: id(numbered[1][0])):
            numbered = list(group)
            with numbered[0][1][0].example() as (canvas, paint):
                for number, (_, block, _) in numbered:
                    yield number, canvas.read_inside(needed_by(block, canvas.shape)), paint(block)

    def _points_in(
        self, network: Perceptron | None, read: tuple[int, ImageBatch, Array], backend: Backend
    ) -> _Points:
        """With a network, the features are followed by its context."""
        number, pixels, values = read
        (found, block, counts), random = self._blocks[number], np.random.default_rng(number)
        region, box = needed_by(block, found.shape), context_box(block, found.shape)
        valid = has_data(pixels)
        features: list[Planes] = describe(
            backend, ranked(backend, pixels, region, self._tables or own_tables(found.sample), valid), box
        )
        features += context_of(backend, network, features, box) if network else []

        spread = grid_in(block, max(math.isqrt(values.size * len(self._blocks) // _SPREAD_POINTS), 1))
        parts = [(spread[values_at(valid, region, spread)], -1, 1.0)]
        most = max(_PAINTED_POINTS // (len(self._blocks) * len(self._values)), 100)
        for value, count in counts.items():
            places = np.flatnonzero((values == value) & valid[relative_to(block, region)])
            places = random.choice(places, min(most, count), replace=False)
            points = np.column_stack(np.divmod(places, values.shape[1])) + starts_of(block)
            parts.append((points, int(np.searchsorted(self._values, value)), count / len(places)))
        points, sizes = np.concatenate([part[0] for part in parts]), [len(part[0]) for part in parts]
        classes, weights = (np.repeat([part[k] for part in parts], sizes) for k in (1, 2))
        halves = (2 * (points - starts_of(block)) // values.shape) @ (2, 1)
        return _Points(to_host(at_points(backend, features, points)).T, classes, weights, 4 * number + halves)

    def _points(self, network: Perceptron | None) -> _Points:
        def of_block(read: tuple[int, ImageBatch, Array]) -> _Points:
            return with_backend(placement, partial(self._points_in, network, read))

        placement = self._placement._replace(n_jobs=1) if self._blocks[1:] else self._placement
        threads, parts = thread_count(self._placement.n_jobs), []
        for part in mapped(on_this_gpu(of_block), self._read_blocks(), threads, threads):
            parts.append(part)
            reached(len(parts), len(self._blocks))
        return _Points(*map(np.concatenate, zip(*parts, strict=True)))

    def _chances(self, points: _Points) -> Array:
        """Labelled images show the classes' true shares. The length of a stroke says little of them."""
        weights = points.weights * (points.classes >= 0)
        totals = np.bincount(points.classes.clip(0), weights)[points.classes.clip(0)]
        chances = weights if self._is_dense else weights / np.sqrt(np.maximum(totals, 1))
        return chances / chances.sum()

    @cached_property
    def _first(self) -> tuple[Perceptron, _Points, Array]:
        """The first network, the points with its context, and that context as (n, levels, classes)."""
        with stage("learning"):
            plain, count = self._points(None), len(self._values)
            first = fit_perceptron(plain.X, plain.classes, count, self._chances(plain), *self._training[0])
            points = self._points(first)
        return first, points, points.X[:, plain.X.shape[1] :].reshape(len(plain.X), -1, count)

    def _by_brightness(self) -> Array:
        """For each point, the class whose strokes have the nearest mean brightness, or colour."""
        points = self._first[1]
        values = points.X[:, : len(self._surveys[0].sample)]
        means = np.array([values[points.classes == k].mean(axis=0) for k in range(len(self._values))])
        return squared_distances(values, means).argmin(axis=1)

    def _least_recall(self, found: Array) -> float:
        """The share of its strokes that some classes for the points get right, for the class that does worst."""
        classes = self._first[1].classes
        painted = classes >= 0
        return float(
            (np.bincount(classes[painted], (found == classes)[painted]) / np.bincount(classes[painted])).min()
        )

    def suits_tiles(self) -> bool:
        """Whether these are few strokes on wide regions of coarse texture, which single pixels tell poorly."""
        if self._is_dense or len(self._surveys) > 1:
            return False
        _, points, context = self._first
        rough, smooth = context[:, 0].argmax(axis=1), context[:, -1].argmax(axis=1)
        speckle = (rough != smooth)[points.classes < 0].mean()
        strokes_each = self._surveys[0].strokes / len(self._values)
        return bool(
            self._least_recall(smooth) > 0.9
            and speckle > 0.008 * (strokes_each - 1)
            and self._least_recall(self._by_brightness()) <= 0.9
        )

    def _guesses(self) -> tuple[Array, Array]:
        """A class for every point, and whether it is sure. Brightness decides if that alone explains the strokes."""
        if self._least_recall(plain := self._by_brightness()) > 0.97:
            return plain, np.ones(len(plain), bool)
        agreed = self._first[2][:, 0] * self._first[2][:, 1]
        return agreed.argmax(axis=1), agreed.max(axis=1) > _SURE * agreed.sum(axis=1)

    def model(self) -> PixelModel:
        (first, points, _), count = self._first, len(self._values)
        X, chances = points.X[:, : first.weights[0].shape[1]], self._chances(points)
        with stage("learning"):
            if self._is_dense:
                networks = [
                    first,
                    fit_perceptron(points.X, points.classes, count, chances, *self._training[1]),
                ]
            else:  # strokes show too little, so the pixels whose class is sure count as much
                guesses, is_sure = self._guesses()
                is_sure &= points.classes < 0
                classes = np.where(points.classes < 0, guesses, points.classes)
                chances = chances + is_sure / max(is_sure.sum(), 1)
                networks = [fit_perceptron(X, classes, count, chances, *self._training[1])]
        samples, spread = [found.sample for found in self._surveys], points.classes < 0
        return PixelModel(
            list(map(str, class_names(self._values))),
            len(samples[0]),
            networks,
            self._tables,
            _guard(X[spread], points.squares[spread]) if spread.any() else _guard(X, points.squares),
            min(math.prod(found.shape) for found in self._surveys),
            learnt_from=[digests_of_sample(sample)[0] for sample in samples],
        )


def _guard(X: Array, squares: Array) -> PixelGuard:
    chosen, scale = balanced_sample(squares, _REFERENCES), X.std(axis=0) + np.float32(0.01)
    references, squares = X[chosen] / scale, squares[chosen]
    distances = squared_distances(references, references)
    nearest = np.where(squares[:, None] == squares, distances.max(), distances).min(axis=1)
    return PixelGuard(scale, references, float(np.median(nearest)))
