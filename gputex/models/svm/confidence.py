"""Probabilities from the duels of the predicted class: a softmax with one temperature."""

from typing import NamedTuple

import numpy as np

from gputex.core.arrays import Array, array_module, to_host

UNCALIBRATED = 0.25
"""The temperature where no sample can be held out."""

_MOST_SAMPLES = 5000


class Verdicts(NamedTuple):
    winners: Array
    """(n,) indices of classes."""

    duels: Array
    """(n, classes): the winner's decision value against each class; infinite against one that was not learnt."""

    def take(self, which: Array) -> "Verdicts":
        return Verdicts(self.winners[which], self.duels[which])

    def among(self, classes: Array, learnt: Array) -> "Verdicts":
        """For sorted ``classes``, of which the model has ``learnt`` some."""
        places: Array = np.searchsorted(classes, learnt)
        duels = np.full((len(self.duels), len(classes)), np.inf)
        duels[:, places] = to_host(self.duels)
        return Verdicts(places[to_host(self.winners)], duels)

    def probabilities(self, temperature: float) -> Array:
        """A class's odds against the winner fall with the winner's lead over it, which counts as at least a little."""
        xp = array_module(self.duels)
        is_winner = xp.arange(self.duels.shape[1]) == self.winners[:, None]
        odds = xp.where(is_winner, 1.0, xp.exp(-xp.maximum(self.duels / temperature, 1e-6)))
        return odds / odds.sum(axis=1, keepdims=True)

    def confidence(self, temperature: float) -> Array:
        return self.probabilities(temperature).max(axis=1)


def fit_temperature(unseen: Verdicts, truth: Array) -> float:
    """That at which the confidence best foretells being right, for samples that their model has not seen.

    As in Platt's scaling the outcomes are softened by one imagined sample of each kind, so that a run without a
    mistake does not make a model certain. A sample whose class was not learnt tells nothing.
    """
    from scipy.optimize import minimize_scalar

    telling = np.flatnonzero(np.isfinite(unseen.duels[np.arange(len(truth)), truth]))
    if not len(telling):
        return UNCALIBRATED
    telling = telling[:: len(telling) // _MOST_SAMPLES + 1]
    unseen, right = unseen.take(telling), unseen.winners[telling] == truth[telling]
    outcome = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def loss(log_temperature: float) -> float:
        confidence = np.minimum(unseen.confidence(np.exp(log_temperature)), 1 - 1e-15)
        return float(-(outcome * np.log(confidence) + (1 - outcome) * np.log1p(-confidence)).sum())

    # The loss is flat where every confidence rounds to 1, so a grid finds the valley first.
    start = min(np.arange(-14.0, 8.0), key=loss)
    return float(np.exp(minimize_scalar(loss, bounds=(start - 1, start + 1), method="bounded").x))
