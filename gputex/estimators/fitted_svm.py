"""A fitted SVM as plain arrays: its votes, and the probabilities that are calibrated from them.

Every class pair votes by its margin, which is its decision value. A margin is positive for the class that is asked
about, and at exactly 0 the earlier class wins.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np

from gputex.backends.backend import resident
from gputex.core.answers import CONFIDENCE, Output
from gputex.core.arrays import Array, array_module, to_host
from gputex.core.messages import some

from .fitted import LOCATED, PROBABILITIES, UNFAMILIAR, Fitted
from .fused import pair_margins, votes_of
from .kernels import most_voted, rbf_kernel, row_blocks, squared_norms
from .settings import check_svm_settings
from .space import AnySpace, ArrayLoader, restored_space
from .steps import spread

_MOST_SAMPLES = 5000
_LEARNT = ("temperature", "log_odds", "dimensions")
_FEW_CLASSES = 12
"""Up to this many classes, computing all margins at once is faster than computing only those that are needed."""

_LEAST_KERNEL = 1e-3
"""Below this largest kernel value the intercepts alone would pick a sample's class."""


class Calibration(NamedTuple):
    temperature: float = 0.25
    """Margins are divided by this."""

    log_odds: tuple[float, ...] = ()
    """Each class gains this for being common. It is empty if all are equally common."""

    @staticmethod
    def untested(classes: int) -> "Calibration":
        """Return the guess for a model of which no sample can be held out. Many rivals would drown any winner."""
        return Calibration(0.25 * min(1.0, (8 / classes) ** 0.7))

    def settings(self) -> dict[str, Any]:
        odds = {"log_odds": list(self.log_odds)} if self.log_odds else {}
        return {"temperature": self.temperature, **odds}

    @staticmethod
    def described_in(settings: Mapping[str, Any], classes: int) -> "Calibration":
        found = Calibration(settings["temperature"], tuple(settings.get("log_odds", ())))
        values = (found.temperature, *found.log_odds)
        are_numbers = all(isinstance(x, float) and np.isfinite(x) for x in values)
        if not (are_numbers and found.temperature > 0 and len(found.log_odds) in (0, classes)):
            raise ValueError("its temperature or odds are impossible")
        return found


@lru_cache(maxsize=64)
def _odds(log_odds: tuple[float, ...]) -> np.ndarray:
    """Return the same array for the same log odds, so that a GPU keeps its copy."""
    return np.exp(log_odds)


class Decisions(NamedTuple):
    winners: Array
    """Each of the n samples has the index of the class with the most votes."""

    margins: Array
    """The winner has a margin against each class, (n, classes); it is infinite against one that was not learnt."""

    def take(self, which: Array) -> "Decisions":
        return Decisions(self.winners[which], self.margins[which])

    def among(self, classes: np.ndarray, learnt: np.ndarray) -> "Decisions":
        """Return these decisions on the host, numbered by sorted ``classes``, of which the model ``learnt`` some."""
        places = np.searchsorted(classes, learnt)
        margins = np.full((len(self.margins), len(classes)), np.inf)
        margins[:, places] = to_host(self.margins)
        return Decisions(places[to_host(self.winners)], margins)

    def probabilities(self, calibration: Calibration) -> Array:
        """Return probabilities: a class's odds fall with the winner's margin over it, which is taken as positive."""
        xp = array_module(self.margins)
        is_winner = xp.arange(self.margins.shape[1]) == self.winners[:, None]
        odds = xp.where(is_winner, 1.0, xp.exp(xp.minimum(self.margins / -calibration.temperature, -1e-6)))
        if calibration.log_odds:
            odds *= resident(xp, _odds(calibration.log_odds))
        return odds / odds.sum(axis=1, keepdims=True)


def joined_decisions(parts: list[Decisions]) -> Decisions:
    return Decisions(*map(np.concatenate, zip(*parts, strict=True)))


