"""The sums behind the first-order features on each backend."""

from collections.abc import Callable

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module
from gputex.features.common.sorted_values import SortedValues

from . import array


def _probe(run: Callable[..., Array], xp: Module) -> list[Array]:
    values = SortedValues(xp, xp.asarray(noise((2, 5, 7), 99, np.uint8)), None)
    return [run(values, *(xp.full((2, 1), level) for level in (1.0, 30.0, 80.0)))]


moment_sums = Primitive(array.moment_sums, cpu=".cpu:moment_sums", probe=_probe)
