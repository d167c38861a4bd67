"""Telling a mask whose edges were smoothed from one that has many objects.

Smoothing leaves values that are nowhere more than a thread wide, on a slope from one flat value to another. Small
objects are thin too, but stand out from both their neighbours, and so do most pixels of a random mask.
"""

import numpy as np

from gputex.core.arrays import Array

_CENTRE = np.s_[..., 1:-1, 1:-1]
_NEIGHBOURS = [(np.s_[..., :-2, 1:-1], np.s_[..., 2:, 1:-1]), (np.s_[..., 1:-1, :-2], np.s_[..., 1:-1, 2:])]


def _on_a_slope(planes: Array, places: tuple[Array, ...]) -> Array:
    """Whether each of these inner pixels lies, in every channel, between its neighbours along both axes."""
    own, between = planes[_CENTRE][(..., *places)], []
    for one, other in _NEIGHBOURS:
        before, after = planes[one][(..., *places)], planes[other][(..., *places)]
        between.append(((np.minimum(before, after) <= own) & (own <= np.maximum(before, after))).all(axis=0))
    return between[0] & between[1]


def soft_values(planes: Array, keys: Array) -> int:
    """How many values make up a soft edge; 0 if there is none.

    ``planes`` is (channels, H, W) as the mask looks, and ``keys`` (H, W) has a number for each of its colours.
    """
    (up, down), (left, right) = ([keys[side] != keys[_CENTRE] for side in sides] for sides in _NEIGHBOURS)
    on_edge, alone = up | down | left | right, np.nonzero(up & down | left & right)
    sloping = keys[_CENTRE][alone][_on_a_slope(planes, alone)]
    enough = max(8, np.count_nonzero(on_edge) / 20)
    if len(sloping) < enough:
        return 0
    wide = np.unique(keys[_CENTRE][~on_edge])
    sloping, thin = sloping[~np.isin(sloping, wide)], np.count_nonzero(~np.isin(keys[_CENTRE], wide))
    values = len(np.unique(sloping))
    # One thin value is an outline that was drawn on purpose.
    return values if len(wide) and values > 1 and len(sloping) >= max(enough, 0.3 * thin) else 0
