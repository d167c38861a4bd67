"""A classification as tables."""

from gputex.pipeline.tasks.classes import Classification
from gputex.reports.text import CHANGES, printable, table


def share(correct: int, total: int) -> tuple[str, str]:
    return f"{correct}/{total}", f"{100 * correct / total:.2f} %"


def commonest_confusions(result: Classification, most: int = 10) -> list[tuple[str, str, int]]:
    classes, matrix = result.confusion()
    mistakes = [
        (classes[i], classes[j], int(matrix[i, j])) for i, j in zip(*matrix.nonzero(), strict=True) if i != j
    ]
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:most]


def recalls(result: Classification) -> list[tuple[str, str, str]]:
    classes, matrix = result.confusion()
    return [
        (name, *share(matrix[k, k], matrix[k].sum())) for k, name in enumerate(classes) if matrix[k].any()
    ]


def invariances(result: Classification) -> list[tuple[str, str, str]]:
    counts = {"original": result.correct} | {
        CHANGES[name]: right for name, right in result.invariance.items()
    }
    return [(name, *share(right, len(result.truth))) for name, right in counts.items()]


def describe(result: Classification) -> str:
    counts, percent = share(result.correct, len(result.truth))
    sections = [printable(result.protocol), f"Accuracy: {percent} ({counts})"]
    sections.append(table(["class", "right", "recall"], recalls(result)))
    if confusions := commonest_confusions(result):
        sections.append(table(["true class", "taken for", "samples"], confusions, left=2))
    if result.invariance:
        sections.append(table(["test samples", "right", "accuracy"], invariances(result)))
    return "\n\n".join(sections)
