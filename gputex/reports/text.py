"""Results as plain text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gputex.pipeline.results import Classification, Regression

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


def share(correct: int, total: int) -> tuple[str, str]:
    return f"{correct}/{total}", f"{100 * correct / total:.2f} %"


def commonest_confusions(result: "Classification", most: int = 10) -> list[tuple[str, str, int]]:
    classes, matrix = result.confusion()
    mistakes = [
        (classes[i], classes[j], int(matrix[i, j])) for i, j in zip(*matrix.nonzero(), strict=True) if i != j
    ]
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:most]


def recalls(result: "Classification") -> list[tuple[str, str, str]]:
    classes, matrix = result.confusion()
    return [
        (name, *share(matrix[k, k], matrix[k].sum())) for k, name in enumerate(classes) if matrix[k].any()
    ]


def invariances(result: "Classification") -> list[tuple[str, str, str]]:
    counts = {"original": result.correct} | {
        CHANGES[name]: right for name, right in result.invariance.items()
    }
    return [(name, *share(right, len(result.truth))) for name, right in counts.items()]


def scores(result: "Regression") -> list[tuple[str, ...]]:
    """For each target, and under each change: r, RMSE and R²."""
    conditions = {"": result.predicted} | {
        f", {CHANGES[name]}": found for name, found in result.changed.items()
    }
    return [
        (
            target + change,
            *(
                "undefined" if row[target] is None else f"{row[target]:.4g}"
                for row in result.scores(found).values()
            ),
        )
        for target in result.targets
        for change, found in conditions.items()
    ]


def describe(result: "Classification | Regression") -> str:
    from gputex.pipeline.results import Classification

    if isinstance(result, Classification):
        return _describe_classification(result)
    return f"{printable(result.protocol)}\n\n{table(['target', 'r', 'RMSE', 'R²'], scores(result))}"


def _describe_classification(result: "Classification") -> str:
    counts, percent = share(result.correct, len(result.truth))
    sections = [printable(result.protocol), f"Accuracy: {percent} ({counts})"]
    sections.append(table(["class", "right", "recall"], recalls(result)))
    if confusions := commonest_confusions(result):
        sections.append(table(["true class", "taken for", "samples"], confusions, left=2))
    if result.invariance:
        sections.append(table(["test samples", "right", "accuracy"], invariances(result)))
    return "\n\n".join(sections)
