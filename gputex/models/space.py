"""The space in which a model measures distances: its features scaled, and perhaps whitened."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module, to_host

from .fitted import ArrayLoader
from .folds import members_of
from .kernels import row_blocks
from .scaling import fit_scaling, moments
from .steps import spread
from .subspace import Subspace, fit_subspace, is_worth_reducing


@dataclass(frozen=True)
class Space:
    """With z = (x − offset) / scale, a sample lies at z − (z · whiteningᵀ) · whitening."""

    offset: Array
    scale: Array
    whitening: Array
    """(rank, features): directions in which classes vary within themselves, whose lengths say how far they shrink."""

    @property
    def dimensions(self) -> int:
        return len(self.scale)

    def arrays(self) -> dict[str, Array]:
        return {
            "offset": self.offset,
            "scale": self.scale,
            **({"whitening": self.whitening} if self.whitening.size else {}),
        }

    @cached_property
    def _matrix(self) -> Array:
        return np.eye(len(self.scale)) - self.whitening.T @ self.whitening

    def place(self, X: Array) -> Array:
        """(n, features) of any array module."""
        xp = array_module(X)
        Z = X - resident(xp, self.offset)
        Z /= resident(xp, self.scale)
        return self.whiten(Z)

    def locate(self, X: Array) -> tuple[Array, Array]:
        """As `Subspace.locate`. Nothing lies outside this space."""
        return self.place(X), array_module(X).zeros(len(X))

    def whiten(self, Z: Array) -> Array:
        """Scaled samples, in place."""
        xp, (rank, count) = array_module(Z), self.whitening.shape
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


def _spread_within(Z: Array, classes: Array, weights: Array) -> tuple[Array, Array]:
    """The positive eigenvalues of the pooled within-class scatter, and its (rank, features) eigenvectors."""
    means = np.array(
        [np.average(Z[members], axis=0, weights=weights[members]) for members in members_of(classes)]
    )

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
    classes: Array | None,
    settings: Mapping[str, Any],
    sample_weight: Array | None = None,
    directions: int | None = None,
) -> tuple[AnySpace, Array]:
    """The space, and the samples in it. ``settings`` has ``scaling``, ``blocks``, ``feature_weights`` and ``whiten``.

    With S the pooled within-class covariance and w = ``whiten``, the scaled features are multiplied by
    (w·S + (1 − w)·mean eigenvalue·I)^−½, and then brought back to their former total variance.
    A large problem that is whitened, or has no classes, gets a `Subspace`, and stays on its GPU if it is on one.
    With a number of ``directions``, so does a small one.
    """
    codes = np.zeros(len(X), int) if classes is None else np.unique(classes, return_inverse=True)[1]
    weights, share = np.ones(len(X)) if sample_weight is None else sample_weight, settings.get("whiten", 0)
    is_reduced = (share or classes is None) and is_worth_reducing(X, codes.max() + 1, directions)
    X = X if is_reduced else to_host(X).astype(np.float64, copy=False)
    offset, scale = fit_scaling(
        X, settings["scaling"], settings["blocks"], settings["feature_weights"], sample_weight
    )
    if is_reduced:
        return fit_subspace(X, codes, weights, offset, scale, share, directions)
    space = Space(offset, scale, np.empty((0, len(scale))))
    Z = space.place(X)
    if not share:
        return space, Z
    values, vectors = _spread_within(Z, codes, weights)
    if not len(values):
        return space, Z
    shrunk_to = (1 + share * values / (max(1 - share, 1e-6) * values.sum() / len(scale))) ** -0.5
    whitening, before = vectors * np.sqrt(1 - shrunk_to[:, None]), moments(Z, sample_weight)[1].sum()
    Space(offset, scale, whitening).whiten(Z)
    gain = np.sqrt(before / moments(Z, sample_weight)[1].sum())
    Z *= gain
    return Space(offset, scale / gain, whitening), Z
