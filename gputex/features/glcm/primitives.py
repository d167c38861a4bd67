"""The statistics of co-occurrence matrices on each backend."""

from collections.abc import Callable
from itertools import product

import numpy as np

from gputex.backends.primitive import CheckCase, Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module
from gputex.features.common.sliding.cuda import fits_shared

from . import array, cuda


def _probe_statistics(run: Callable[..., Array], xp: Module, kind: str) -> list[Array]:
    counts = noise((5, 40, 40), 9, np.int64)
    counts[1:3] = 0
    counts[2, 7, 7] = 5
    return [run(xp.asarray(counts), kind)]


def _probe_map(run: Callable[..., Array], xp: Module, levels: int, kind: str) -> list[Array]:
    volume = xp.asarray(noise((5, 9, 11), levels + 1, np.min_scalar_type(levels)))
    return [
        run(volume[0], [(0, 1), (-2, 2)], levels, 7, 2, kind),
        run(volume, [(1, -1, 0)], levels, 4, 5, kind),
    ]


def _map_case(plane: Array, offsets: object, levels: int, tile: int, stride: int, kind: str) -> CheckCase:
    """The counts are in shared memory or not, and the plane has 8 bits or 16."""
    return 8 if fits_shared((levels + 1) ** 2) else 128 if levels < 256 else 256, kind


statistics = Primitive(
    array.statistics,
    cpu=".cpu:statistics",
    cuda=cuda.statistics,
    probe=_probe_statistics,
    case_of=lambda counts, kind: (kind,),
    cases=[(kind,) for kind in array.NAMES],
)
statistics_map = Primitive(
    array.statistics_map,
    cpu=".cpu_map:statistics_map",
    cuda=cuda.statistics_map,
    probe=_probe_map,
    case_of=_map_case,
    cases=list(product((8, 128, 256), array.NAMES)),
)

grey_levels = Primitive(
    array.grey_levels,
    cpu=".cpu_levels:grey_levels",
    probe=lambda run, xp: [run(xp.asarray(noise((2, 4, 5), 999, np.uint16)), None, 8, 8, (0.0, 900.0))],
)
