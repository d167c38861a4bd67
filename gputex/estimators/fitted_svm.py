"""A fitted SVM as plain arrays: its votes, and the probabilities that are calibrated from them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from gputex.backends.backend import resident
from gputex.core.answers import CONFIDENCE, Output
from gputex.core.arrays import Array, array_module, to_host

from .fitted import LOCATED, PROBABILITIES, UNFAMILIAR, Fitted
from .fused import pair_values, votes_of
from .kernels import most_voted, rbf_kernel, row_blocks, squared_norms
from .settings import check_svm_settings
from .space import AnySpace, ArrayLoader, restored_space
from .steps import spread

_MOST_SAMPLES = 5000


class Calibration(NamedTuple):
    temperature: float = 0.25
    """The default is for where no sample can be held out."""

    log_odds: tuple[float, ...] = ()
    """What each class gains for being common; empty if all are alike."""

    def settings(self) -> dict[str, Any]:
        return {
            "temperature": self.temperature,
            **({"log_odds": list(self.log_odds)} if self.log_odds else {}),
        }

    @staticmethod
    def described_in(settings: Mapping[str, Any], classes: int) -> "Calibration":
        found = Calibration(settings["temperature"], tuple(settings.get("log_odds", ())))
        are_numbers = all(
            isinstance(x, float) and np.isfinite(x) for x in (found.temperature, *found.log_odds)
        )
        if not (are_numbers and found.temperature > 0 and len(found.log_odds) in (0, classes)):
            raise ValueError("its temperature or odds are impossible")
        return found


@lru_cache(maxsize=64)
def _odds(log_odds: tuple[float, ...]) -> Array:
    """Always the same array, so that a GPU keeps its copy."""
    return np.exp(log_odds)


class Decisions(NamedTuple):
    winners: Array
    """(n,) indices of the classes with the most votes."""

    margins: Array
    """(n, classes): the winner's decision value against each class; infinite against one that was not learnt."""

    def take(self, which: Array) -> "Decisions":
        return Decisions(self.winners[which], self.margins[which])

    def among(self, classes: Array, learnt: Array) -> "Decisions":
        """On the host, for sorted ``classes``, of which the model has ``learnt`` some."""
        places: Array = np.searchsorted(classes, learnt)
        duels = np.full((len(self.margins), len(classes)), np.inf)
        duels[:, places] = to_host(self.margins)
        return Decisions(places[to_host(self.winners)], duels)

    def probabilities(self, calibration: Calibration) -> Array:
        """A class's odds against the winner fall with the winner's lead over it, which counts as at least a little."""
        xp = array_module(self.margins)
        is_winner = xp.arange(self.margins.shape[1]) == self.winners[:, None]
        odds = xp.where(is_winner, 1.0, xp.exp(xp.minimum(self.margins / -calibration.temperature, -1e-6)))
        if calibration.log_odds:
            odds *= resident(xp, _odds(calibration.log_odds))
        return odds / odds.sum(axis=1, keepdims=True)


def joined_decisions(parts: list[Decisions]) -> Decisions:
    return Decisions(*map(np.concatenate, zip(*parts, strict=True)))


