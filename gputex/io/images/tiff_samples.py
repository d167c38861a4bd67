"""The raw samples of a TIFF page, whole or from just the strips and tiles that a window touches."""

import math
from itertools import product
from typing import Any

import numpy as np

from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div

from .source import ImageError

_LARGEST_SEGMENT = 1 << 24


def has_windows(tags: Any) -> bool:
    """False for a page that is compressed in one piece, or nearly so."""
    return bool(tags.imagedepth == 1 and (tags.is_final or math.prod(_segment(tags)) <= _LARGEST_SEGMENT))


def _segment(tags: Any) -> tuple[int, int]:
    return (
        (tags.tilelength, tags.tilewidth)
        if tags.is_tiled
        else (tags.rowsperstrip or tags.imagelength, tags.imagewidth)
    )


def samples_of(page: Any, plane: int, window: Box | None) -> Array:
    """(H, W, samples)."""
    tags, file = page.keyframe, page.parent.filehandle
    if (np.add(page.dataoffsets, page.databytecounts, dtype=np.int64) > file.size).any():
        raise ImageError("the file is truncated: its pixels end early")
    if window is None:
        samples = page.asarray(maxworkers=1).reshape(tags.shaped)[:, plane]
    elif tags.is_final:  # stored as it is, in one piece
        stored = file.memmap_array(
            tags.dtype.newbyteorder(page.parent.byteorder), tags.shaped, page.dataoffsets[0]
        )
        samples = np.array(stored[:, 0, window[0], window[1]])
    else:
        samples = _from_segments(page, *window)
    return interleaved(samples)


def interleaved(samples: Array) -> Array:
    """(H, W, samples) from (separate samples, H, W, contiguous samples)."""
    return np.moveaxis(samples, 0, 2).reshape(*samples.shape[1:3], -1)


def _from_segments(page: Any, rows: slice, columns: slice) -> Array:
    tags, file = page.keyframe, page.parent.filehandle
    separate, _, height, width, together = tags.shaped
    tall, wide = _segment(tags)
    down, across = ceil_div(height, tall), ceil_div(width, wide)
    out = np.full(
        (separate, rows.stop - rows.start, columns.stop - columns.start, together), tags.nodata, tags.dtype
    )
    touched = (
        range(rows.start // tall, ceil_div(rows.stop, tall)),
        range(columns.start // wide, ceil_div(columns.stop, wide)),
    )
    for sample, i, j in product(range(separate), *touched):
        index = (sample * down + i) * across + j
        if page.databytecounts[index]:  # a sparse file leaves out its empty segments
            file.seek(page.dataoffsets[index])
            data = file.read(page.databytecounts[index])
            segment = tags.decode(data, index, jpegtables=page.jpegtables, jpegheader=tags.jpegheader)[0][0]
            top, left = i * tall - rows.start, j * wide - columns.start
            target = out[sample, max(top, 0) : top + tall, max(left, 0) : left + wide]
            target[:] = segment[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
    return out
