"""Labelling a survey: a guess from scribbles or from k-means, then rounds of learning from its own sure parts."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from gputex.core.arrays import Array
from gputex.estimators.folds import balanced_sample
from gputex.estimators.preferences import scaling_blocks
from gputex.estimators.scaling import fit_scaling
from gputex.estimators.svm import TextureSVC
from gputex.features.sets import FeatureSet
from gputex.models.canvas import folds_of_paint
from gputex.models.votes import SPREAD, blurred, smoothed

from .survey import CellFeatures

SVM = {"C": 1.0, "whiten": 0.8, "solver": "sklearn", "class_weight": "balanced"}
"""These settings are forgiving, since some of the SVM's labels are its own mistakes."""

_COMPONENTS = 100
_CLUSTERED = 40
_ROUNDS = 3
_SAMPLES = 600
_SURE_SPREAD, _SURE_SHARE = 1.25, 0.6
"""A cell is sure if it has this share of the votes, when they are smoothed this much more widely than usual."""

_SPREADS = (SPREAD, SPREAD / 2, SPREAD / 4)
_TOLERABLE_LOSS = 0.05
_BORDER_COST = 0.12
"""This share of the pixels within a tile's width along a border is likely to be wrong."""


class ScribbledTiles(NamedTuple):
    """The tiles that are centred on scribbles."""

    features: np.ndarray
    classes: np.ndarray
    points: np.ndarray


