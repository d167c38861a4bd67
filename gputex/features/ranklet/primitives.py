"""The steps of the ranklet method on each backend."""

from collections.abc import Callable, Sequence

import numpy as np

from gputex.backends.primitive import CheckCase, Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module
from gputex.features.common.pairs.array import neighbours, pair_counts

from . import array, array_statistics, cuda
from .array import LEVELS, OUTSIDE
from .settings import WINDOWS

_UNTILED = cuda.LARGEST_TILED_WINDOW + 2


def _keys(xp: Module, window: int, packed: bool) -> Array:
    return xp.asarray(
        noise((2, window + 8, window + 33), *((256, np.uint8) if packed else (1 << 22, np.uint32)))
    )


def _case(keys: Array, windows: Sequence[int]) -> CheckCase:
    return tuple(sorted({min(window, _UNTILED) for window in windows})), keys.dtype == np.uint8


def _probe_levels(run: Callable[..., Array], xp: Module, windows: Sequence[int], packed: bool) -> list[Array]:
    keys, shapes = _keys(xp, max(windows), packed), [(10, 35)] * len(windows)
    mask = np.ones(keys.shape, bool)
    mask[0, 2, 5] = mask[1, -3, -4] = False
    return [*run(keys, None, windows, shapes), *run(keys, xp.asarray(mask), windows, shapes)]


def _probe_statistics(run: Callable[..., Array], xp: Module) -> list[Array]:
    planes = noise((5, 12, 12), LEVELS + 1, np.uint8)
    planes[1], planes[2] = 7, OUTSIDE
    return [run(xp.asarray(pair_counts(np, planes, neighbours(11, 11), LEVELS + 1)))]


signed_counts = Primitive(
    array.signed_counts,
    cpu=".cpu:signed_counts",
    cuda=cuda.counts,
    probe=lambda run, xp, windows, packed: [run(_keys(xp, windows[0], packed), windows[0])],
    case_of=lambda keys, window: _case(keys, [window]),
    cases=[((2,), False), ((2,), True), ((_UNTILED,), True)],
)

volume_counts = Primitive(
    array.signed_counts,
    cpu=".cpu_volumes:signed_counts",
    cuda=cuda.volume_counts,
    probe=lambda run, xp, r: [run(xp.asarray(noise((2, r + 1, r, r + 2), 1 << 22, np.uint32)), r)],
    case_of=lambda keys, window: (window,),
    cases=[(2,), (4,)],
)
"""The keys are below 2²²."""

quantise = Primitive(
    array.quantise,
    cpu=".cpu_volumes:quantise",
    probe=lambda run, xp: [run(xp.arange(-16, 17, dtype=np.int32).reshape(1, 1, 1, 1, -1), 2)],
)

level_planes = Primitive(
    array.level_planes,
    cpu=".cpu:level_planes",
    cuda=cuda.level_planes,
    probe=_probe_levels,
    case_of=lambda keys, mask, windows, shapes: _case(keys, windows),
    cases=[(WINDOWS, False), (WINDOWS, True), ((2, _UNTILED), False)],
)
"""The keys and the mask are contiguous."""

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