def calibrated(unseen: Decisions, truth: Array, sizes: Array | None = None) -> Calibration:
    """That at which the winner's probability best foretells being right, for samples that their model has not seen.

    ``sizes`` are those of the classes, if their base rates are to count: fully where the duels tell nothing, and the
    less the more they do. As in Platt's scaling the outcomes are softened by one imagined sample of each kind, so that
    a run without a mistake does not make a model certain. A sample whose class was not learnt tells nothing.
    """
    from scipy.optimize import minimize

    telling = np.flatnonzero(np.isfinite(unseen.margins[np.arange(len(truth)), truth]))
    if not len(telling):
        return Calibration()
    telling = telling[:: len(telling) // _MOST_SAMPLES + 1]
    unseen, right = unseen.take(telling), unseen.winners[telling] == truth[telling]
    outcome = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
    rates = (
        np.log(np.maximum(sizes, 0.5) / sizes.max()) if sizes is not None and np.ptp(sizes) else np.empty(0)
    )

    def calibration(point: Any) -> Calibration:
        return Calibration(float(np.exp(point[0])), tuple((point[1] * rates).tolist()))

    def loss(point: Any) -> float:
        found = unseen.probabilities(calibration(point))[np.arange(len(right)), unseen.winners]
        found = np.clip(found, 1e-300, 1 - 1e-15)
        return float(-(outcome * np.log(found) + (1 - outcome) * np.log1p(-found)).mean())

    # The loss is flat where every probability rounds to 1, so a grid finds the valley first.
    start = min(
        ((t, share) for t in np.arange(-14.0, 8.0) for share in (0.0, 1.0)[: 1 + bool(len(rates))]), key=loss
    )
    return calibration(
        minimize(loss, start, bounds=[(start[0] - 1, start[0] + 1), (0, 1)], method="L-BFGS-B").x
    )


# From the duels of class pairs to the class with the most votes.
#
# A duel's value is positive for the class that is asked about. At exactly 0 the earlier class wins.


def class_scores_of(duels: Array) -> Array:
    """Each class's votes, ± less than ⅓ for its margins, from all (n, k, k) duels."""
    xp = array_module(duels)
    index, votes = xp.arange(duels.shape[1]), votes_of(xp, duels)
    margin = duels.sum(axis=2)
    found = votes + margin / (3 * (xp.abs(margin) + 1))
    winner = index == votes.argmax(axis=1)[:, None]
    # Among classes with equal votes the first wins, whatever the margins.
    return xp.where(winner, found, xp.minimum(found, (found * winner).sum(axis=1, keepdims=True) - 1e-9))


def winners(duels_of: Callable[[Array, Array], Array], guesses: Array, k: int) -> tuple[Array, Array]:
    """As `most_voted`, on the host, but asking only for the duels that are needed.

    ``duels_of(rows, classes)`` gives those of one class for each of some rows. Only the class with the fewest defeats
    so far is looked at, until that is one whose duels are all known. Mostly the guess wins every duel, and is the
    only one.
    """
    n = len(guesses)
    index, rows, looked_at = np.arange(k), np.arange(n), guesses
    defeats, known = np.zeros((n, k), np.int64), np.zeros((n, k), bool)
    best, best_duels, fewest = guesses.copy(), np.empty((n, k)), np.full(n, k * k)
    while len(rows):
        duels, is_itself = duels_of(rows, looked_at), index == looked_at[:, None]
        lost = ((duels < 0) | ((duels == 0) & (index < looked_at[:, None]))) & ~is_itself
        count = lost.sum(axis=1)
        known[rows] |= is_itself
        defeats[rows] = np.where(is_itself, count[:, None], defeats[rows] + (~lost & ~known[rows]))
        better = count * k + looked_at < fewest[rows]
        chosen = rows[better]
        best[chosen], best_duels[chosen] = looked_at[better], duels[better]
        fewest[chosen] = (count * k + looked_at)[better]
        leader = (-defeats[rows]).argmax(axis=1)
        undecided = ~known[rows, leader]
        rows, looked_at = rows[undecided], leader[undecided]
    return best, best_duels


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
        decisions, nearest = self.decide_at(located[0])
        found = {"prediction": decisions.winners, UNFAMILIAR: nearest < LEAST_KERNEL, LOCATED: located}
        if self.certainty:
            found[PROBABILITIES] = decisions.probabilities(self._calibration)
            found[CONFIDENCE.column] = found[PROBABILITIES].max(axis=1)
            if self._calibration.log_odds:
                found["prediction"] = found[PROBABILITIES].argmax(axis=1)
        return found

    def as_array(self, columns: Mapping[str, Array]) -> Array:
        return columns["prediction"]

    def in_words(self) -> str:
        return f"{len(self.classes)} classes"

    def decide(self, X: Array) -> tuple[Decisions, Array]:
        """For finite rows; and each one's largest kernel value."""
        return self.decide_at(self.space.place(X))

    def decide_at(self, X: Array) -> tuple[Decisions, Array]:
        """The same, for rows that are in its space already."""
        xp, k = array_module(X), len(self.n_support)
        only_needed = xp is np and k > _FEW_CLASSES and self.n_support.all()
        found, nearest = Decisions(xp.empty(len(X), np.int64), xp.empty((len(X), k))), xp.empty(len(X))

        def decide_block(rows: slice, kernel: Array) -> None:
            nearest[rows] = kernel.max(axis=1)
            found.winners[rows], found.margins[rows] = (
                winners(partial(self._some_duels, kernel), self._owners[kernel.argmax(axis=1)], k)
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
            scores[rows] = class_scores_of(pair_values(xp, *self._halves(kernel)))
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
