"""Trying the CUDA kernels of some features before a job relies on them."""

import numpy as np

from gputex.backends import registry
from gputex.backends.registry import Placement
from gputex.core.batch import ImageBatch, unit_geometry

from .batching import compute_each
from .sets import FeatureSet


def tried_backend(features: FeatureSet, backend: str) -> str:
    """The backend that this process will use. CUDA kernels are tried first, so that no job changes over midway."""
    if registry.resolve(backend) == "cuda":
        for family in features.by_channel[0].families:
            blank = ImageBatch(
                np.ones((1, *(family.smallest_side,) * family.ndim), np.uint8),
                None,
                unit_geometry(family.ndim),
            )
            masked = blank.with_arrays(np.uint16).within(np.indices(blank.size).sum(axis=0) > 0)
            compute_each(FeatureSet((family,)), [blank, masked], Placement(backend, 1))
    return registry.resolve(backend)
