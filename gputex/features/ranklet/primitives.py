"""The steps of the ranklet method on each backend."""

from collections.abc import Callable

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module
from gputex.features.common.pairs.array import neighbours, pair_counts

from . import array, array_statistics, cuda
from .array import LEVELS, OUTSIDE

_UNTILED = cuda.LARGEST_TILED_WINDOW + 2
_WINDOWS = [(2,), (14,), (26,), (_UNTILED,)]


def _keys(xp: Module, window: int) -> Array:
    return xp.asarray(noise((2, window + 8, window + 33), 1 << 22, np.uint32))


def _probe_levels(run: Callable[..., Array], xp: Module, window: int) -> list[Array]:
    levels = xp.full((2, 3, 10, 35), OUTSIDE, np.uint8)
    run(_keys(xp, window), window, levels)
    return [levels]


def _probe_statistics(run: Callable[..., Array], xp: Module) -> list[Array]:
    planes = noise((5, 12, 12), LEVELS + 1, np.uint8)
    planes[1], planes[2] = 7, OUTSIDE
    return [run(xp.asarray(pair_counts(np, planes, neighbours(11, 11), LEVELS + 1)))]


signed_counts = Primitive(
    array.signed_counts,
    cpu=".cpu:signed_counts",
    cuda=cuda.counts,
    probe=lambda run, xp, window: [run(_keys(xp, window), window)],
    case_of=lambda keys, window: (min(window, _UNTILED),),
    cases=_WINDOWS,
)
signed_levels = Primitive(
    array.signed_levels,
    cpu=".cpu:transform",
    cuda=cuda.levels,
    probe=_probe_levels,
    case_of=lambda keys, window, out: (min(window, _UNTILED),),
    cases=_WINDOWS,
)
statistics = Primitive(
    array_statistics.statistics,
    cpu=".cpu_statistics:statistics",
    cuda=cuda.statistics,
    probe=_probe_statistics,
)
statistics_map = Primitive(
    array_statistics.statistics_map,
    cpu=".cpu_map:statistics_map",
    cuda=cuda.statistics_map,
    probe=lambda run, xp: [run(xp.asarray(noise((3, 9, 11), LEVELS + 1, np.uint8)), 7, 2)],
)
