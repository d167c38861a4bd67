"""The filters on each backend. The planes are contiguous."""

from collections.abc import Callable

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module

from . import array, cuda


def _probe_filter(run: Callable[..., Array], xp: Module) -> list[Array]:
    planes, taps = xp.asarray(noise((2, 9, 71), 9, np.float32)), np.arange(1, 8, dtype=np.float32) / 8
    return [run(planes, taps, -taps[::-1], 1), run(planes, taps[:4], taps[3:], 2)]


def _probe_enlarging(run: Callable[..., Array], xp: Module) -> list[Array]:
    planes = xp.asarray(noise((2, 5, 7), 9, np.float32))
    return [
        run(planes, k, np.s_[1 : 5 * k, 0 : 7 * k], xp.empty((2, 5 * k - 1, 7 * k), np.float32))
        for k in (1, 4)
    ]


filtered = Primitive(
    array.filtered, cpu=".cpu:filtered", cuda=cuda.filtered, probe=_probe_filter, tolerance=1e-5
)
enlarged = Primitive(
    array.enlarged, cpu=".cpu:enlarged", cuda=cuda.enlarged, probe=_probe_enlarging, tolerance=1e-5
)
