"""Telling a mask whose edges were smoothed from one that has many objects.

Smoothing leaves values that are nowhere more than a thread wide, on a slope from one flat value to another. Small
objects are thin too, but stand out from both their neighbours, and so do most pixels of a random mask. An outline
that was drawn on purpose keeps one value all along. JPEG leaves a scatter of values just off the two that were meant.
"""

import numpy as np

from gputex.core.arrays import Array

_LEAST_PIXELS = 8
_CENTRE = np.s_[..., 1:-1, 1:-1]
_NEIGHBOURS = [(np.s_[..., :-2, 1:-1], np.s_[..., 2:, 1:-1]), (np.s_[..., 1:-1, :-2], np.s_[..., 1:-1, 2:])]


def _on_a_slope(planes: Array, places: tuple[Array, ...]) -> Array:
    """Whether each of these inner pixels lies, in every channel, between its neighbours along both axes."""
    centre, between = planes[_CENTRE][(..., *places)], []
    for one, other in _NEIGHBOURS:
        before, after = planes[one][(..., *places)], planes[other][(..., *places)]
        between.append(
            ((np.minimum(before, after) <= centre) & (centre <= np.maximum(before, after))).all(axis=0)
        )
    return between[0] & between[1]


def _lone(keys: Array, rows: Array, columns: Array) -> int:
    """How many of these inner pixels share their value with none of their eight neighbours."""
    around = [keys[rows + down, columns + across] for down, across in np.ndindex(3, 3)]
    return int(np.count_nonzero(np.equal(around, around[4]).sum(axis=0) == 1))


def _is_ringing(plane: Array, alone: tuple[Array, ...]) -> bool:
    scattered = np.unique(plane[_CENTRE][alone])
    if len(scattered) < 4 or plane.dtype != np.uint8:
        return False
    top, counts = int(plane.max()), np.bincount(plane.ravel())
    low, high = scattered < top / 2, scattered > top / 2
    strays = plane.size - counts[: top // 2].max(initial=0) - counts[top // 2 :].max()
    in_two_clusters = min(low.sum(), high.sum()) >= 2 and not counts[top * 2 // 5 : top * 3 // 5].any()
    return bool(top >= 64 and in_two_clusters and len(alone[0]) > strays / 4)


def _enlargement(keys: Array) -> int:
    """The small factor by which a mask's pixels were repeated, if they were."""
    edges = [np.flatnonzero((side[1:] != side[:-1]).any(axis=1)) for side in (keys, keys.T)]
    factor = int(np.gcd.reduce(np.concatenate([np.diff(places) for places in edges])))
    return factor if 1 < factor <= 4 else 1


def soft_values(planes: Array, keys: Array) -> int:
    """How many values make up a soft edge; 0 if there is none.

    ``planes`` is (channels, H, W) as the mask looks, and ``keys`` (H, W) has a number for each of its colours.
    """
    if (top := keys.max(initial=0)) and np.count_nonzero(keys) == np.count_nonzero(keys == top):
        return 0  # one object on its background, as most masks have
    step = _enlargement(keys)
    planes, keys = planes[:, ::step, ::step], keys[::step, ::step]
    (up, down), (left, right) = ([keys[side] != keys[_CENTRE] for side in sides] for sides in _NEIGHBOURS)
    on_edge, alone = up | down | left | right, np.nonzero(up & down | left & right)
    if len(alone[0]) < _LEAST_PIXELS:
        return 0
    if _is_ringing(planes[0], alone):
        return len(np.unique(keys)) - 2
    wide = np.unique(keys[_CENTRE][~on_edge])
    chosen = _on_a_slope(planes, alone) & ~np.isin(keys[_CENTRE][alone], wide)
    rows, columns = (places[chosen] for places in alone)
    if not len(wide) or len(rows) < _LEAST_PIXELS or _lone(keys, rows, columns) < 2:
        return 0
    # Among many hard objects, a few soft ones must be beyond doubt.
    widespread = len(rows) >= np.count_nonzero(on_edge) / 20
    thin = np.count_nonzero(~np.isin(keys[_CENTRE], wide))
    enough = 0.3 * thin if widespread else max(0.6 * thin, 3 * _LEAST_PIXELS)
    values = len(np.unique(keys[_CENTRE][rows, columns]))
    return values if values > 1 and len(rows) >= enough else 0
