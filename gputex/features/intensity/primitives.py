"""The intensities' statistics on each backend."""

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise

from . import array

statistics = Primitive(
    array.statistics,
    cpu=".cpu:statistics",
    probe=lambda run, xp: [run(xp.asarray(noise((2, 9, 11), 4096, np.uint16)), None, (0.0, 4095.0))],
)
