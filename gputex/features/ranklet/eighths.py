"""What the tuned transforms of volumes share; docs/methods.md has the identity.

The balance B(p, t) of a voxel p in the crop that starts at t is Σ sgn(p − q) over that crop's voxels q. The pairs
within T cancel, so S is the sum of the balances in T, which is four of the crop's eighths.

The kernels take the batch as one long row, with a margin at both ends, and test no edge: what they read across an
edge reaches only crops that cross it too, and those are dropped.
"""

import numpy as np

from gputex.core.arrays import Array, Module


def margin_for(shape: tuple[int, ...], window: int) -> int:
    """How far along the row a crop's last voxel lies from its first."""
    _, _, height, width = shape
    return (window - 1) * (height * width + width + 1)


def as_one_row(xp: Module, keys: Array, margin: int, dtype: type[np.generic]) -> Array:
    row = xp.zeros(keys.size + 2 * margin, dtype)
    row[margin : margin + keys.size] = keys.ravel()
    return row


def shape_of_counts(shape: tuple[int, ...], window: int) -> tuple[int, ...]:
    return (shape[0], 7, *(length - window + 1 for length in shape[1:]))
