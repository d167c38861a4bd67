"""From the duels of class pairs to the class with the most votes.

A duel's value is positive for the class that is asked about. At exactly 0 the earlier class wins.
"""

from collections.abc import Callable

import numpy as np

from gputex.core.arrays import Array, array_module
from gputex.models.fused.array import votes_of


def scores(duels: Array) -> Array:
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
