"""The sums of angles on each backend."""

from collections.abc import Callable
from itertools import product

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module

from . import array, cuda
from .sampling import triple_table
from .settings import AMTSettings


def _probe(run: Callable[..., Array], xp: Module, dtype: str, masked: bool, stacked: bool) -> list[Array]:
    images, gains = xp.asarray(noise((2, 13, 14), 256, dtype)), xp.full(2, 255 / 999)
    mask = xp.asarray(noise((2, 13, 14), 9, np.uint8) > 0) if masked else None
    settings = AMTSettings(2, (1,), ndim=3) if stacked else AMTSettings(2, (1, 5), directions=3)
    table = triple_table(settings, (3, 4, 14) if stacked else (13, 14))
    sums = [run(images, mask, gains, table, samples) for samples in (40, 0)]
    return [totals / xp.maximum(totals[..., 2:], 1.0) for totals in sums]


angle_sums = Primitive(
    array.angle_sums,
    cpu=".cpu:angle_sums",
    cuda=cuda.angle_sums,
    probe=_probe,
    case_of=lambda images, mask, _, table, __: (images.dtype.name, mask is not None, cuda.has_gaps(table)),
    cases=list(product(("uint8", "uint16", "float64"), (False, True), (False, True))),
    tolerance=1e-4,
)
"""The images are contiguous uint8, uint16 or float64, and the table stays on the host."""
