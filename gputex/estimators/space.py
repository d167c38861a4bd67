"""The spaces in which a model measures distances: its features scaled, and perhaps whitened or reduced."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self, TypeAlias

import numpy as np

from gputex.backends.backend import resident
from gputex.core.arrays import Array, array_module, to_host

from .folds import balanced_sample, members_of
from .kernels import row_blocks, squared_norms
from .scaling import fit_scaling, moments
from .steps import spread

ArrayLoader: TypeAlias = Callable[..., Array]
"""``load(name, *shape)`` gives a stored array of finite floats, or with ``whole=True`` of integers.

A length of None matches any length.
"""

DIRECTIONS = 256
"""A subspace has this many directions besides those between the class means."""

FEW_DIRECTIONS = 128
"""This many are enough for few samples and their views."""

MANY_SAMPLES = 2000
_SKETCHED = 3000
"""The directions are found from about this many samples."""


def is_worth_reducing(X: Array, classes: int, directions: int | None = None) -> bool:
    """Return whether there are enough samples and features for a `Subspace`. With ``directions``, few samples do."""
    has_samples = directions or len(X) > MANY_SAMPLES
    return bool(has_samples and X.shape[1] >= 2 * (classes + (directions or DIRECTIONS)))


@dataclass(frozen=True)
class Subspace:
    """A space of a few hundred dimensions, in which many samples of many features are learnt far faster.

    It spans the class means and the directions in which the classes vary most. In any other direction the classes
    differ by little but noise, which adds much the same to every distance.
    With z = (x − offset) / scale, a sample lies at (z · basis) · stretch. All is done in single precision.
    """

    offset: np.ndarray
    scale: np.ndarray
    basis: np.ndarray
    """The columns of this (features, dimensions) matrix are orthonormal."""

    stretch: np.ndarray
    """There is a factor for each dimension, and last one for what lies outside them."""

    @classmethod
    def restored(cls, load: ArrayLoader, offset: np.ndarray, scale: np.ndarray) -> Self:
        basis = load("basis", len(scale), None).astype(np.float32, copy=False)
        return cls(offset, scale, basis, load("stretch", basis.shape[1] + 1))

    @property
    def dimensions(self) -> int:
        return int(self.basis.shape[1])

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("offset", "scale", "basis", "stretch")}

    @cached_property
    def _single(self) -> list[np.ndarray]:
        return [values.astype(np.float32) for values in (self.offset, 1 / self.scale, self.stretch)]

    def scaled(self, X: Array) -> Array:
        offset, factors, _ = (resident(array_module(X), values) for values in self._single)
        Z = X.astype(np.float32)
        Z -= offset
        Z *= factors
        return Z

    def locate(self, X: Array, with_outside: bool = True) -> tuple[Array, Array]:
        """Return the places of (n, features) of any array module, and their squared distances from the subspace."""
        xp = array_module(X)
        basis = resident(xp, self.basis)
        stretch = resident(xp, self._single[2])
        of_outside = float(self._single[2][-1] ** 2)
        places = xp.empty((len(X), self.dimensions), np.float32)
        outside = xp.empty(len(X), np.float32)

        def locate_block(rows: slice) -> None:
            Z = self.scaled(X[rows])
            inside = Z @ basis
            if with_outside:
                outside[rows] = xp.maximum(squared_norms(Z) - squared_norms(inside), 0) * of_outside
            places[rows] = inside * stretch[:-1]

        list(spread(locate_block, row_blocks(len(X), X.shape[1], xp)))
        return places, outside

    def place(self, X: Array) -> Array:
        return self.locate(X, with_outside=False)[0]


@lru_cache(maxsize=2)
def _random_start(features: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((features, count), np.float32)


def _main_directions(residuals: Array, count: int) -> np.ndarray:
    """Return (features, count) directions on the host, whose span is close to that of the leading eigenvectors."""
    xp = array_module(residuals)

    def scattered(columns: Array) -> Array:
        return to_host(residuals.T @ (residuals @ xp.asarray(columns)))

    starts = np.array_split(_random_start(residuals.shape[1], count), 4, axis=1)
    return np.hstack(list(spread(scattered, starts)))


def _fit_subspace(
    X: Array,
    codes: np.ndarray,
    weights: np.ndarray,
    offset: np.ndarray,
    scale: np.ndarray,
    share: float,
    directions: int | None,
) -> tuple[Subspace, Array]:
    """Return the subspace, and the samples in it, whitened as `fit_space` describes. ``X`` may lie on a GPU."""
    from scipy.linalg import qr

    xp = array_module(X)
    count = X.shape[1]
    weights = weights / weights.sum()
    members = members_of(codes)
    shares = np.bincount(codes, weights)
    sums = spread(lambda rows: xp.asarray(weights[rows], X.dtype) @ X[xp.asarray(rows)], members)
    means = (to_host(xp.stack(list(sums))) / shares[:, None] - offset) / scale
    sketched = balanced_sample(codes, _SKETCHED)
    unit = Subspace(offset, scale, np.empty((count, 0)), np.ones(1))
    residuals = unit.scaled(X[xp.asarray(sketched)])
    residuals -= xp.asarray(means, np.float32)[xp.asarray(codes[sketched])]
    # The means themselves add up to nothing, so rounding would decide their last direction.
    between_means = (means[1:] - means[0]).T
    spanning = [_main_directions(residuals, directions or DIRECTIONS), between_means]
    basis = qr(np.hstack(spanning, dtype=np.float32), mode="economic", check_finite=False)[0]
    del residuals, spanning

    places, outside = Subspace(offset, scale, basis, np.ones(basis.shape[1] + 1)).locate(X)
    centres = means @ basis
    root_weights = xp.asarray(np.sqrt(weights), np.float32)[:, None]
    within = (places - xp.asarray(centres, np.float32)[xp.asarray(codes)]) * root_weights
    values, vectors = np.linalg.eigh(to_host(within.T @ within).astype(np.float64))
    values = np.maximum(values, 0)
    rest = float(weights @ to_host(outside))
    between = shares @ np.square((centres - shares @ centres) @ vectors)

    mean_value = (values.sum() + rest) / count or 1
    each = np.append(values, rest / (count - len(values)))
    stretch = (1 + share * each / (max(1 - share, 1e-6) * mean_value)) ** -0.5
    variances = np.append(values + between, rest)
    stretch *= np.sqrt(variances.sum() / (variances @ stretch**2)) if variances.any() else 1
    turned = places @ xp.asarray(vectors * stretch[:-1], np.float32)
    return Subspace(offset, scale, (basis @ vectors).astype(np.float32), stretch), turned


@dataclass(frozen=True)
class Space:
    """With z = (x − offset) / scale, a sample lies at z − (z · whiteningᵀ) · whitening."""

    offset: np.ndarray
    scale: np.ndarray
    whitening: np.ndarray
    """Classes vary within themselves along these (rank, features) rows, whose lengths say how far that shrinks."""

    @property
    def dimensions(self) -> int:
        return len(self.scale)

    def arrays(self) -> dict[str, np.ndarray]:
        whitening = {"whitening": self.whitening} if self.whitening.size else {}
        return {"offset": self.offset, "scale": self.scale, **whitening}

    @cached_property
    def _matrix(self) -> Array:
        return np.eye(len(self.scale)) - self.whitening.T @ self.whitening

    def place(self, X: Array) -> Array:
        """Return the places in this space of (n, features) of any array module."""
        xp = array_module(X)
        Z = X - resident(xp, self.offset)
        Z /= resident(xp, self.scale)
        return self.whiten(Z)

    def locate(self, X: Array) -> tuple[Array, Array]:
        """Return the samples' places and, as nothing lies outside this space, zeros: see `Subspace.locate`."""
        return self.place(X), array_module(X).zeros(len(X))

    def whiten(self, Z: Array) -> Array:
        """Whiten scaled samples in place, and return them."""
        xp = array_module(Z)
        rank, count = self.whitening.shape
        if rank:
            at_once = 2 * rank > count
            matrix = resident(xp, self._matrix if at_once else self.whitening)

            def whiten_block(rows: slice) -> None:
                Z[rows] = Z[rows] @ matrix if at_once else Z[rows] - (Z[rows] @ matrix.T) @ matrix

            list(spread(whiten_block, row_blocks(len(Z), count, xp)))
        return Z


