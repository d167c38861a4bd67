"""The fused steps on each backend. Models have only arrays, so they call these through `Primitive.where_first_lies`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module

from . import array, cuda


def _probe_gaps(run: Callable[..., Array], xp: Module, dtype: str) -> list[Array]:
    features = noise((11, 70), 9, dtype)
    features[1, 40:] = features[2, 0] = features[3, 69] = np.nan
    features[3, 2] = features[10, 33] = -np.inf
    return [run(xp.asarray(features))]


def _probe_distances(run: Callable[..., Array], xp: Module, dtype: str) -> list[Array]:
    arrays = noise((3, 300), 9, dtype), noise((3,), 9, dtype), noise((300,), 20, dtype)
    return [run(*(xp.asarray(values.copy()) for values in arrays), gamma) for gamma in (0.0, 0.25)]


def _probe_votes(run: Callable[..., Array], xp: Module, dtype: str) -> list[Array]:
    found: list[Array] = []
    for k in (2, 35):
        intercepts = noise((k, k), 2, dtype)
        found += run(xp.asarray(noise((9, k, k), 4, dtype) - 2), xp.asarray(intercepts + intercepts.T))
    return found


_by_dtype = partial(
    Primitive, case_of=lambda values, *_: (values.dtype.name,), cases=[(dtype,) for dtype in cuda.DTYPES]
)
gaps_in_rows = _by_dtype(array.gaps_in_rows, cuda=cuda.gaps_in_rows, probe=_probe_gaps)
distances_from_products = _by_dtype(
    array.distances_from_products, cuda=cuda.distances_from_products, probe=_probe_distances, tolerance=1e-6
)
most_voted = _by_dtype(array.most_voted, cuda=cuda.most_voted, probe=_probe_votes)
