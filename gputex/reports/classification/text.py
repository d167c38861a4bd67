"""A classification as tables."""

from gputex.pipeline.learning.classes import Classification
from gputex.reports.text import CHANGES, printable, table, withheld

REVIEW_HEADER = ["sent to review", "least confidence left", "accuracy of the rest"]


def percent(share: float) -> str:
    return f"{100 * share:.2f} %"


def share(correct: int, total: int) -> tuple[str, str]:
    return f"{correct}/{total}", percent(correct / total)


def reviews(result: Classification) -> list[tuple[str, str, str]]:
    """What remains when the least confident samples go to a person."""
    found = {
        sent: result.after_review(sent / 100)
        for sent in (0, 2, 5, 10, 20, 50)
        if not 0 < sent * len(result.truth) < 100
    }
    return [(f"{sent} %", f"{least:.3f}", percent(accuracy)) for sent, (least, accuracy) in found.items()]


def other_scores(result: Classification) -> str:
    return (
        f"Balanced accuracy: {percent(result.balanced_accuracy)}. Always guessing the commonest class: "
        f"{percent(result.baseline)}. Mean confidence: {percent(result.confidence.mean())}."
    )


def commonest_confusions(result: Classification, most: int = 10) -> list[tuple[str, str, int]]:
    classes, matrix = result.confusion()
    mistakes = [
        (classes[i], classes[j], int(matrix[i, j])) for i, j in zip(*matrix.nonzero(), strict=True) if i != j
    ]
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:most]


def recalls(result: Classification) -> list[tuple[str, str, str, str]]:
    """And the precision of each class."""
    classes, matrix = result.confusion()
    return [
        (
            name,
            *share(matrix[k, k], matrix[k].sum()),
            percent(matrix[k, k] / called) if called else "undefined",
        )
        for k, (name, called) in enumerate(zip(classes, matrix.sum(axis=0), strict=True))
        if matrix[k].any()
    ]


def invariances(result: Classification) -> list[tuple[str, str, str]]:
    counts = {"original": result.correct} | {
        CHANGES[name]: right for name, right in result.invariance.items()
    }
    return [(name, *share(right, len(result.truth))) for name, right in counts.items()]


def describe(result: Classification) -> str:
    counts, accuracy = share(result.correct, len(result.truth))
    sections = [
        printable(result.protocol),
        f"Accuracy: {accuracy} ({counts})\n{other_scores(result)}\n{withheld(result)}",
    ]
    sections.append(table(["class", "right", "recall", "precision"], recalls(result)))
    if confusions := commonest_confusions(result):
        sections.append(table(["true class", "taken for", "samples"], confusions, left=2))
    if result.correct < len(result.truth):
        sections.append(table(REVIEW_HEADER, reviews(result), left=0))
    if result.invariance:
        sections.append(table(["test samples", "right", "accuracy"], invariances(result)))
    return "\n\n".join(sections)
