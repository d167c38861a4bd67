"""Counting pairs on each backend."""

from collections.abc import Callable
from itertools import product

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module

from . import array, cuda
from .array import at_offset


def _probe(run: Callable[..., Array], xp: Module, bins: int, dtype: str) -> list[Array]:
    planes = xp.asarray(noise((2, 11, 37), bins, dtype))
    return [run(planes, [at_offset(11, 37, 0, 1), at_offset(11, 37, -2, 3)], bins)]


count_pairs = Primitive(
    array.pair_counts,
    cpu=".cpu:pair_counts",
    cuda=cuda.pair_counts,
    probe=_probe,
    case_of=lambda planes, pairings, bins: (22 if cuda.fits_shared(bins) else 256, planes.dtype.name),
    cases=list(product((22, 256), ("uint8", "uint16"))),
)
"""The planes are contiguous uint8 or uint16."""
