"""What a solver is given, and what it gives back."""

from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array
from gputex.models.kernels import squared_norms


class Problem(NamedTuple):
    X: Array
    """In the model's space, on the host or on a GPU."""

    y: Array
    """The classes 0, 1, …, each of which occurs."""

    weights: Array
    """Of each sample, which multiplies C."""

    C: float
    gamma: float

    def for_large_kernels(self) -> "Problem":
        """In single precision, which is twice as fast, if its kernel is then as exact as libsvm's own cache of it.

        That holds near the origin, where scaled samples lie at the usual gamma.
        """
        near = self.gamma * float(squared_norms(self.X).mean()) <= 2 and 1e-20 < self.gamma < 1e20
        return self._replace(X=self.X.astype(np.float32, copy=False)) if near else self

    @property
    def class_count(self) -> int:
        return int(self.y.max()) + 1


class Solution(NamedTuple):
    """Solvers fill it pair by pair. `FittedSVM` says what the numbers mean."""

    coefficients: Array
    """(classes, samples)."""

    intercepts: Array
    """(classes, classes), above the diagonal."""

    @classmethod
    def empty(cls, problem: Problem) -> "Solution":
        k = problem.class_count
        return cls(np.zeros((k, len(problem.y))), np.zeros((k, k)))

    def set_pair(
        self, pair: tuple[int, int], rows: Array, is_first: Array, dual: Array, intercept: float
    ) -> None:
        self.coefficients[np.where(is_first, pair[1], pair[0]), rows], self.intercepts[pair] = dual, intercept
