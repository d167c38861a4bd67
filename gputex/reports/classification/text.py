"""A classification as tables."""

from gputex.models.intervals import Score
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


def _with_interval(score: Score) -> str:
    return f"{percent(score.value)} ({100 * score.low:.1f} to {100 * score.high:.1f})"


def other_scores(result: Classification) -> list[str]:
    scores, accuracy = result.scores, result.scores["accuracy"]
    lines = [
        f"Its 95 % interval is {percent(accuracy.low)} to {percent(accuracy.high)}; the others are in brackets.",
        f"Balanced accuracy: {_with_interval(scores['balanced_accuracy'])}. Always guessing the commonest class: "
        f"{percent(result.baseline)}. Mean confidence: {percent(result.confidence.mean())}.",
    ]
    if auc := scores.get("auc"):
        lines.append(f"AUC: {auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f}).")
    if "sensitivity" in scores:
        lines[-1] += (
            f" With {printable(result.classes[1])} as positive, sensitivity: {_with_interval(scores['sensitivity'])}, "
            f"specificity: {_with_interval(scores['specificity'])}."
        )
    return (
        lines
        if result.beats_guessing
        else [*lines, "This is no better than guessing, as far as these samples show."]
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
        "\n".join([f"Accuracy: {accuracy} ({counts})", *other_scores(result), withheld(result)]),
    ]
    sections.append(table(["class", "right", "recall", "precision"], recalls(result)))
    if confusions := commonest_confusions(result):
        sections.append(table(["true class", "taken for", "samples"], confusions, left=2))
    if result.correct < len(result.truth):
        sections.append(table(REVIEW_HEADER, reviews(result), left=0))
    if result.invariance:
        sections.append(table(["test samples", "right", "accuracy"], invariances(result)))
    return "\n\n".join(sections)
