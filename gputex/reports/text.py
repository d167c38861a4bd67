"""Results as plain text."""

from collections.abc import Sequence

CHANGES = {
    "contrast": "contrast stretched",
    "gamma": "gamma 0.5",
    "equalise": "histogram equalised",
    "rot90": "turned by 90°",
    "rot180": "turned by 180°",
    "rot270": "turned by 270°",
}


def printable(text: object) -> str:
    """Return text in which nothing can act on a terminal: control characters are spelt out."""
    return "".join(
        c if c.isprintable() or c in "\xa0\u3000" else c.encode("unicode_escape").decode() for c in str(text)
    )


def table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Lay out rows in aligned columns, the first ``left`` of them flush left and the others flush right."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def pad(k: int, cell: str) -> str:
        gap = " " * (widths[k] - cell_len(cell))
        return cell + gap if k < left else gap + cell

    return "\n".join("  ".join(pad(k, cell) for k, cell in enumerate(line)).rstrip() for line in lines)