AnySpace: TypeAlias = Space | Subspace


def restored_space(load: ArrayLoader, count: int, *, whitened: bool, reduced: bool) -> AnySpace:
    offset, scale = load("offset", count), load("scale", count)
    if scale.min() <= 0:
        raise ValueError("its scales are impossible")
    if reduced:
        return Subspace.restored(load, offset, scale)
    return Space(offset, scale, load("whitening", None, count) if whitened else np.empty((0, count)))


def _scatter_within(Z: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positive eigenvalues of the pooled within-class scatter, and its (rank, features) eigenvectors."""
    means = np.array([np.average(Z[rows], axis=0, weights=weights[rows]) for rows in members_of(classes)])

    def residuals(rows: slice) -> Array:
        return (Z[rows] - means[classes[rows]]) * np.sqrt(weights[rows, None])

    def scatter(rows: slice) -> Array:
        R = residuals(rows)
        return R.T @ R

    if len(Z) < Z.shape[1]:
        R = residuals(slice(None))
        values, vectors = np.linalg.eigh(R @ R.T)
    else:
        values, vectors = np.linalg.eigh(sum(spread(scatter, row_blocks(*Z.shape))))
    real = values > max(1e-10 * values[-1], 1e-20 * np.vdot(Z, Z) * weights.mean())
    values, vectors = values[real], vectors.T[real]
    return values, vectors @ R / np.sqrt(values[:, None]) if len(Z) < Z.shape[1] else vectors


def fit_space(
    X: Array,
    classes: np.ndarray | None,
    settings: Mapping[str, Any],
    sample_weight: np.ndarray | None = None,
    directions: int | None = None,
) -> tuple[AnySpace, Array]:
    """Return a space and the samples in it, by the settings scaling, blocks, feature_weights and whiten.

    With S the pooled within-class covariance and w = ``whiten``, the scaled features are multiplied by
    (w·S + (1 − w)·mean eigenvalue·I)^−½, and then brought back to their former total variance.
    A large problem that is whitened, or has no classes, gets a `Subspace`, and stays on its GPU if it is on one.
    With a number of ``directions``, so does a small one.
    """
    codes = np.zeros(len(X), int) if classes is None else np.unique(classes, return_inverse=True)[1]
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    share = settings.get("whiten", 0)
    is_reduced = (share or classes is None) and is_worth_reducing(X, codes.max() + 1, directions)
    X = X if is_reduced else to_host(X).astype(np.float64, copy=False)
    scaling = settings["scaling"]
    offset, scale = fit_scaling(X, scaling, settings["blocks"], settings["feature_weights"], sample_weight)
    if is_reduced:
        return _fit_subspace(X, codes, weights, offset, scale, share, directions)
    space = Space(offset, scale, np.empty((0, len(scale))))
    Z = space.place(X)
    if not share:
        return space, Z
    values, vectors = _scatter_within(Z, codes, weights)
    if not len(values):
        return space, Z
    shrunk_to = (1 + share * values / (max(1 - share, 1e-6) * values.sum() / len(scale))) ** -0.5
    whitening = vectors * np.sqrt(1 - shrunk_to[:, None])
    before = moments(Z, sample_weight)[1].sum()
    Space(offset, scale, whitening).whiten(Z)
    gain = np.sqrt(before / moments(Z, sample_weight)[1].sum())
    Z *= gain
    return Space(offset, scale / gain, whitening), Z
