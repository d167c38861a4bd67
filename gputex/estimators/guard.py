"""The guard: what a model of any kind keeps of its training samples, to tell the samples that it cannot judge."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gputex.backends.backend import resident
from gputex.core.answers import Cause
from gputex.core.arrays import Array, array_module, to_host
from gputex.core.checks import truth_value, whole_number
from gputex.features.coverage import NOTHING_BLANK, Blank, mostly_outside
from gputex.features.sets import FeatureSet

from .folds import balanced_sample, held_out
from .kernels import row_blocks, squared_distances, squared_norms
from .preferences import space_settings
from .space import AnySpace, ArrayLoader, Subspace, fit_space, is_worth_reducing, restored_space
from .steps import spread, steps

_MOST_REFERENCES = 4000
_ENOUGH_HELD_OUT = 750
_FIRST_REFERENCES = 64
_WHITEN = 0.02

_NEIGHBOURS = 3
_SPREADS = (0.25, 4)
"""A reference's spread is held between these multiples of the median, so that an outlier vouches for little."""

_Reach: TypeAlias = Callable[[np.ndarray], float]
_Limits: TypeAlias = tuple[AnySpace, np.ndarray, np.ndarray, float, np.ndarray | None]
"""The last five fields of a `Guard`."""


class TrainingRows(NamedTuple):
    """The features of the training samples, with the class, the group and the coverage of each."""

    X: Array
    classes: np.ndarray
    """For a regression, all samples have the same class."""

    groups: np.ndarray
    coverage: np.ndarray

    def take(self, which: np.ndarray) -> "TrainingRows":
        return TrainingRows(*(values[which] for values in self))