def calibrated(unseen: Decisions, truth: np.ndarray, sizes: np.ndarray | None = None) -> Calibration:
    """Return the calibration at which the winner's probability best foretells being right, for held-out samples.

    ``sizes`` are those of the classes, if their base rates are to count: fully where the margins tell nothing, and
    the less the more they do. As in Platt's scaling the outcomes are softened by one imagined sample of each kind, so
    that a run without a mistake does not make a model certain. A sample whose class was not learnt tells nothing.
    """
    from scipy.optimize import minimize

    telling = np.flatnonzero(np.isfinite(unseen.margins[np.arange(len(truth)), truth]))
    if not len(telling):
        return Calibration.untested(unseen.margins.shape[1])
    telling = telling[:: len(telling) // _MOST_SAMPLES + 1]
    right = unseen.winners[telling] == truth[telling]
    unseen = unseen.take(telling)
    outcome = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))
    rates = np.empty(0)
    if sizes is not None and np.ptp(sizes):
        rates = np.log(np.maximum(sizes, 0.5) / sizes.max())
        # Nothing would speak for a class that was never tested, and its rarity would then rule it out.
        rates *= np.isin(np.arange(len(sizes)), truth[telling])

    def calibration(point: Any) -> Calibration:
        return Calibration(float(np.exp(point[0])), tuple((point[1] * rates).tolist()))

    def loss(point: Any) -> float:
        found = unseen.probabilities(calibration(point))[np.arange(len(right)), unseen.winners]
        found = np.clip(found, 1e-300, 1 - 1e-15)
        return float(-(outcome * np.log(found) + (1 - outcome) * np.log1p(-found)).mean())

    # The loss is flat where every probability rounds to 1, so a grid finds the valley first.
    shares = (0.0, 1.0) if len(rates) else (0.0,)
    start = min(product(np.arange(-14.0, 8.0), shares), key=loss)
    best = minimize(loss, start, bounds=[(start[0] - 1, start[0] + 1), (0, 1)], method="L-BFGS-B")
    return calibration(best.x)


def _class_scores(margins: Array) -> Array:
    """Return each class's votes, ± less than ⅓ for its margins, from the (n, k, k) margins of all class pairs."""
    xp = array_module(margins)
    index = xp.arange(margins.shape[1])
    votes = votes_of(xp, margins)
    total = margins.sum(axis=2)
    found = votes + total / (3 * (xp.abs(total) + 1))
    winner = index == votes.argmax(axis=1)[:, None]
    # Among classes with equal votes the first wins, whatever the margins.
    return xp.where(winner, found, xp.minimum(found, (found * winner).sum(axis=1, keepdims=True) - 1e-9))


