"""Maps of co-occurrence statistics, from matrices that slide along each row of the map."""

from collections.abc import Sequence

import numpy as np

from gputex.backends.cpu.jit import kernel
from gputex.backends.cpu.simd import aligned_zeros
from gputex.core.arrays import Array
from gputex.features.common.pairs.array import Pairing
from gputex.features.common.sliding.array import positions
from gputex.features.common.sliding.cpu import add_box, move_box

from .array import NAMES
from .cpu import SUMMARIES, scratch_for, summarise


@kernel
def _slide(
    cells: Array,
    rows: int,
    columns: int,
    stride: int,
    matrix: Array,
    summary: int,
    scratch: tuple[Array, Array],
    out: Array,
) -> None:
    histogram = matrix.flat
    for i in range(out.shape[0]):
        matrix[:] = 0
        add_box(cells, i * stride, rows, 0, columns, histogram, 1)
        for j in range(out.shape[1]):
            if j:
                move_box(cells, i * stride, rows, j * stride, columns, stride, histogram, 1)
            summarise(matrix, summary, scratch, out[i, j])


def statistics_map(
    plane: Array, pairings: Sequence[Pairing], levels: int, tile: int, stride: int, kind: str
) -> Array:
    (height, width), bins = plane.shape, levels + 1
    out = np.empty((len(pairings), *positions(plane.shape[-2:], tile, stride), len(NAMES[kind])))
    matrix, scratch = aligned_zeros((bins, bins), np.int32), scratch_for(levels)
    for k, (y0, x0, y1, x1, rows, columns) in enumerate(pairings):
        tall, wide = height - tile + rows, width - tile + columns
        cells = np.multiply(plane[y0 : y0 + tall, x0 : x0 + wide], bins, dtype=np.uint32)
        cells += plane[y1 : y1 + tall, x1 : x1 + wide]
        _slide(cells, rows, columns, stride, matrix, SUMMARIES[kind], scratch, out[k])
    return out.transpose(1, 2, 0, 3)
