"""Ridge regression with the kernel exp(−γ·d²) + 1, whose constant stands for the intercept."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular

from gputex.core.arrays import Array
from gputex.models.kernels import rbf_kernel, row_blocks
from gputex.models.steps import steps

_MOST_RESIDUALS = 5000


class Ridge(NamedTuple):
    coefficients: Array
    """(centres, targets)."""

    residuals: Array
    """(samples, targets), each from a fit without the sample's group."""


def exact_ridges(
    Z: Array, T: Array, weights: Array, groups: Array, gamma: float, alphas: Sequence[float]
) -> Iterator[Ridge]:
    """One for each alpha, with every sample as a centre.

    With G = (K + α·I)⁻¹ and c = G·T, a group's residuals without it are (its block of G)⁻¹ · its part of c.
    The weights' roots multiply both sides of K, and T.
    """
    roots = np.sqrt(weights)[:, None]
    values, vectors = np.linalg.eigh((rbf_kernel(Z, Z, gamma) + 1) * roots * roots.T)
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    alike = [order[sizes[codes[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
    for alpha in alphas:
        weighted = vectors / (np.maximum(values, 0) + alpha)
        ridge = Ridge(weighted @ (vectors.T @ (T * roots)), np.empty_like(T))
        for members in alike:
            blocks = weighted[members] @ vectors[members].swapaxes(1, 2)
            ridge.residuals[members] = np.linalg.solve(blocks, ridge.coefficients[members])
        yield Ridge(ridge.coefficients * roots, ridge.residuals / roots)


def ridge_on_centres(
    Z: Array, T: Array, weights: Array, folds: Array, centres: Array, gamma: float, alphas: Array
) -> Ridge:
    """Nyström's approximation, in time that is linear in the samples. Each target has its own alpha.

    The normal equations are summed for each fold, so that the fit without a fold costs only a solve.
    """
    factor = cholesky(rbf_kernel(centres, centres, gamma) + 1 + 1e-9 * np.eye(len(centres)), lower=True)

    def embedded(rows: Array) -> Array:
        return solve_triangular(
            factor, rbf_kernel(centres, Z[rows], gamma) + 1, lower=True, check_finite=False
        )

    def sums_of(rows: Array) -> Array:
        F = embedded(rows) * (roots := np.sqrt(weights[rows]))
        return np.hstack([F @ F.T, F @ (T[rows] * roots[:, None])])

    def solved(sums: Array) -> Array:
        gram, right = np.hsplit(sums, [len(centres)])
        pairs = zip(alphas, right.T, strict=True)
        return np.stack(
            [solve(gram + alpha * np.eye(len(gram)), targets, assume_a="pos") for alpha, targets in pairs],
            axis=1,
        )

    members = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    blocks = [of_fold[rows] for of_fold in members for rows in row_blocks(len(of_fold), len(centres))]
    by_fold = np.zeros((len(members), len(centres), len(centres) + T.shape[1]))
    for rows, sums in zip(blocks, steps(sums_of, blocks, most_at_once=8), strict=True):
        by_fold[folds[rows[0]]] += sums
    total, step = by_fold.sum(axis=0), len(Z) // _MOST_RESIDUALS + 1
    residuals = [
        T[rows[::step]] - embedded(rows[::step]).T @ solved(total - sums)
        for rows, sums in zip(members, by_fold, strict=True)
    ]
    return Ridge(solve_triangular(factor.T, solved(total)), np.concatenate(residuals))
