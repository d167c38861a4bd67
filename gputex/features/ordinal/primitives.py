"""The ordinal features on each backend. The tuned versions fuse their steps, so they are one primitive."""

from collections.abc import Callable
from itertools import product

import numpy as np

from gputex.backends.primitive import Primitive
from gputex.backends.probes import noise
from gputex.core.arrays import Array, Module

from . import array, cuda


def _probe(run: Callable[..., Array], xp: Module, dtype: str, masked: bool) -> list[Array]:
    images, mask = noise((2, 40, 45), 256 if dtype == "uint8" else 1 << 16, dtype), np.ones((2, 40, 45), bool)
    images[1] = np.sort(images[1], axis=0)  # for the codes of smooth places
    mask[0, 3, 7] = mask[1, 30:, 35:] = False
    return [
        run(xp.asarray(images), xp.asarray(mask) if masked else None, at_once, 1) for at_once in (1, 4096)
    ]


features = Primitive(
    array.features,
    cpu=".cpu:features",
    cuda=cuda.features,
    probe=_probe,
    case_of=lambda images, mask, *_: (cuda.key_type(images.dtype), mask is not None),
    cases=[
        *product(("uint8", "uint16", "int32"), (False, True)),
        *product(("uint32", "int64", "uint64"), (False,)),
    ],
    tolerance=0,
)
"""The images and the mask are contiguous."""
