"""The steps of the IBSI features on each backend."""

from collections.abc import Callable

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module
from gputex.features.common.pairs.cuda import fits_shared

from . import array, array_levels, cuda
from .array_counts import power_of_two


def _probe_levels(run: Callable[..., Array], xp: Module) -> list[Array]:
    images = xp.asarray(noise((2, 3, 4, 5), 99, np.uint8))
    kept = xp.asarray(noise((2, 3, 4, 5), 3, np.uint8) > 0)
    return [
        run(images, None, 2, 8, 0.0, 1.0),
        run(images, kept, 3, 8, 0.0, 1.0),
        run(images, kept, 3, 0, -1.0, 2.5),
    ]


def _probe_matrices(run: Callable[..., Array], xp: Module, top: int) -> list[Array]:
    values, found = noise((2, 3, 5, 6), top + 1, np.uint16), []
    for ndim in (2, 3):
        levels, region = (
            array_levels.in_frame(xp, xp.asarray(plane), ndim) for plane in (values, values + 1)
        )
        found.append(run(levels, region, np.array([top, top]), ndim, ndim == 3))
    return found


framed_levels = Primitive(
    array_levels.framed_levels,
    cpu=".cpu_levels:framed_levels",
    cuda=cuda.framed_levels,
    probe=_probe_levels,
)

matrix_statistics = Primitive(
    array.matrix_statistics,
    cpu=".cpu:matrix_statistics",
    cuda=cuda.matrix_statistics,
    probe=_probe_matrices,
    case_of=lambda levels, region, tops, *_: (4 if fits_shared(power_of_two(int(tops.max())) + 1) else 65,),
    cases=[(4,), (65,)],
)
