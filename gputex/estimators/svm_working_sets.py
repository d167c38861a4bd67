"""One pair of classes whose kernel matrix is too large to hold, solved a working set at a time.

The dual problem is libsvm's, in β = ±α: the error of a sample is its label less Σ β·kernel, and the solution is
reached when no sample whose β can rise has an error above that of one whose β can fall.
"""

import math

import numpy as np

from gputex.backends.cpu.jit import kernel
from gputex.core.arrays import Array, array_module, to_host

from .kernels import rbf_kernel, row_blocks, squared_norms
from .steps import reached, spread

_SIZE = 1024
_TOLERANCE = 1e-3


@kernel
def _improve(K: Array, beta: Array, errors: Array, lows: Array, highs: Array, enough: float) -> None:
    """Move two β at a time, chosen by second-order gain (Fan, Chen and Lin, 2005), until the gap is small enough."""
    for _ in range(50 * len(beta)):
        i, j, top, gap, gain = -1, -1, -np.inf, 0.0, 0.0
        for k in range(len(beta)):
            if beta[k] < highs[k] and errors[k] > top:
                i, top = k, errors[k]
        for k in range(len(beta)):
            if beta[k] > lows[k] and errors[k] < top:
                rise, curvature = top - errors[k], max(2 - 2 * K[i, k], 1e-12)
                gap = max(gap, rise)
                if rise * rise > gain * curvature:
                    j, gain = k, rise * rise / curvature
        if gap < enough:
            return
        room_above, room_below = highs[i] - beta[i], beta[j] - lows[j]
        step = min((top - errors[j]) / max(2 - 2 * K[i, j], 1e-12), room_above, room_below)
        beta[i] = highs[i] if step == room_above else beta[i] + step
        beta[j] = lows[j] if step == room_below else beta[j] - step
        for k in range(len(beta)):
            errors[k] -= step * (K[i, k] - K[j, k])


def _effect(X: Array, norms: Array, gamma: float, vectors: Array, change: Array) -> Array:
    """Return the effect of a change in the β of some vectors on every sample's margin."""
    xp = array_module(X)
    blocks = row_blocks(len(X), 2 * len(vectors), xp)
    change = xp.asarray(change)
    parts = spread(lambda rows: to_host(change @ rbf_kernel(vectors, X[rows], gamma, norms[rows])), blocks)
    return np.concatenate(list(parts))


def solve_pair(X: Array, is_first: np.ndarray, bounds: np.ndarray, gamma: float) -> tuple[np.ndarray, float]:
    """Return each sample's coefficient, within ± its bound, and the intercept."""
    lows, highs = np.where(is_first, 0, -bounds), np.where(is_first, bounds, 0)
    beta = np.zeros(len(X))
    errors = np.where(is_first, 1.0, -1.0)
    norms = squared_norms(X)
    shuffled = np.random.default_rng(0).permutation(len(X))
    recent = np.empty(0, int)
    progress = 0
    while True:
        rising, falling = np.where(beta < highs, errors, -np.inf), np.where(beta > lows, errors, np.inf)
        if (gap := rising.max() - falling.min()) < _TOLERANCE:
            break
        progress = max(progress, int(99 * math.log(gap / 2) / math.log(_TOLERANCE / 2)))
        reached(progress, 100)
        # The worst on each side, and as many from the last round, without which the solution would zigzag.
        sides = (-rising[shuffled], falling[shuffled])
        worst = [shuffled[np.argsort(side, kind="stable")[: _SIZE // 4]] for side in sides]
        chosen = np.unique(np.concatenate([*worst, recent]))
        improved = beta[chosen]
        vectors = X[chosen]
        K = to_host(rbf_kernel(vectors, vectors, gamma)).astype(np.float64)
        _improve(K, improved, errors[chosen], lows[chosen], highs[chosen], max(gap / 10, _TOLERANCE / 2))
        change = improved - beta[chosen]
        beta[chosen] = improved
        errors -= _effect(X, norms, gamma, vectors[change != 0], change[change != 0])
        free = (lows[chosen] < improved) & (improved < highs[chosen])
        recent = chosen[np.lexsort((-np.abs(change), ~free))[: _SIZE // 2]]
    free = (lows < beta) & (beta < highs)
    return beta, float(errors[free].mean() if free.any() else (rising.max() + falling.min()) / 2)
