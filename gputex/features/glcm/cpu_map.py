"""Maps of co-occurrence statistics, from matrices that slide along each row of the map."""

from collections.abc import Sequence

import numpy as np

from gputex.backends.cpu.jit import kernel
from gputex.backends.cpu.simd import aligned_zeros
from gputex.core.arrays import Array
from gputex.features.common.pairs.volumes import Offset
from gputex.features.common.sliding.array import paired, positions, within_tile
from gputex.features.common.sliding.cpu import add_box, move_box, with_slices_last

from .array import NAMES
from .cpu import SUMMARIES, scratch_for, summarise


@kernel
def _slide(
    cells: Array,
    size: tuple[int, ...],
    stride: int,
    matrix: Array,
    summary: int,
    scratch: tuple[Array, Array],
    out: Array,
) -> None:
    histogram, (depth, rows, columns) = matrix.flat, size
    for z in range(out.shape[0]):
        slices = (z * stride, z * stride + depth)
        for i in range(out.shape[1]):
            matrix[:] = 0
            add_box(cells, slices, i * stride, rows, 0, columns, histogram, 1)
            for j in range(out.shape[2]):
                if j:
                    move_box(cells, slices, i * stride, rows, j * stride, columns, stride, histogram, 1)
                summarise(matrix, summary, scratch, out[z, i, j])


def statistics_map(
    plane: Array, offsets: Sequence[Offset], levels: int, tile: int, stride: int, kind: str
) -> Array:
    shape, bins = positions(plane.shape, tile, stride), levels + 1
    out = np.empty((len(offsets), *(1, *shape)[-3:], len(NAMES[kind])))
    matrix, scratch = aligned_zeros((bins, bins), np.int32), scratch_for(levels)
    for offset, pairing, values in zip(offsets, within_tile(tile, offsets), out, strict=True):
        first, second = paired(plane.reshape(-1, *plane.shape[-2:]), offset)
        cells = np.multiply(first, bins, dtype=np.uint32) + second
        _slide(
            with_slices_last(cells, plane.ndim),
            tuple(pairing[-3:]),
            stride,
            matrix,
            SUMMARIES[kind],
            scratch,
            values,
        )
    return np.moveaxis(out.reshape(len(offsets), *shape, -1), 0, -2)