def _voted_lazily(
    margins_of: Callable[[np.ndarray, np.ndarray], np.ndarray], guesses: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return what `most_voted` does, on the host, but compute only the margins that are needed.

    ``margins_of(rows, classes)`` gives the margins of one class for each of some rows. Only the class with the fewest
    defeats so far is looked at, until its margins are all known. Mostly the guess wins every pair, and is the only one.
    """
    n = len(guesses)
    index = np.arange(k)
    rows = np.arange(n)
    looked_at = guesses
    defeats = np.zeros((n, k), np.int64)
    known = np.zeros((n, k), bool)
    best = guesses.copy()
    best_margins = np.empty((n, k))
    fewest = np.full(n, k * k)
    while len(rows):
        margins = margins_of(rows, looked_at)
        is_itself = index == looked_at[:, None]
        lost = ((margins < 0) | ((margins == 0) & (index < looked_at[:, None]))) & ~is_itself
        count = lost.sum(axis=1)
        known[rows] |= is_itself
        defeats[rows] = np.where(is_itself, count[:, None], defeats[rows] + (~lost & ~known[rows]))
        better = count * k + looked_at < fewest[rows]
        chosen = rows[better]
        best[chosen] = looked_at[better]
        best_margins[chosen] = margins[better]
        fewest[chosen] = (count * k + looked_at)[better]
        leader = (-defeats[rows]).argmax(axis=1)
        undecided = ~known[rows, leader]
        rows = rows[undecided]
        looked_at = leader[undecided]
    return best, best_margins


@dataclass
class FittedSVM(Fitted):
    kind = "svm"

    settings: dict[str, Any]
    """These say how it was trained. Prediction needs "gamma", and probabilities need "temperature"."""

    space: AnySpace
    support_vectors: np.ndarray
    """They lie in ``space``, and are ordered by class."""

    n_support: np.ndarray
    dual_coef: np.ndarray
    """An entry of (classes, support vectors) is a vector's weight in the pair of its own class with the row's."""

    intercept: np.ndarray
    """The pair (i, j), i < j, votes for i where Σ coefficient·kernel + intercept ≥ 0."""

    classes: tuple[str, ...] = ()

    @classmethod
    def restored(cls, header: Mapping[str, Any], shape: tuple[int, ...], load: ArrayLoader) -> Self:
        settings = dict(header["estimator"])
        classes = tuple(header["classes"])
        check_svm_settings({name: value for name, value in settings.items() if name not in _LEARNT})
        k = len(classes)
        gamma = settings["gamma"]
        members = load("n_support", k, whole=True)
        if k < 2 or members.min() < 0 or not members.any() or not (isinstance(gamma, float) and gamma > 0):
            raise ValueError("its classes or gamma are impossible")
        if "temperature" in settings:
            Calibration.described_in(settings, k)
        whitened = bool(settings.get("whiten"))
        space = restored_space(load, math.prod(shape), whitened=whitened, reduced="dimensions" in settings)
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
        found = {"prediction": decisions.winners, UNFAMILIAR: nearest < _LEAST_KERNEL, LOCATED: located}
        if self.certainty:
            found[PROBABILITIES] = decisions.probabilities(self._calibration)
            found[CONFIDENCE.column] = found[PROBABILITIES].max(axis=1)
            if self._calibration.log_odds:
                found["prediction"] = found[PROBABILITIES].argmax(axis=1)
        return found

    def in_words(self) -> str:
        return f"{len(self.classes)} classes ({some(self.classes, 12)})"

    def decide(self, X: Array) -> tuple[Decisions, Array]:
        """Return the decisions for finite rows of features, and each row's largest kernel value."""
        return self.decide_at(self.space.place(X))

    def decide_at(self, X: Array) -> tuple[Decisions, Array]:
        """Return what `decide` does, for rows that are in the model's space already."""
        xp = array_module(X)
        k = len(self.n_support)
        only_needed = xp is np and k > _FEW_CLASSES and self.n_support.all()
        found = Decisions(xp.empty(len(X), np.int64), xp.empty((len(X), k)))
        nearest = xp.empty(len(X))

        def decide_block(rows: slice, kernel: Array) -> None:
            nearest[rows] = kernel.max(axis=1)
            if only_needed:
                guesses = self._owners[kernel.argmax(axis=1)]
                decided = _voted_lazily(partial(self._margins_of, kernel), guesses, k)
            else:
                decided = most_voted.where_first_lies(*self._halves(kernel))
            found.winners[rows], found.margins[rows] = decided

        self._with_kernels(decide_block, X, k if only_needed else k * k)
        return found, nearest

    def examine(self, X: Array) -> tuple[Array, Array]:
        """Return each finite row's (n, classes) scores, and its largest kernel value: see `_LEAST_KERNEL`."""
        xp = array_module(X)
        k = len(self.n_support)
        scores = xp.empty((len(X), k))
        nearest = xp.empty(len(X))

        def score_block(rows: slice, kernel: Array) -> None:
            scores[rows] = _class_scores(pair_margins(xp, *self._halves(kernel)))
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
    def _owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.n_support)), self.n_support)

    @cached_property
    def _norms(self) -> Array:
        return squared_norms(self.support_vectors)

    @cached_property
    def _intercepts(self) -> np.ndarray:
        """Return the intercepts of the class pairs as a symmetric (k, k) matrix."""
        upper = np.zeros((len(self.n_support),) * 2)
        upper[np.triu_indices(len(upper), 1)] = self.intercept
        return (upper + upper.T).astype(self.dual_coef.dtype)

    def _with_kernels(self, use: Callable[[slice, Array], None], X: Array, more_values: int) -> None:
        """Call ``use`` with each block of rows and its kernel, leaving room for ``more_values`` for each row."""
        xp = array_module(X)
        vectors = resident(xp, self.support_vectors)
        norms = resident(xp, self._norms)

        def block(rows: slice) -> None:
            use(rows, rbf_kernel(X[rows], vectors, self.settings["gamma"], norms))

        list(spread(block, row_blocks(len(X), len(vectors) + more_values + X.shape[1], xp)))

    def _halves(self, kernel: Array) -> tuple[Array, Array]:
        """Return what `pair_margins` takes: (n, k, k) sums over each class's support vectors, and the intercepts."""
        xp = array_module(kernel)
        coefficients = resident(xp, self.dual_coef)
        halves = [kernel[:, members] @ coefficients[:, members].T for members in self._members]
        return xp.stack(halves, axis=1), resident(xp, self._intercepts)

    def _margins_of(self, kernel: np.ndarray, rows: np.ndarray, classes: np.ndarray) -> Array:
        """Return the (rows, k) margins of one class for each row, in time that grows with the vectors, not k²."""
        kernel = kernel if len(rows) == len(kernel) else kernel[rows]
        terms = self.dual_coef[classes]
        terms *= kernel
        sums = np.add.reduceat(terms, np.cumsum(self.n_support) - self.n_support, axis=1)
        for number in np.unique(classes):
            asking = classes == number
            members = self._members[number]
            sums[asking] += kernel[asking, members] @ self.dual_coef[:, members].T
        return (sums + self._intercepts[classes]) * np.sign(np.arange(sums.shape[1]) - classes[:, None])
