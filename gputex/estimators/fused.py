"""The definitions of the steps of a prediction that a GPU takes in one launch each, instead of a dozen."""

import numpy as np

from gputex.core.arrays import Array, Module


def gaps_in_rows(xp: Module, features: Array) -> Array:
    """Return (n, 2) floats: whether each row is finite; and the column of its first NaN, or -1."""
    gaps = xp.isnan(features)
    first = xp.where(gaps.any(axis=1), gaps.argmax(axis=1), -1)
    return xp.stack([xp.isfinite(features).all(axis=1), first], axis=1).astype(np.float64)


def distances_from_products(
    xp: Module, products: Array, of_rows: Array, of_columns: Array, gamma: float
) -> Array:
    """Turn the (n, m) products of two sets of vectors into their squared distances, given their squared norms.

    It works in place. With a ``gamma`` other than 0, it goes on to the RBF kernel, exp(−gamma · distance).
    """
    products *= -2.0
    products += of_columns
    products += of_rows[:, None]
    xp.maximum(products, 0.0, out=products)
    if gamma:
        products *= -gamma
        xp.exp(products, out=products)
    return products


def pair_margins(xp: Module, halves: Array, intercepts: Array) -> Array:
    """Return the (n, k, k) margins of all class pairs: decision values that are positive for the first class.

    ``halves`` has what the support vectors of the first class add, and ``intercepts`` is (k, k) and symmetric.
    """
    index = xp.arange(len(intercepts))
    return (halves + halves.swapaxes(1, 2) + intercepts) * xp.sign(index - index[:, None])


def votes_of(xp: Module, margins: Array) -> Array:
    """Return the (n, k) numbers of pairs that each class wins. At a margin of exactly 0 the earlier class wins."""
    index = xp.arange(margins.shape[1])
    return ((margins > 0) | ((margins == 0) & (index[:, None] < index))).sum(axis=2)


def most_voted(xp: Module, halves: Array, intercepts: Array) -> tuple[Array, Array]:
    """Return each row's class with the most votes, the first among equals; and its (n, k) `pair_margins`."""
    margins = pair_margins(xp, halves, intercepts)
    best = votes_of(xp, margins).argmax(axis=1)
    return best, margins[xp.arange(len(margins)), best]
