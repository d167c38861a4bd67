"""The steps of the ranklet method on each backend."""

from collections.abc import Callable, Sequence

import numpy as np

from gputex.backends.primitive import CheckCase, Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module
from gputex.features.common.pairs.volumes import DIRECTIONS
from gputex.features.common.sliding.array import pair_counts_in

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


def _probe_volumes(run: Callable[..., Array], xp: Module, *windows: int) -> list[Array]:
    keys = noise((2, max(windows) + 1, max(windows), max(windows) + 2), 1 << 22, np.uint32)
    mask = np.ones(keys.shape, bool)
    mask[0, 0, 1, -1] = False
    return [*run(xp.asarray(keys), None, windows), *run(xp.asarray(keys), xp.asarray(mask), windows)]


def _probe_statistics(run: Callable[..., Array], xp: Module, ndim: int) -> list[Array]:
    planes = noise((5, *(6,) * ndim), LEVELS + 1, np.uint8)
    planes[1], planes[2] = 7, OUTSIDE
    return [run(xp.asarray(pair_counts_in(np, planes, DIRECTIONS[ndim], LEVELS + 1)))]


signed_counts = Primitive(
    array.signed_counts,
    cpu=".cpu:signed_counts",
    cuda=cuda.counts,
    probe=lambda run, xp, windows, packed: [run(_keys(xp, windows[0], packed), windows[0])],
    case_of=lambda keys, window: _case(keys, [window]),
    cases=[((2,), False), ((2,), True), ((_UNTILED,), False), ((_UNTILED,), True)],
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

level_volumes = Primitive(
    array.level_volumes,
    cpu=".cpu_volumes:level_volumes",
    cuda=cuda.level_volumes,
    probe=_probe_volumes,
    case_of=lambda keys, mask, windows: tuple(windows),
    cases=[(2, 4)],
)
"""The same holds, and the mask is contiguous."""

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
    case_of=lambda pairs: (2 if pairs.shape[1] == len(DIRECTIONS[2]) else 3,),
    cases=[(2,), (3,)],
)
statistics_map = Primitive(
    array_statistics.statistics_map,
    cpu=".cpu_map:statistics_map",
    cuda=cuda.statistics_map,
    probe=lambda run, xp, ndim: [run(xp.asarray(noise((2, *(7, 5, 9)[-ndim:]), LEVELS + 1, np.uint8)), 5, 2)],
    case_of=lambda planes, side, stride: (planes.ndim - 1,),
    cases=[(2,), (3,)],
)
mean_of_orientations = Primitive(
    array_statistics.mean_of_orientations,
    cuda=cuda.mean_of_orientations,
    probe=lambda run, xp: [run(xp.asarray(noise((2, 3, 11), 99, np.float64)))],
)
