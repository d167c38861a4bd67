"""Cutting a large image into blocks, so that memory stays bounded and threads have work."""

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

    def grown(self, margin: int) -> tuple[slice, slice]:
        """The block's rows and columns, with ``margin`` more below and to the right."""
        return slice(self.top, self.bottom + margin), slice(self.left, self.right + margin)


def cut(rows: int, columns: int, most_rows: int, most_columns: int) -> list[Block]:
    """Blocks of at most the given size that cover a grid, row by row."""
    return [
        Block(top, left, min(top + most_rows, rows), min(left + most_columns, columns))
        for top in range(0, rows, most_rows)
        for left in range(0, columns, most_columns)
    ]
