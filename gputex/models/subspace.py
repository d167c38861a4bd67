"""A space of a few hundred dimensions, in which many samples of many features are learnt far faster.

It spans the class means and the directions in which the classes vary most. In any other direction the classes differ
by little but noise, which adds much the same to every distance.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module, to_host

from .fitted import ArrayLoader
from .folds import members_of, some_of_each
from .kernels import row_blocks, squared_norms
from .steps import spread

DIRECTIONS = 256
"""Besides those between the class means."""

MANY_SAMPLES = 2000
_SKETCHED = 3000
"""The samples from which the directions are found."""


def is_worth_reducing(X: Array, classes: int, directions: int | None = None) -> bool:
    """Given a number of ``directions``, few samples are reduced too."""
    return bool(
        (directions or len(X) > MANY_SAMPLES) and X.shape[1] >= 2 * (classes + (directions or DIRECTIONS))
    )


@dataclass(frozen=True)
class Subspace:
    """With z = (x − offset) / scale, a sample lies at (z · basis) · stretch. All is done in single precision."""

    offset: Array
    scale: Array
    basis: Array
    """(features, dimensions), orthonormal."""

    stretch: Array
    """A factor for each dimension; and last, one for what lies outside them."""

    @classmethod
    def restored(cls, load: ArrayLoader, offset: Array, scale: Array) -> Self:
        basis = load("basis", len(scale), None).astype(np.float32, copy=False)
        return cls(offset, scale, basis, load("stretch", basis.shape[1] + 1))

    @property
    def dimensions(self) -> int:
        return int(self.basis.shape[1])

    def arrays(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("offset", "scale", "basis", "stretch")}

    @cached_property
    def _single(self) -> list[Array]:
        return [values.astype(np.float32) for values in (self.offset, 1 / self.scale, self.stretch)]

    def scaled(self, X: Array) -> Array:
        offset, factors, _ = (resident(array_module(X), values) for values in self._single)
        Z = X.astype(np.float32)
        Z -= offset
        Z *= factors
        return Z

    def locate(self, X: Array, with_outside: bool = True) -> tuple[Array, Array]:
        """For (n, features) of any array module: their places, and their squared distances from the subspace."""
        xp = array_module(X)
        basis, stretch = resident(xp, self.basis), resident(xp, self._single[2])
        of_outside = float(self._single[2][-1] ** 2)
        places, outside = xp.empty((len(X), self.dimensions), np.float32), xp.empty(len(X), np.float32)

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
def _random_start(features: int, count: int) -> Array:
    return np.random.default_rng(0).standard_normal((features, count), np.float32)


def _main_directions(residuals: Array, count: int) -> Array:
    """(features, count) on the host, whose span is close to that of the leading eigenvectors."""
    xp = array_module(residuals)

    def scattered(columns: Array) -> Array:
        return to_host(residuals.T @ (residuals @ xp.asarray(columns)))

    return np.hstack(
        list(spread(scattered, np.array_split(_random_start(residuals.shape[1], count), 4, axis=1)))
    )


def fit_subspace(
    X: Array, codes: Array, weights: Array, offset: Array, scale: Array, share: float, directions: int | None
) -> tuple[Subspace, Array]:
    """The subspace, and the samples in it, whitened as `fit_space` describes. ``X`` may lie on a GPU."""
    from scipy.linalg import qr

    xp, count, weights = array_module(X), X.shape[1], weights / weights.sum()
    members, shares = members_of(codes), np.bincount(codes, weights)
    sums = spread(lambda rows: xp.asarray(weights[rows], X.dtype) @ X[xp.asarray(rows)], members)
    means = (to_host(xp.stack(list(sums))) / shares[:, None] - offset) / scale
    sketched, unit = some_of_each(codes, _SKETCHED), Subspace(offset, scale, np.empty((count, 0)), np.ones(1))
    residuals = unit.scaled(X[xp.asarray(sketched)])
    residuals -= xp.asarray(means, np.float32)[xp.asarray(codes[sketched])]
    # The means themselves add up to nothing, so rounding would decide their last direction.
    between_means = (means[1:] - means[0]).T
    basis = qr(
        np.hstack([_main_directions(residuals, directions or DIRECTIONS), between_means], dtype=np.float32),
        mode="economic",
        check_finite=False,
    )[0]
    del residuals

    places, outside = Subspace(offset, scale, basis, np.ones(basis.shape[1] + 1)).locate(X)
    centres, on_card = means @ basis, xp.asarray(np.sqrt(weights), np.float32)[:, None]
    within = (places - xp.asarray(centres, np.float32)[xp.asarray(codes)]) * on_card
    values, vectors = np.linalg.eigh(to_host(within.T @ within).astype(np.float64))
    values, rest = np.maximum(values, 0), float(weights @ to_host(outside))
    between = shares @ np.square((centres - shares @ centres) @ vectors)

    mean_value = (values.sum() + rest) / count or 1
    each = np.append(values, rest / (count - len(values)))
    stretch = (1 + share * each / (max(1 - share, 1e-6) * mean_value)) ** -0.5
    variances = np.append(values + between, rest)
    stretch *= np.sqrt(variances.sum() / (variances @ stretch**2)) if variances.any() else 1
    turned = places @ xp.asarray(vectors * stretch[:-1], np.float32)
    return Subspace(offset, scale, (basis @ vectors).astype(np.float32), stretch), turned
