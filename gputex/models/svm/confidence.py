"""Probabilities from the duels of the class with the most votes: a softmax, tilted towards the common classes."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gputex.backends.resident import resident
from gputex.core.arrays import Array, array_module, to_host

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


class Verdicts(NamedTuple):
    winners: Array
    """(n,) indices of the classes with the most votes."""

    duels: Array
    """(n, classes): the winner's decision value against each class; infinite against one that was not learnt."""

    def take(self, which: Array) -> "Verdicts":
        return Verdicts(self.winners[which], self.duels[which])

    def among(self, classes: Array, learnt: Array) -> "Verdicts":
        """On the host, for sorted ``classes``, of which the model has ``learnt`` some."""
        places: Array = np.searchsorted(classes, learnt)
        duels = np.full((len(self.duels), len(classes)), np.inf)
        duels[:, places] = to_host(self.duels)
        return Verdicts(places[to_host(self.winners)], duels)

    def probabilities(self, calibration: Calibration) -> Array:
        """A class's odds against the winner fall with the winner's lead over it, which counts as at least a little."""
        xp = array_module(self.duels)
        is_winner = xp.arange(self.duels.shape[1]) == self.winners[:, None]
        odds = xp.where(is_winner, 1.0, xp.exp(xp.minimum(self.duels / -calibration.temperature, -1e-6)))
        if calibration.log_odds:
            odds *= resident(xp, _odds(calibration.log_odds))
        return odds / odds.sum(axis=1, keepdims=True)


def joined_verdicts(parts: list[Verdicts]) -> Verdicts:
    return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))


def calibrated(unseen: Verdicts, truth: Array, sizes: Array | None = None) -> Calibration:
    """That at which the winner's probability best foretells being right, for samples that their model has not seen.

    ``sizes`` are those of the classes, if their base rates are to count: fully where the duels tell nothing, and the
    less the more they do. As in Platt's scaling the outcomes are softened by one imagined sample of each kind, so that
    a run without a mistake does not make a model certain. A sample whose class was not learnt tells nothing.
    """
    from scipy.optimize import minimize

    telling = np.flatnonzero(np.isfinite(unseen.duels[np.arange(len(truth)), truth]))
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
