"""Small fixed inputs on which a backend's primitives must agree with those of ``numpy``."""

from typing import Any

import numpy as np

from gputex.core.arrays import Array, to_host

from .amt import Sampling, spectra
from .array.ordinal import SCALES, filters
from .array.pairs import at_offset, neighbours
from .array.ranklet import LEVELS, OUTSIDE
from .base import Backend


def noise(shape: tuple[int, ...], below: int, dtype: Any) -> Array:
    """Random whole numbers, half of them 0, 1 or the largest, so that ties and extremes occur."""
    random = np.random.default_rng(0)
    extremes = random.choice([0, min(1, below - 1), below - 1], shape)
    return np.where(random.random(shape) < 0.5, random.integers(below, size=shape), extremes).astype(dtype)


def ranklet(backend: Backend, window: int) -> list[Array]:
    keys = backend.xp.asarray(noise((2, window + 8, window + 33), 1 << 22, np.uint32))
    levels = backend.xp.full((2, 3, 10, 35), OUTSIDE, np.uint8)
    backend.ranklet_levels(keys, window, levels)
    return [backend.ranklet_counts(keys, window), levels]


def pairs(backend: Backend, bins: int, dtype: Any) -> list[Array]:
    planes = backend.xp.asarray(noise((2, 11, 37), bins, dtype))
    return [backend.pair_counts(planes, [at_offset(11, 37, 0, 1), at_offset(11, 37, -2, 3)], bins)]


def ranklet_statistics(backend: Backend) -> list[Array]:
    planes = noise((5, 12, 12), LEVELS + 1, np.uint8)
    planes[1], planes[2] = 7, OUTSIDE
    counts = Backend().pair_counts(planes, neighbours(11, 11), LEVELS + 1)
    return [backend.ranklet_statistics(backend.xp.asarray(counts))]


def glcm_statistics(backend: Backend, kind: str) -> list[Array]:
    counts = noise((5, 40, 40), 9, np.int64)
    counts[1:3] = 0
    counts[2, 7, 7] = 5
    return [backend.glcm_statistics(backend.xp.asarray(counts), kind)]


def angles(backend: Backend, dtype: Any, masked: bool) -> list[Array]:
    images = backend.xp.asarray(noise((2, 13, 14), 256, dtype))
    mask = backend.xp.asarray(noise((2, 13, 14), 9, np.uint8) > 0) if masked else None
    samplings = [
        Sampling(2, (1, 5), samples, 0, 3, "inside", "euclidean", "linear") for samples in (40, None)
    ]
    return [spectra(backend, images, mask, sampling, (0.0, 999.0)) for sampling in samplings]


def ranklet_map(backend: Backend) -> list[Array]:
    return [backend.ranklet_map(backend.xp.asarray(noise((3, 9, 11), LEVELS + 1, np.uint8)), 7, 2)]


def glcm_map(backend: Backend, levels: int, kind: str) -> list[Array]:
    plane = backend.xp.asarray(noise((9, 11), levels + 1, np.min_scalar_type(levels)))
    return [backend.glcm_map(plane, [at_offset(7, 7, 0, 1), at_offset(7, 7, -2, 2)], levels, 7, 2, kind)]


def ordinal_jets(backend: Backend) -> list[Array]:
    ranks = backend.xp.asarray(noise((2, 21, 53), 2049, np.int16) - 1024)
    return [backend.ordinal_jets(ranks, filters(sigma)) for sigma in SCALES]


def tolerance(probe: object) -> float:
    return 1e-4 if probe is angles else 1e-9


def agree(found: Array, expected: Array, tolerance: float = 1e-9) -> bool:
    """Whether integers are equal, and floats are within ``tolerance``."""
    found = to_host(found)
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(found, expected))
    return bool(np.allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True))
