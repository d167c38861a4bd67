"""The Numba versions of the filters of array.py, which work a row at a time."""

from functools import partial

import numpy as np

from gputex.backends.cpu.jit import helper, kernel
from gputex.core.arrays import Array
from gputex.core.batch import Box
from gputex.core.blocks import ceil_div

from .array import in_box_by, neighbours_of, shapes_by


@helper
def _add(source: Array, tap: float, is_first: bool, target: Array) -> None:
    for x in range(len(target)):
        target[x] = source[x] * tap + (np.float32(0) if is_first else target[x])


@kernel
def _filter(
    planes: Array, down: Array, across: Array, step: int, line: Array, phases: Array, out: Array
) -> None:
    """Filter into ``out``. ``line`` has room for the taps beyond its ends; ``phases`` takes its even and odd pixels."""
    (n, height, width), reach = planes.shape, (len(down) - 1) // 2
    for i in range(n):
        for y in range(out.shape[1]):
            for k in range(len(down)):
                _add(
                    planes[i, min(max(y * step + k - reach, 0), height - 1)],
                    down[k],
                    k == 0,
                    line[reach : reach + width],
                )
            line[:reach], line[reach + width :] = line[reach], line[reach + width - 1]
            for x in range(phases.shape[1] if step == 2 else 0):
                phases[0, x], phases[1, x] = line[2 * x], line[2 * x + 1]
            for k in range(len(across)):
                _add(phases[k & 1, k >> 1 :] if step == 2 else line[k:], across[k], k == 0, out[i, y])


def filtered(planes: np.ndarray, down: np.ndarray, across: np.ndarray, step: int) -> np.ndarray:
    n, height, width = planes.shape
    out = np.empty((n, ceil_div(height, step), ceil_div(width, step)), np.float32)
    room = width // 2 + len(across)
    _filter(planes, down, across, step, np.empty(2 * room, np.float32), np.empty((2, room), np.float32), out)
    return out


@helper
def _widen(source: Array, columns: tuple[Array, ...], target: Array) -> None:
    before, after, weights = columns
    for x in range(len(target)):
        first = source[np.uint32(before[x])]
        target[x] = first + (source[np.uint32(after[x])] - first) * weights[x]


@kernel
def _enlarge(
    planes: Array, rows: tuple[Array, ...], columns: tuple[Array, ...], wide: Array, out: Array
) -> None:
    """Each coarse row is widened once, into the row of ``wide`` that its parity picks."""
    for i in range(len(planes)):
        widened = -1
        for y in range(out.shape[1]):
            above, below, weight = rows[0][y], rows[1][y], rows[2][y]
            for coarse in range(max(widened + 1, above), below + 1):
                _widen(planes[i, coarse], columns, wide[coarse & 1])
            widened, first, second, row = below, wide[above & 1], wide[below & 1], out[i, y]
            for x in range(len(row)):
                row[x] = first[x] + (second[x] - first[x]) * weight


def enlarged(planes: np.ndarray, factor: int, box: Box, out: np.ndarray) -> np.ndarray:
    if factor == 1:
        out[...] = planes[(slice(None), *box)]
        return out
    rows, columns = (
        neighbours_of(part.start, part.stop, factor, length)
        for part, length in zip(box, planes.shape[1:], strict=True)
    )
    _enlarge(planes, rows, columns, np.empty((2, out.shape[2]), np.float32), out)
    return out


local_shapes = partial(shapes_by, filtered, np)
in_box = partial(in_box_by, enlarged, np)