@dataclass(frozen=True)
class Candidate:
    survey: CellFeatures
    scribbled: ScribbledTiles | None
    votes: np.ndarray
    """Each of the (patches, rows, columns) cells has a class, or -1 if it is not usable."""

    class_count: int
    spread: float = SPREAD

    def sure(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of about ``most`` cells whose neighbours agree, and their classes."""
        shares = smoothed(self.votes, self.class_count, self.survey.cells, _SURE_SPREAD * self.spread)
        shares = shares[self.survey.usable]
        votes = self.votes[self.survey.usable]
        # Smoothing gnaws at small regions, and every round would learn to take more of them. So a class's share is
        # measured against what it reaches in the midst of its own votes.
        for number in np.unique(votes):
            shares[:, number] /= np.quantile(shares[votes == number, number], 0.8) ** 2
        classes = shares.argmax(axis=1)
        sure = shares.max(axis=1) > _SURE_SHARE * shares.sum(axis=1)
        if not self.scribbled:  # nothing else would keep a scattered cluster alive
            scattered = ~np.isin(votes, classes[sure])
            classes = np.where(scattered, votes, classes)
            sure = sure | scattered
        numbers = np.flatnonzero(sure)
        numbers = numbers[balanced_sample(classes[numbers], max(most, 20 * self.class_count))]
        return numbers, classes[numbers]

    @cached_property
    def _labels(self) -> np.ndarray:
        shares = smoothed(self.votes, self.class_count, self.survey.cells, _SURE_SPREAD * self.spread)
        return np.where(self.survey.usable, shares.argmax(axis=3), -1)

    def blur_at(self, tile: int) -> float:
        """Return the share of the pixels that tiles of this size are likely to get wrong along class borders."""
        labels = self._labels
        pairs = [(labels[:, 1:], labels[:, :-1]), (labels[:, :, 1:], labels[:, :, :-1])]
        borders = sum(np.count_nonzero((a != b) & (np.minimum(a, b) >= 0)) for a, b in pairs)
        return float(_BORDER_COST * borders * tile / self.survey.cells.stride / len(self.survey.features))

    @cached_property
    def lost(self) -> float:
        """Return the mean share of a class's scribbles that end up in another, or the share of clusters that vanish."""
        labels = self._labels[self.survey.usable]
        if not self.scribbled:
            return float((np.bincount(labels, minlength=self.class_count) == 0).mean())
        classes = self.scribbled.classes
        numbers = self.survey.numbers_at(self.scribbled.points)
        missed = (numbers >= 0) & (labels[numbers] != classes)
        surveyed = np.maximum(np.bincount(classes, numbers >= 0), 1)
        return float((np.bincount(classes, missed) / surveyed).mean())

    @cached_property
    def expected_error(self) -> float:
        """Guess the share of wrong pixels. Small tiles vote noisily; large ones blur, and lose classes."""
        noise = (self._labels != self.votes)[self.survey.usable].mean()
        return float(noise + self.blur_at(self.survey.cells.tile) + self.lost)


def feature_weights(features: FeatureSet, brightness: float = 0.1) -> np.ndarray:
    """Return weights that give each family the same variance, but intensities a share of it, as lighting varies."""
    sizes = np.array([family.count for family in features.families])
    shares = np.array([brightness if family.family == "intensity" else 1 for family in features.families])
    return np.repeat(np.sqrt(shares / sizes * sizes.sum() / shares.sum()), sizes)


def _reduced(features: FeatureSet, weights: np.ndarray, X: np.ndarray) -> Array:
    """Return the leading principal components, with a mean variance of 1."""
    offset, scale = fit_scaling(X, "standard", scaling_blocks(features), weights)
    Z = np.subtract(X, offset, out=np.empty(X.shape, np.float32))
    Z /= scale
    vectors, values, _ = randomized_svd(Z, min(_COMPONENTS, *Z.shape), n_iter=2, random_state=0)
    return (vectors * values / (np.sqrt(np.square(values).mean() / len(Z)) or 1)).astype(np.float64)


def _on_grid(usable: np.ndarray, values: np.ndarray, elsewhere: float) -> np.ndarray:
    grid = np.full((*usable.shape, *values.shape[1:]), elsewhere, values.dtype)
    grid[usable] = values
    return grid


def _after_rounds(candidate: Candidate, Z: np.ndarray) -> Candidate:
    """Retrain on the candidate's sure cells a few times. ``Z`` has the survey's cells, then the scribbled tiles."""
    usable = candidate.survey.usable
    cells = len(candidate.survey.features)
    scribbled = candidate.scribbled.classes if candidate.scribbled else np.empty(0, int)
    for _ in range(_ROUNDS):
        numbers, classes = candidate.sure(_SAMPLES)
        svm = TextureSVC(**SVM, gamma="wide", scaling="none")  # type: ignore[arg-type]
        votes = svm.fit(np.r_[Z[numbers], Z[cells:]], np.r_[classes, scribbled]).predict(Z[:cells])
        if not candidate.scribbled and len(np.unique(votes)) < candidate.class_count:
            break
        candidate = replace(candidate, votes=_on_grid(usable, votes, -1))
    return candidate


def _refined(candidate: Candidate, Z: np.ndarray) -> Candidate:
    """Return the candidate after its rounds, smoothed less if the usual would wipe out a class of small regions."""
    found = []
    for spread in _SPREADS:
        found.append(_after_rounds(replace(candidate, spread=spread), Z))
        if found[-1].lost <= _TOLERABLE_LOSS:
            break
    return min(found, key=attrgetter("expected_error"))


def _first_guess(Z: np.ndarray, classes: np.ndarray) -> TextureSVC:
    """Fit a nearly linear SVM. With any other, the overlapping tiles of a short stroke would match only themselves."""
    return TextureSVC(gamma=0.05 / Z.shape[1], scaling="none", solver="sklearn", class_weight="balanced").fit(
        Z, classes
    )


def held_out_score(scribbled: ScribbledTiles, features: FeatureSet) -> float | None:
    """Return the mean share of a class's scribbles that the first guess gets right while they are held out."""
    classes = scribbled.classes
    if np.bincount(classes).min() < 3:
        return None
    Z = _reduced(features, feature_weights(features), scribbled.features)
    folds = folds_of_paint(classes, classes, scribbled.points)
    is_right = np.zeros(len(classes), bool)
    for test in (folds == fold for fold in np.unique(folds)):
        is_right[test] = _first_guess(Z[~test], classes[~test]).predict(Z[test]) == classes[test]
    return float(np.mean(np.bincount(classes, is_right) / np.bincount(classes)))


def from_scribbles(survey: CellFeatures, features: FeatureSet, scribbled: ScribbledTiles) -> Candidate:
    cells = len(survey.features)
    Z = _reduced(features, feature_weights(features), np.r_[survey.features, scribbled.features])
    svm = _first_guess(Z[cells:], scribbled.classes)
    votes = _on_grid(survey.usable, svm.predict(Z[:cells]), -1)
    return _refined(Candidate(survey, scribbled, votes, len(svm.classes_)), Z)


def from_clusters(
    survey: CellFeatures, features: FeatureSet, count: int, brightness: float
) -> Candidate | None:
    """Return a candidate that starts from ``count`` k-means clusters, or None if the cells are of fewer kinds."""
    Z = _reduced(features, feature_weights(features, brightness), survey.features)
    grid = _on_grid(survey.usable, Z[:, :_CLUSTERED], 0)
    smooth = blurred(grid, survey.usable, survey.cells, SPREAD)[survey.usable]
    if len(np.unique(smooth[:, :3].round(4), axis=0)) < count:
        return None
    with threadpool_limits(1, "openmp"):  # its sums would depend on the threads
        clusters = KMeans(count, n_init=5, random_state=0).fit_predict(smooth)
    by_size = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))
    return _refined(Candidate(survey, None, _on_grid(survey.usable, by_size[clusters], -1), count), Z)
