"""Boxes, and cutting a large image into blocks, so that memory stays bounded and threads have work."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple


def ceil_div(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


def round_up(length: int, step: int) -> int:
    return ceil_div(length, step) * step


class Block(NamedTuple):
    """The positions ``[top, bottom) × [left, right)`` of a grid."""

    top: int
    left: int
    bottom: int
    right: int

    @staticmethod
    def of(box: Sequence[slice]) -> "Block":
        return Block(box[0].start, box[1].start, box[0].stop, box[1].stop)

    def grown(self, margin: int) -> tuple[slice, slice]:
        """Return the block's rows and columns, with ``margin`` more below and to the right."""
        return slice(self.top, self.bottom + margin), slice(self.left, self.right + margin)


def cut(rows: int, columns: int, most_rows: int, most_columns: int) -> list[Block]:
    """Return blocks of at most the given size that cover a grid, row by row."""
    return list(map(Block.of, boxes_of((rows, columns), (most_rows, most_columns))))


def boxes_of(shape: Sequence[int], most: Sequence[int]) -> list[tuple[slice, ...]]:
    """Return boxes of at most the lengths ``most`` that cover a shape of any number of axes, row by row."""
    parts = (
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(shape, most, strict=True)
    )
    return list(product(*parts))


def whole_box(shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(0, length) for length in shape)


def moved(box: Sequence[slice], shift: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(part.start + by, part.stop + by) for part, by in zip(box, shift, strict=True))


def starts_of(box: Sequence[slice]) -> list[int]:
    return [part.start for part in box]


def lengths_of(box: Sequence[slice]) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def relative_to(box: Sequence[slice], outer: Sequence[slice]) -> tuple[slice, ...]:
    """Return a box in the coordinates of ``outer``, whose first pixel becomes the origin."""
    return moved(box, [-part.start for part in outer])


def overlap(box: Sequence[slice], other: Sequence[slice]) -> tuple[slice, ...] | None:
    """Return the box that two boxes share, or None if they share nothing."""
    shared = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, other, strict=True))
    return shared if all(part.start < part.stop for part in shared) else None


def enclosing(boxes: Sequence[Sequence[slice]]) -> tuple[slice, ...]:
    """Return the smallest box that holds all of these."""
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts))
        for parts in zip(*boxes, strict=True)
    )
