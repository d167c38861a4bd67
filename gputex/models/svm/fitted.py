"""A fitted SVM as plain arrays, and prediction from them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module
from gputex.models.fitted import CONFIDENCE, LOCATED, PROBABILITIES, UNFAMILIAR, ArrayLoader, Fitted, Output
from gputex.models.fused.array import pair_values
from gputex.models.fused.primitives import most_voted
from gputex.models.kernels import rbf_kernel, row_blocks, squared_norms
from gputex.models.space import AnySpace, restored_space
from gputex.models.steps import spread

from . import duels
from .confidence import Calibration, Verdicts
from .settings import check_svm_settings

LEAST_KERNEL = 1e-3
"""Below this largest kernel value the intercepts alone would pick a sample's class."""

_LEARNT = ("temperature", "log_odds", "dimensions")
_FEW_CLASSES = 12
"""Among these, all duels at once are faster than only those that are needed."""


@dataclass
class FittedSVM(Fitted):
    kind = "svm"

    settings: dict[str, Any]
    """How it was trained. Prediction needs "gamma", and probabilities need "temperature"."""

    space: AnySpace
    support_vectors: Array
    """In that space, and ordered by class."""

    n_support: Array
    dual_coef: Array
    """(classes, support vectors): a vector's weight in the pair of its own class with the row's."""

    intercept: Array
    """The pair (i, j), i < j, votes for i where Σ coefficient·kernel + intercept ≥ 0."""

    classes: tuple[str, ...] = ()

    @classmethod
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        settings, classes, count = dict(header["estimator"]), tuple(header["classes"]), math.prod(shape)
        check_svm_settings({name: value for name, value in settings.items() if name not in _LEARNT})
        k, gamma = len(classes), settings["gamma"]
        members = load("n_support", k, whole=True)
        if k < 2 or members.min() < 0 or not members.any() or not (isinstance(gamma, float) and gamma > 0):
            raise ValueError("its classes or gamma are impossible")
        if "temperature" in settings:
            Calibration.described_in(settings, k)
        space = restored_space(
            load, count, whitened=bool(settings.get("whiten")), reduced="dimensions" in settings
        )
        vectors = load("support_vectors", members.sum(), space.dimensions)
        dual = load("dual_coef", k, members.sum())
        return cls(settings, space, vectors, members, dual, load("intercept", k * (k - 1) // 2), classes)

    def arrays(self) -> dict[str, Array]:
        names = ("support_vectors", "n_support", "dual_coef", "intercept")
        return {**self.space.arrays(), **{name: getattr(self, name) for name in names}}

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (Output("prediction", "class", self.classes),)

    @property
    def certainty(self) -> tuple[Output, ...]:
        return (CONFIDENCE,) if "temperature" in self.settings else ()

    def predict(self, X: Array) -> dict[str, Array]:
        located = self.space.locate(X)
        verdicts, nearest = self.decide_at(located[0])
        found = {"prediction": verdicts.winners, UNFAMILIAR: nearest < LEAST_KERNEL, LOCATED: located}
        if self.certainty:
            found[PROBABILITIES] = verdicts.probabilities(self._calibration)
            found[CONFIDENCE.column] = found[PROBABILITIES].max(axis=1)
            if self._calibration.log_odds:
                found["prediction"] = found[PROBABILITIES].argmax(axis=1)
        return found

    def as_array(self, columns: Mapping[str, Array]) -> Array:
        return columns["prediction"]

    def in_words(self) -> str:
        return f"{len(self.classes)} classes"

    def decide(self, X: Array) -> tuple[Verdicts, Array]:
        """For finite rows; and each one's largest kernel value."""
        return self.decide_at(self.space.place(X))

    def decide_at(self, X: Array) -> tuple[Verdicts, Array]:
        """The same, for rows that are in its space already."""
        xp, k = array_module(X), len(self.n_support)
        only_needed = xp is np and k > _FEW_CLASSES and self.n_support.all()
        found, nearest = Verdicts(xp.empty(len(X), np.int64), xp.empty((len(X), k))), xp.empty(len(X))

        def decide_block(rows: slice, kernel: Array) -> None:
            nearest[rows] = kernel.max(axis=1)
            found.winners[rows], found.duels[rows] = (
                duels.winners(partial(self._some_duels, kernel), self._owners[kernel.argmax(axis=1)], k)
                if only_needed
                else most_voted.where_first_lies(*self._halves(kernel))
            )

        self._with_kernels(decide_block, X, k if only_needed else k * k)
        return found, nearest

    def examine(self, X: Array) -> tuple[Array, Array]:
        """Each finite row's (n, classes) scores, and its largest kernel value: see `LEAST_KERNEL`."""
        xp, k = array_module(X), len(self.n_support)
        scores, nearest = xp.empty((len(X), k)), xp.empty(len(X))

        def score_block(rows: slice, kernel: Array) -> None:
            scores[rows] = duels.scores(pair_values(xp, *self._halves(kernel)))
            nearest[rows] = kernel.max(axis=1)

        self._with_kernels(score_block, self.space.place(X), k * k)
        return scores, nearest

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration.described_in(self.settings, len(self.classes))

    @cached_property
    def _members(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([0, *np.cumsum(self.n_support).tolist()])]

    @cached_property
    def _owners(self) -> Array:
        return np.repeat(np.arange(len(self.n_support)), self.n_support)

    @cached_property
    def _norms(self) -> Array:
        return squared_norms(self.support_vectors)

    @cached_property
    def _intercepts(self) -> Array:
        """(k, k), symmetric."""
        upper = np.zeros((len(self.n_support),) * 2)
        upper[np.triu_indices(len(upper), 1)] = self.intercept
        return (upper + upper.T).astype(self.dual_coef.dtype)

    def _with_kernels(self, use: Callable[[slice, Array], None], X: Array, more_values: int) -> None:
        """For a block of rows at a time, each of which needs ``more_values`` besides."""
        xp = array_module(X)
        vectors, norms = resident(xp, self.support_vectors), resident(xp, self._norms)

        def block(rows: slice) -> None:
            use(rows, rbf_kernel(X[rows], vectors, self.settings["gamma"], norms))

        list(spread(block, row_blocks(len(X), len(vectors) + more_values + X.shape[1], xp)))

    def _halves(self, kernel: Array) -> tuple[Array, Array]:
        """Return what `pair_values` takes: the (n, k, k) sums over each class's support vectors, and the intercepts."""
        xp = array_module(kernel)
        coefficients = resident(xp, self.dual_coef)
        halves = xp.stack(
            [kernel[:, members] @ coefficients[:, members].T for members in self._members], axis=1
        )
        return halves, resident(xp, self._intercepts)

    def _some_duels(self, kernel: Array, rows: Array, classes: Array) -> Array:
        """(rows, k): those of one class for each row, in time that grows with the support vectors and not with k²."""
        kernel = kernel if len(rows) == len(kernel) else kernel[rows]
        terms = self.dual_coef[classes]
        terms *= kernel
        sums = np.add.reduceat(terms, np.cumsum(self.n_support) - self.n_support, axis=1)
        for number in np.unique(classes):
            asking, members = classes == number, self._members[number]
            sums[asking] += kernel[asking, members] @ self.dual_coef[:, members].T
        return (sums + self._intercepts[classes]) * np.sign(np.arange(sums.shape[1]) - classes[:, None])
