"""Whole crops of one size, by doubling."""

from gputex.core.arrays import Array


def whole_crops(mask: Array, window: int) -> Array:
    """Which crops of an (n, H, W) mask lie wholly inside it."""
    covered = 1
    while covered < window:
        step = min(covered, window - covered)
        mask = mask[:, :-step] & mask[:, step:]
        mask = mask[:, :, :-step] & mask[:, :, step:]
        covered += step
    return mask
