"""An evaluation as text and tables."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from gputex.core.answers import Cause
from gputex.evaluation.results import Classification, Evaluation, Regression
from gputex.evaluation.scores import Score

from .text import CHANGES, printable, table


def withheld(result: Evaluation) -> str:
    counts = Counter(Cause(cause).name.lower().replace("_", " ") for cause in result.causes.tolist() if cause)
    causes = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    sentence = f"The guard would withhold {result.withheld} of the {len(result.causes)} samples"
    return f"{sentence} ({causes}). The scores include them." if counts else f"{sentence}."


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


def describe(result: Evaluation) -> str:
    """Return the protocol and the scores of either kind of evaluation."""
    return _DESCRIBERS[result.report](result)


def _describe_classification(result: Classification) -> str:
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


HEADER = ["target", "r", "RMSE", "R²", "MAE", "relative error"]


def _shown(score: str, value: float | None) -> str:
    return "undefined" if value is None else f"{100 * value:.1f} %" if score == "mape" else f"{value:.4g}"


def remarks(result: Regression) -> list[str]:
    said = []
    for target, found in result.score_intervals.items():
        ends = (
            f"{title} {_shown(name, score.low)} to {_shown(name, score.high)}"
            for title, (name, score) in zip(HEADER[1:], found.items(), strict=True)
            if np.isfinite(score).all()
        )
        said.append(f"95 % intervals for {target}: {', '.join(ends)}.")
        if not found["r2"].low > 0:
            said.append(
                f"For {target} this is no better than guessing its mean, as far as these samples show."
            )
    if (held := result.held()) is None:
        return [*said, withheld(result)]
    shares = ", ".join(
        f"{100 * share:.1f} % for {target}" for target, share in zip(result.targets, held, strict=True)
    )
    return [*said, f"The 90 % intervals hold the truth in {shares}.", withheld(result)]


def scores(result: Regression) -> list[tuple[str, ...]]:
    """For each target, and under each change: the scores of `HEADER`."""
    conditions = {"": result.predicted} | {
        f", {CHANGES[name]}": found for name, found in result.changed.items()
    }
    return [
        (
            target + change,
            *(_shown(name, row[target]) for name, row in result.scores(found).items()),
        )
        for target in result.targets
        for change, found in conditions.items()
    ]


def _describe_regression(result: Regression) -> str:
    said = "\n".join(map(printable, remarks(result)))
    return f"{printable(result.protocol)}\n\n{table(HEADER, scores(result))}\n\n{said}"


_DESCRIBERS: dict[str, Callable[[Any], str]] = {
    "classification": _describe_classification,
    "regression": _describe_regression,
}
