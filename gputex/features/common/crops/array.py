"""Whole crops of one size, by doubling."""

from gputex.core.arrays import Array


def whole_crops(mask: Array, window: int) -> Array:
    """Which crops of an (n, *space) mask lie wholly inside it."""
    covered = 1
    while covered < window:
        step = min(covered, window - covered)
        for axis in range(1, mask.ndim):
            before = (slice(None),) * axis
            mask = mask[(*before, slice(-step))] & mask[(*before, slice(step, None))]
        covered += step
    return mask
