"""The filters on each backend. The planes are contiguous, but for those of `in_box` and `at_points`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module

from . import array, cuda


def _probe_filter(run: Callable[..., Array], xp: Module) -> list[Array]:
    planes, taps = xp.asarray(noise((2, 9, 71), 9, np.float32)), np.arange(1, 8, dtype=np.float32) / 8
    return [run(planes, taps, -taps[::-1], 1), run(planes, taps[:4], taps[3:], 2)]


def _probe_shapes(run: Callable[..., Array], xp: Module) -> list[Array]:
    planes, taps = xp.asarray(noise((2, 11, 75), 9, np.float32)), noise((3, 7), 9, np.float32) / 16 - 0.25
    return [*run(planes, np.s_[1:10, 3:74], taps, True), *run(planes, np.s_[0:2, 0:3], taps, False)]


def _probe_pooled(run: Callable[..., Array], xp: Module) -> list[Array]:
    return [run(xp.asarray(noise((2 * array.TERMS, 9, 31), 9, np.float32)))]


def _some_features(xp: Module) -> list[array.Planes]:
    fine, coarse = (xp.asarray(noise(shape, 9, np.float32)) for shape in [(2, 30, 40), (3, 5, 7)])
    return [array.Planes(0, fine).cropped(np.s_[3:30, 2:39]), array.Planes(2, coarse, (4, 8))]


def _probe_box(run: Callable[..., Array], xp: Module) -> list[Array]:
    return [run(_some_features(xp), np.s_[5:24, 8:36])]


def _probe_points(run: Callable[..., Array], xp: Module) -> list[Array]:
    return [run(_some_features(xp), noise((count, 2), 20, int) + np.array([4, 8])) for count in (0, 300)]


_in_single = partial(Primitive, tolerance=1e-5)
filtered = _in_single(array.filtered, cpu=".cpu:filtered", cuda=cuda.filtered, probe=_probe_filter)
local_shapes = _in_single(
    array.local_shapes, cpu=".cpu:local_shapes", cuda=cuda.local_shapes, probe=_probe_shapes
)
pooled_shapes = _in_single(array.pooled_shapes, cuda=cuda.pooled_shapes, probe=_probe_pooled)
in_box = _in_single(array.in_box, cpu=".cpu:in_box", cuda=cuda.in_box, probe=_probe_box)
at_points = _in_single(array.at_points, cuda=cuda.at_points, probe=_probe_points)
