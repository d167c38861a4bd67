"""The filters and codes of the ordinal features on each backend."""

from collections.abc import Callable

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module

from . import array, cuda


def _probe(run: Callable[..., Array], xp: Module) -> list[Array]:
    ranks = xp.asarray(noise((2, 21, 53), 2049, np.int16) - 1024)
    return [run(ranks, array.filters(sigma)) for sigma in array.SCALES]


jets = Primitive(array.jets, cpu=".cpu:jets", cuda=cuda.jets, probe=_probe)
"""The ranks are contiguous, and the taps stay on the host."""