@dataclass(frozen=True)
class Guard:
    least_pixels: int
    """The smallest training sample had this many pixels."""

    needed_pixels: int
    """A sample with fewer pixels is too small."""

    checks_range: bool
    """Samples mostly outside the range of grey values are withheld, unless training samples often were so too."""

    blank: Blank
    space: AnySpace
    """Distances are measured in this space: the guard's own, or the very `Subspace` of its model."""

    references: np.ndarray
    """These are training samples in that space, in random order. With none, no sample is too far."""

    spreads: np.ndarray
    """Each reference has the mean squared distance to its own nearest. Before model format 4, all are 1."""

    reach: float
    """A sample is familiar if its squared distance from some reference is at most this many of that one's spreads."""

    outside: np.ndarray | None = None
    """For a subspace, these are the references' squared distances from it, which add to every distance."""

    @classmethod
    def restored(cls, header: Mapping[str, Any], count: int, load: ArrayLoader, of_model: Any) -> Self:
        columns = load("blank_columns", None, whole=True)
        reach = header["reach"]
        are_columns = ((columns >= 0) & (columns < count)).all()
        if not (isinstance(reach, float) and 0 <= reach < math.inf and are_columns):
            raise ValueError("its guard is impossible")
        space = of_model
        if header.get("space") != "shared":
            space = restored_space(load, count, whitened=header["whitened"], reduced="space" in header)
        references = load("references", None, space.dimensions)
        spreads = load("spreads", len(references)) if header.get("has_spreads") else np.ones(len(references))
        if (spreads <= 0).any():
            raise ValueError("its guard's spreads are impossible")
        return cls(
            whole_number(header["least_pixels"], "its smallest sample", 0, 1 << 62),
            whole_number(header["needed_pixels"], "its least sample", 0, 1 << 62),
            truth_value(header["checks_range"], "its range check"),
            Blank(columns, load("blank_values", len(columns))),
            space,
            references,
            spreads,
            reach,
            load("outside", len(references)) if "space" in header else None,
        )

    def header(self, of_model: AnySpace | None) -> dict[str, Any]:
        names = ("least_pixels", "needed_pixels", "checks_range", "reach")
        limits = {name: getattr(self, name) for name in names}
        reduced = {} if self.outside is None else {"space": "shared" if self.space is of_model else "reduced"}
        local = {"has_spreads": True} if self._has_spreads else {}
        return {**limits, "whitened": "whitening" in self.space.arrays(), **reduced, **local}

    def arrays(self, of_model: AnySpace | None) -> dict[str, np.ndarray]:
        blank = {"blank_columns": self.blank.columns, "blank_values": self.blank.values}
        outside = {} if self.outside is None else {"outside": self.outside}
        spreads = {"spreads": self.spreads} if self._has_spreads else {}
        space = {} if self.space is of_model else self.space.arrays()
        return {**space, "references": self.references, **blank, **outside, **spreads}

    def causes(self, X: Array, coverage: np.ndarray) -> np.ndarray:
        """Return a `Cause` for each finite row, on the host."""
        return self.causes_with_coverage(to_host(self.causes_by_features(X)), coverage)

    def causes_by_features(self, X: Array, located: tuple[Array, Array] | None = None) -> Array:
        """Return the `Cause` of each finite row of any array module. ``located`` is ``space.locate(X)``, if known."""
        xp = array_module(X)
        far = xp.zeros(len(X), bool)
        if len(self.references):
            for rows in row_blocks(len(X), X.shape[1] + len(self.references) // 2, xp):
                block = [part[rows] for part in located] if located else self.space.locate(X[rows])
                far[rows] = self._beyond_reach(*block)
        return xp.where(self.blank.matches(X), Cause.BLANK.value, far * Cause.UNFAMILIAR.value)

    def causes_with_coverage(self, by_features: np.ndarray, coverage: np.ndarray) -> np.ndarray:
        causes = np.where(mostly_outside(coverage) & self.checks_range, Cause.OUT_OF_RANGE, by_features)
        causes = np.where(coverage["valid"] < self.needed_pixels, Cause.SMALL, causes)
        return np.where(coverage["other_origin"], Cause.OTHER_ORIGIN, causes)

    @property
    def _has_spreads(self) -> bool:
        return bool((self.spreads != 1).any())

    @cached_property
    def _norms(self) -> Array:
        return squared_norms(self.references) + (0 if self.outside is None else self.outside)

    def _beyond_reach(self, Z: Array, outside: Array) -> Array:
        """Return a mask of the samples near no reference. The host tries a few first, as most meet one there."""
        xp = array_module(Z)
        references = resident(xp, self.references)
        norms = resident(xp, self._norms)
        spreads = resident(xp, self.spreads)
        if xp is not np:
            return ~(_least_ratios((Z, outside), references, norms, spreads) <= self.reach)
        far = np.ones(len(Z), bool)
        start = 0
        while far.any() and start < len(references):
            some = slice(start, start := max(2 * start, _FIRST_REFERENCES))
            nearest = _least_ratios((Z[far], outside[far]), references[some], norms[some], spreads[some])
            far[far.copy()] = ~(nearest <= self.reach)
        return far


def stray_blanks(known: TrainingRows, blank: Blank) -> Array:
    """Return a mask of the samples that are blank in a class where that is not usual."""
    is_blank = to_host(blank.matches(known.X))
    codes = np.unique(known.classes, return_inverse=True)[1]
    blanks = np.bincount(codes, is_blank)
    sizes = np.bincount(codes)
    return is_blank & ~((blanks == sizes) | ((blanks >= 3) & (10 * blanks >= sizes)))[codes]


def _least_ratios(located: tuple[Array, Array], references: Array, norms: Array, spreads: Array) -> Array:
    """Return each located sample's least squared distance from a reference, in that reference's spreads."""
    distances = squared_distances(located[0], references, norms)
    distances += located[1][:, None]
    distances /= spreads
    return distances.min(axis=1)


def _spreads_of(located: tuple[Array, Array], groups: np.ndarray) -> np.ndarray:
    """Return each located sample's mean squared distance from its nearest in other groups, on the host."""
    Z, outside = map(to_host, located)
    norms = squared_norms(Z) + outside
    count = min(_NEIGHBOURS, len(Z) - np.unique(groups, return_counts=True)[1].max())

    def of_rows(rows: slice) -> Array:
        distances = squared_distances(Z[rows], Z, norms)
        distances[groups[rows, None] == groups] = np.inf
        distances.partition(count - 1, axis=1)
        return distances[:, :count].mean(axis=1) + outside[rows]

    spreads = np.concatenate(list(spread(of_rows, row_blocks(len(Z), len(Z))))) if count else np.zeros(len(Z))
    usual = np.median(spreads)
    return (
        spreads.clip(*np.multiply(usual, _SPREADS)).astype(Z.dtype)
        if usual > 1e-9
        else np.full(len(Z), norms.mean() or 1, Z.dtype)
    )


def _nearest(tested: tuple[Array, Array], references: tuple[Array, Array], spreads: np.ndarray) -> np.ndarray:
    """Return the `_least_ratios` of located samples among located references, on the host."""
    places, outside = tested
    Z = references[0]
    xp = array_module(Z)
    known = Z, squared_norms(Z) + references[1], xp.asarray(spreads)
    nearest = (
        _least_ratios((places[rows], outside[rows]), *known) for rows in row_blocks(len(places), len(Z), xp)
    )
    return np.concatenate([[], *map(to_host, nearest)])


def _tested(known: TrainingRows, test: np.ndarray) -> Array:
    return test & np.isin(known.classes, known.classes[~test])


def _distances(known: TrainingRows, settings: Mapping[str, Any], test: np.ndarray) -> Array:
    """Return how far held-out samples of known classes lie from the others, in the spreads of those."""
    space, Z = fit_space(known.X[~test], known.classes[~test], settings)
    located = Z, np.zeros(len(Z))
    return _nearest(
        space.locate(known.X[_tested(known, test)]), located, _spreads_of(located, known.groups[~test])
    )


def _in_own_space(
    known: TrainingRows, settings: Mapping[str, Any], folds: list[np.ndarray], reach: _Reach
) -> _Limits:
    """Fit a space and a reach. Few samples shape their space, so it is fitted anew without those that are held out."""
    known = known._replace(X=to_host(known.X).astype(np.float64, copy=False))
    distances = np.concatenate([[], *steps(partial(_distances, known, settings), folds)])
    distances = distances[distances > 1e-9]  # a twin says nothing of how far new samples lie
    space, Z = fit_space(known.X, known.classes, settings)
    if not len(distances):
        return space, Z[:0], np.ones(0), 0.0, None
    return (
        space,
        Z,
        _spreads_of((Z, np.zeros(len(Z))), known.groups),
        reach(distances),
        None,
    )


def _in_subspace(known: TrainingRows, space: Subspace, folds: list[np.ndarray], reach: _Reach) -> _Limits:
    Z, outside = space.locate(known.X)
    spreads = _spreads_of((Z, outside), known.groups)

    def held_out_distances(test: np.ndarray) -> np.ndarray:
        tested = _tested(known, test)
        return _nearest((Z[tested], outside[tested]), (Z[~test], outside[~test]), spreads[~test])

    distances = np.concatenate([[], *steps(held_out_distances, folds)])
    Z, spreads, outside = (
        to_host(values)[: len(Z) * bool(len(distances))] for values in (Z, spreads, outside)
    )
    return space, Z, spreads, reach(distances) if len(distances) else 0.0, outside


def reach_of(distances: np.ndarray, classes: np.ndarray, views_of: int | None = None) -> float:
    """Return a reach beyond nearly all the distances, whatever a few outliers do, and generous for few samples.

    New specimens stray further than held-out samples do, so the reach lies well beyond the median too; but not for the
    degraded ``views_of`` so many samples, which have strayed already. Without classes, the samples fill one range and
    not several islands, and new ones stray further still.
    """
    usual = np.quantile(distances, 0.95, method="higher")
    rare = np.quantile(distances, 0.995, method="lower")
    reach = max(1.06 * usual, 0.8 * rare, 0 if views_of else 1.6 * np.median(distances))
    for_regression = 1.4 if (classes == classes[0]).all() else 1
    return float(reach * (1 + 16 / (views_of or len(classes))) * for_regression)


def _needed_pixels(least: int, features: FeatureSet) -> int:
    """Return half of ``least``, or up to three quarters where the features' borders leave little of a cut sample."""
    side = math.sqrt(least) if features.ndim == 2 else math.cbrt(least)
    border = (features.at_full_size.smallest_side - 1) / max(side, 1)
    return math.ceil(least * min(max(0.4 + 0.6 * border, 0.5), 0.75))


def fit_guard(
    known: TrainingRows,
    features: FeatureSet,
    blank: Blank,
    of_model: AnySpace | None = None,
    views_of: int | None = None,
) -> Guard:
    """Fit a guard to training samples. If the model that learnt from them has a subspace, the guard shares it.

    If the rows are views, ``views_of`` says of how many samples.
    """
    regular = np.flatnonzero(~stray_blanks(known, blank))
    coverage = known.coverage[regular]
    chosen = regular[balanced_sample(known.classes[regular], _MOST_REFERENCES)]
    known = known.take(np.random.default_rng(0).permutation(chosen))
    settings = {**space_settings(features), "scaling": "standard", "whiten": _WHITEN}
    folds = held_out(known.groups, known.classes, _ENOUGH_HELD_OUT)
    if not isinstance(of_model, Subspace) and is_worth_reducing(known.X, len(np.unique(known.classes))):
        of_model = fit_space(known.X, known.classes, settings)[0]
    reach = partial(reach_of, classes=known.classes, views_of=views_of)
    least = int(coverage["valid"].min())
    outside = mostly_outside(coverage)
    checks_range = bool(outside.mean() <= 0.05 or outside.sum() == 1)
    blank = NOTHING_BLANK if to_host(blank.matches(known.X)).any() else blank
    if isinstance(of_model, Subspace):
        limits = _in_subspace(known, of_model, folds, reach)
    else:
        limits = _in_own_space(known, settings, folds, reach)
    return Guard(least, _needed_pixels(least, features), checks_range, blank, *limits)
