"""Inputs for the probes of primitives, and the comparison of their results."""

from typing import Any

import numpy as np

from gputex.core.arrays import Array, to_host


def noise(shape: tuple[int, ...], below: int, dtype: Any) -> Array:
    """Random whole numbers, half of them 0, 1 or the largest, so that ties and extremes occur."""
    random = np.random.default_rng(0)
    extremes = random.choice([0, min(1, below - 1), below - 1], shape)
    return np.where(random.random(shape) < 0.5, random.integers(below, size=shape), extremes).astype(dtype)


def agree(found: Array, expected: Array, tolerance: float = 1e-9) -> bool:
    """Whether integers are equal, and floats are within ``tolerance``."""
    found = to_host(found)
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(found, expected))
    return bool(np.allclose(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True))
