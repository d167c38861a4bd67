"""The model that segments an image, with the tile size that suits it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import attrgetter

import numpy as np

from gputex.backends.registry import Placement
from gputex.core.arrays import Array
from gputex.core.blocks import lengths_of
from gputex.core.errors import InputError
from gputex.core.messages import argument
from gputex.estimators.folds import balanced_sample
from gputex.estimators.guard import TrainingRows, fit_guard
from gputex.estimators.pipelines import classifier_for
from gputex.estimators.steps import reached, spread, stage
from gputex.features.coverage import COVERAGE_DTYPE, blank_for
from gputex.features.maps import check_tile_fits
from gputex.features.sets import FeatureSet
from gputex.models.canvas import Canvas, class_names, too_little_data
from gputex.models.model import Model

from .candidates import (
    SVM,
    Candidate,
    ScribbledTiles,
    feature_weights,
    from_clusters,
    from_scribbles,
    held_out_score,
)
from .survey import CellFeatures, Scribbles, describe_cells, features_at

MOST_FEATURES = 10_000

_TILES = (24, 32, 48, 64, 96, 128)
_SAMPLES = 1000
_GUARD_SAMPLES = 500


def _tiles_to_try(shape: tuple[int, ...], features: FeatureSet) -> list[int]:
    """Return the sizes up to an eighth of the image's mean side, and at least one."""
    least = features.smallest_side
    fitting = [tile for tile in _TILES if tile >= least + 4 and tile <= min(shape)]
    return (
        [tile for tile in fitting if 64 * tile**2 <= shape[0] * shape[1]]
        or fitting[:1]
        or [max(least, min(*shape, 2 * least))]
    )


@dataclass(frozen=True)
class TileTrainer:
    canvases: Sequence[Canvas]
    """The image with the scribbles, or those in which classes are to be found."""

    features: FeatureSet
    """They have their intensity ranges."""

    tile: int | None
    scribbles: Scribbles | None
    classes: int | None
    placement: Placement

    def model(self, for_others: bool) -> Model:
        """Learn the model. ``for_others`` adds the confidence and the guard, which change no vote."""
        if self.features.count > MOST_FEATURES:
            raise InputError(
                f"segmenting takes up to {MOST_FEATURES:,} features, and these are {self.features.count:,}; "
                f"give fewer channels, or other {argument('features')}"
            )
        shapes = sorted((canvas.shape for canvas in self.canvases), key=math.prod)
        usual = shapes[(len(shapes) - 1) // 2]
        tiles = [self.tile] if self.tile else _tiles_to_try(usual, self.features)
        check_tile_fits(usual, tiles[0])
        with stage("learning"):
            best = self._best_candidate(tiles)
        if best is None and self.scribbles:
            raise too_little_data(self.features, f"round some class's {argument('scribbles')}")
        if best is None:
            raise InputError(
                f"the image cannot hold {self.classes} classes: each needs a tile of its own, of {tiles[0]}×{tiles[0]} "
                f"pixels with data, that is unlike the others; give fewer {argument('classes')}"
            )
        return self._fitted(best, for_others)

    def _best_candidate(self, tiles: Sequence[int]) -> Candidate | None:
        """Try two sizes at a time, for the sake of threads and memory, until larger ones would only blur."""
        found: list[Candidate] = []
        for start in range(0, len(tiles), 2):
            reached(start, len(tiles))
            if found and found[0].blur_at(tiles[start]) > found[0].expected_error:
                break
            some = tiles[start : start + 2]
            new = self._with_scribbles(some, self.scribbles) if self.scribbles else self._with_clusters(some)
            found = sorted([*found, *filter(None, new)], key=attrgetter("expected_error"))[:1]
        reached(len(tiles), len(tiles))
        return next(iter(found), None)

    def _with_scribbles(self, tiles: Sequence[int], scribbles: Scribbles) -> Iterator[Candidate | None]:
        def candidate(task: tuple[CellFeatures, Array]) -> Candidate | None:
            survey, centred = task
            whole = np.isfinite(centred).all(axis=1)
            scribbled = ScribbledTiles(centred[whole], scribbles.classes[whole], scribbles.points[whole])
            if len(np.unique(scribbled.classes)) < len(scribbles.values) or not len(survey.features):
                return None
            return from_scribbles(survey, self.features, scribbled)

        one_of_each = scribbles.points[np.unique(scribbles.classes, return_index=True)[1]]
        surveys = [
            describe_cells(self.canvases, self.features, tile, one_of_each, self.placement) for tile in tiles
        ]
        centred = features_at(self.canvases[0], scribbles.points, self.features, tiles, self.placement)
        return spread(candidate, zip(surveys, centred, strict=True))

    def _with_clusters(self, tiles: Sequence[int]) -> Iterator[Candidate | None]:
        """Nothing says whether brightness matters, so it is tried with it and without."""
        count, kinds = self.classes or 0, {family.family == "intensity" for family in self.features.families}

        def candidate(task: tuple[CellFeatures, float]) -> Candidate | None:
            survey, brightness = task
            share_usable = len(survey.features) / sum(
                math.prod(lengths_of(patch.grown(0))) for patch in survey.patches
            )
            pixels = sum(math.prod(canvas.shape) for canvas in self.canvases)
            whole_tiles = share_usable * pixels / survey.cells.tile**2
            has_room = count <= min(whole_tiles, len(survey.features))
            return from_clusters(survey, self.features, count, brightness) if has_room else None

        surveys = [
            describe_cells(self.canvases, self.features, tile, np.empty((0, 2), int), self.placement)
            for tile in tiles
        ]
        if tiles[0] <= (self.tile or _TILES[0]) and not any(len(survey.features) for survey in surveys):
            raise too_little_data(self.features)
        return spread(candidate, product(surveys, (0.1, 1e-9)[: len(kinds)]))

    def _fitted(self, candidate: Candidate, for_others: bool) -> Model:
        (numbers, classes), tile = candidate.sure(_SAMPLES), candidate.survey.cells.tile
        X, places = candidate.survey.features[numbers], candidate.survey.places()[numbers]
        if candidate.scribbled:
            X, classes = np.r_[X, candidate.scribbled.features], np.r_[classes, candidate.scribbled.classes]
            places = np.r_[places, candidate.scribbled.points]
        y = class_names(self.scribbles.values)[classes] if self.scribbles else classes + 1
        # Tiles overlap, so they are held out by neighbourhood.
        groups = np.unique(places // (2 * tile), axis=0, return_inverse=True)[1].ravel()
        svm = classifier_for(
            self.features, **SVM, feature_weights=feature_weights(self.features), probability=for_others
        )
        held_out = candidate.scribbled and held_out_score(candidate.scribbled, self.features)
        fitted = svm.in_few_directions().fit(X, y, groups=groups).fitted()
        model = Model(self.features, fitted, tile, smoothing=candidate.spread, held_out_strokes=held_out)
        if not for_others:
            return model
        coverage = np.zeros(len(y), COVERAGE_DTYPE)
        coverage["valid"] = tile * tile
        known = TrainingRows(X, y, groups, coverage).take(balanced_sample(y, _GUARD_SAMPLES))
        return replace(model, guard=fit_guard(known, self.features, blank_for(self.features)))
