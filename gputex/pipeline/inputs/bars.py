"""Finding the flat bars along a picture's edges, such as a microscope's data bar or a border, from its pixels."""

from collections.abc import Callable

import numpy as np

from gputex.core.batch import Box, ImageBatch, with_nan
from gputex.core.blocks import whole_box

_THICKEST = 1024
_BEYOND = 24
"""So many lines beyond a bar show whether a picture starts there. JPEG disturbs up to 16 of the bar's own."""


def _medians(lines: np.ndarray) -> np.ndarray:
    return np.asarray(np.sort(lines)[np.arange(len(lines)), (~np.isnan(lines)).sum(axis=1) // 2])


def _flatness(lines: np.ndarray) -> np.ndarray:
    """Return the share of each line's pixels that have its median value, of those that have data."""
    has_data = ~np.isnan(lines)
    return np.asarray((lines == _medians(lines)[:, None]).sum(axis=1) / np.maximum(has_data.sum(axis=1), 8))


def _thickness(lines: np.ndarray) -> int:
    """Return how many of these lines, which run inwards from an edge, are a bar.

    A bar may hold text. It ends in a flat line, and a picture starts right behind that, over most of its length. The
    flat background of a specimen gives way gradually instead, or to another flat line.
    """
    flatness = _flatness(lines[:-_BEYOND])
    flat = np.flatnonzero(flatness > 0.99)
    if not len(flat) or np.mean(flatness[: flat[-1] + 1] > 0.4) < 0.3:
        return 0
    end = flat[-1] + 1
    away = np.nan_to_num(np.abs(lines[end : end + _BEYOND] - _medians(lines[end - 1 : end])))
    ringing = int((away.mean(axis=1) >= 0.3 * away[16:].mean()).argmax())
    starts_a_picture = (away[ringing] > 0).mean() > 0.5 and len(np.unique(away[ringing])) >= 4
    return int(end + ringing) if starts_a_picture else 0


def box_between_bars(read: Callable[[Box], ImageBatch], shape: tuple[int, ...]) -> Box:
    """Return the part of a picture that no bar covers. A bar takes at most a third of the picture's side."""
    box = list(whole_box(shape))

    def lines(axis: int, direction: int, count: int, across: slice) -> np.ndarray:
        along = slice(0, count) if direction > 0 else slice(shape[axis] - count, shape[axis])
        values = with_nan(read((across, along) if axis else (along, across)))
        return np.asarray(values.T if axis else values)[::direction]

    for axis in (0, 1):
        count = min(shape[axis] // 3, _THICKEST) + _BEYOND
        across = box[1 - axis]
        ends = [0, 0]
        for side, direction in enumerate((1, -1) if count <= shape[axis] and shape[axis] >= 3 else ()):
            # The start of the outermost line rules most pictures out, and spares reading them whole.
            start = slice(across.start, min(across.start + 256, across.stop))
            if _flatness(lines(axis, direction, 1, start))[0] > 0.4:
                ends[side] = _thickness(lines(axis, direction, count, across))
        box[axis] = slice(ends[0], shape[axis] - ends[1])
    return tuple(box)
