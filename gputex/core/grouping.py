"""Numbering things that belong together."""

from collections.abc import Hashable, Iterable

import numpy as np

from .arrays import Array


def numbered(keys: Iterable[Hashable]) -> Array:
    """A number for each key, in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def connected(first: Array, second: Array) -> Array:
    """Numbers from 0 that join whatever either numbering joins, in the order of ``first``."""
    from scipy.sparse import coo_array, csgraph

    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first), bool), (first, second + offset)), (size, size))
    return np.unique(csgraph.connected_components(links, directed=False)[1][first], return_inverse=True)[1]
