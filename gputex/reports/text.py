"""Results as plain text."""

from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gputex.pipeline.learning.task import Evaluation

CHANGES = {
    "contrast": "contrast stretched",
    "gamma": "gamma 0.5",
    "equalise": "histogram equalised",
    "rot90": "turned by 90°",
    "rot180": "turned by 180°",
    "rot270": "turned by 270°",
}


def printable(text: object) -> str:
    """Text in which nothing can act on a terminal: control characters are spelt out."""
    return "".join(
        c if c.isprintable() or c in "\xa0\u3000" else c.encode("unicode_escape").decode() for c in str(text)
    )


def table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Aligned columns, the first ``left`` of them flush left."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def pad(k: int, cell: str) -> str:
        gap = " " * (widths[k] - cell_len(cell))
        return cell + gap if k < left else gap + cell

    return "\n".join("  ".join(pad(k, cell) for k, cell in enumerate(line)).rstrip() for line in lines)


def describe(result: "Evaluation") -> str:
    return str(import_module(f"{__package__}.{result.report}.text").describe(result))


def withheld(result: "Evaluation") -> str:
    from gputex.models.causes import Cause

    counts = Counter(Cause(cause).name.lower().replace("_", " ") for cause in result.causes.tolist() if cause)
    causes = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    sentence = f"The guard would withhold {result.withheld} of the {len(result.causes)} samples"
    return f"{sentence} ({causes}). The scores include them." if counts else f"{sentence}."
