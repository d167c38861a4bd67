"""What a model of any kind knows of its training samples, so that it can tell those that it cannot judge."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module
from gputex.core.checks import truth_value, whole_number
from gputex.features.blank import NOTHING_BLANK, Blank
from gputex.features.coverage import mostly_outside
from gputex.features.sets import FeatureSet

from .causes import Cause
from .fitted import ArrayLoader
from .folds import held_out, some_of_each
from .kernels import row_blocks, squared_distances, squared_norms
from .preferences import space_settings
from .scaling import moments
from .space import Space, fit_space
from .steps import steps

MOST_REFERENCES = 4000
_ENOUGH_HELD_OUT = 750
_FIRST_REFERENCES = 64
_WHITEN = 0.1


class Known(NamedTuple):
    """Training samples."""

    X: Array
    classes: Array
    """All the same for a regression."""

    groups: Array
    coverage: Array

    def take(self, which: Array) -> "Known":
        return Known(*(values[which] for values in self))


@dataclass(frozen=True)
class Guard:
    least_pixels: int
    """Those of the smallest training sample."""

    needed_pixels: int
    """A sample with fewer is too small."""

    checks_range: bool
    """Not if the training samples themselves often lay outside."""

    blank: Blank
    space: Space
    references: Array
    """Training samples in that space, in random order. With none, no sample is too far."""

    reach: float
    """The largest squared distance from the nearest of them at which a sample is familiar."""

    @classmethod
    def restored(cls, header: Mapping[str, Any], count: int, load: ArrayLoader) -> Self:
        columns, reach = load("blank_columns", None, whole=True), header["reach"]
        if not (
            isinstance(reach, float) and 0 <= reach < math.inf and ((columns >= 0) & (columns < count)).all()
        ):
            raise ValueError("its guard is impossible")
        return cls(
            whole_number(header["least_pixels"], "its smallest sample", 0, 1 << 62),
            whole_number(header["needed_pixels"], "its least sample", 0, 1 << 62),
            truth_value(header["checks_range"], "its range check"),
            Blank(columns, load("blank_values", len(columns))),
            Space.restored(load, count, header["whitened"]),
            load("references", None, count),
            reach,
        )

    def header(self) -> dict[str, Any]:
        limits = {
            name: getattr(self, name) for name in ("least_pixels", "needed_pixels", "checks_range", "reach")
        }
        return {**limits, "whitened": bool(self.space.whitening.size)}

    def arrays(self) -> dict[str, Array]:
        blank = {"blank_columns": self.blank.columns, "blank_values": self.blank.values}
        return {**self.space.arrays(), "references": self.references, **blank}

    def causes(self, X: Array, coverage: Array) -> Array:
        """A `Cause` for each row on the host. One with NaN has no answer to withhold."""
        causes, finite = np.full(len(X), Cause.NONE), np.isfinite(X).all(axis=1)
        causes[finite] = self.causes_with_coverage(self.causes_by_features(X[finite]), coverage[finite])
        return causes

    def causes_by_features(self, X: Array) -> Array:
        """For finite rows of any array module."""
        xp = array_module(X)
        far = xp.zeros(len(X), bool)
        if len(self.references):
            for rows in row_blocks(len(X), X.shape[1] + len(self.references) // 2, xp):
                far[rows] = self._beyond_reach(self.space.place(X[rows]))
        return xp.where(self.blank.matches(X), Cause.BLANK.value, far * Cause.UNFAMILIAR.value)

    def causes_with_coverage(self, by_features: Array, coverage: Array) -> Array:
        causes = np.where(mostly_outside(coverage) & self.checks_range, Cause.OUT_OF_RANGE, by_features)
        causes = np.where(coverage["valid"] < self.needed_pixels, Cause.SMALL, causes)
        return np.where(coverage["other_origin"], Cause.OTHER_ORIGIN, causes)

    @cached_property
    def _norms(self) -> Array:
        return squared_norms(self.references)

    def _beyond_reach(self, Z: Array) -> Array:
        """One near reference is enough, and most samples meet one among the first few. A GPU takes all at once."""
        xp = array_module(Z)
        references, norms = resident(xp, self.references), resident(xp, self._norms)
        if xp is not np:
            return ~(squared_distances(Z, references, norms).min(axis=1) <= self.reach)
        far, start = np.ones(len(Z), bool), 0
        while far.any() and start < len(references):
            some = slice(start, start := max(2 * start, _FIRST_REFERENCES))
            far[far.copy()] = ~(
                squared_distances(Z[far], references[some], norms[some]).min(axis=1) <= self.reach
            )
        return far


def stray_blanks(known: Known, blank: Blank) -> Array:
    """Which samples are blank in a class where that is not usual."""
    is_blank, codes = blank.matches(known.X), np.unique(known.classes, return_inverse=True)[1]
    blanks, sizes = np.bincount(codes, is_blank), np.bincount(codes)
    return is_blank & ~((blanks == sizes) | ((blanks >= 3) & (10 * blanks >= sizes)))[codes]


def _distances(known: Known, settings: Mapping[str, Any], test: Array) -> Array:
    """From held-out samples of known classes to the nearest of the others, as shares of the total variance."""
    space, Z = fit_space(known.X[~test], known.classes[~test], settings)
    test = test & np.isin(known.classes, known.classes[~test])
    tested, norms = space.place(known.X[test]), squared_norms(Z)
    nearest = [
        squared_distances(tested[rows], Z, norms).min(axis=1) for rows in row_blocks(len(tested), len(Z))
    ]
    return np.concatenate([[], *nearest]) / (moments(Z)[1].sum() or np.inf)


def reach_of(distances: Array, classes: Array) -> float:
    """Well beyond nearly all of them, whatever a few outliers do, and generous where there are few.

    Without classes, the samples fill one range and not several islands, and new ones stray further.
    """
    usual, rare = np.quantile(distances, 0.95, method="higher"), np.quantile(distances, 0.995, method="lower")
    return float(
        max(2.4 * usual, 1.5 * rare)
        * (1 + 2 / len(distances))
        * (1.4 if (classes == classes[0]).all() else 1)
    )


def _needed_pixels(least: int, features: FeatureSet) -> int:
    """Half; or up to three quarters where the features' margins take most of a sample, and a cut leaves little."""
    margin = (features.at_full_size.smallest_side - 1) / max(
        math.sqrt(least) if features.ndim == 2 else math.cbrt(least), 1
    )
    return math.ceil(least * min(max(0.4 + 0.6 * margin, 0.5), 0.75))


def fit_guard(known: Known, features: FeatureSet, blank: Blank) -> Guard:
    regular = np.flatnonzero(~stray_blanks(known, blank))
    coverage = known.coverage[regular]
    chosen = regular[some_of_each(known.classes[regular], MOST_REFERENCES)]
    known = known.take(np.random.default_rng(0).permutation(chosen))
    settings = {**space_settings(features), "scaling": "standard", "whiten": _WHITEN}
    folds = held_out(known.groups, known.classes, _ENOUGH_HELD_OUT)
    distances = np.concatenate([[], *steps(partial(_distances, known, settings), folds)])
    distances = distances[distances > 1e-9]  # a twin says nothing of how far new samples lie
    space, Z = fit_space(known.X, known.classes, settings)
    least, outside = int(coverage["valid"].min()), mostly_outside(coverage)
    return Guard(
        least,
        _needed_pixels(least, features),
        bool(outside.mean() <= 0.05 or outside.sum() == 1),
        NOTHING_BLANK if blank.matches(known.X).any() else blank,
        space,
        Z if len(distances) else Z[:0],
        reach_of(distances, known.classes) * float(moments(Z)[1].sum()) if len(distances) else 0.0,
    )
