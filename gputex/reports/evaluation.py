"""An evaluation as text and tables."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from gputex.core.answers import Cause
from gputex.core.messages import Message, argument
from gputex.evaluation.results import Classification, Evaluation, Regression
from gputex.evaluation.scores import Score

from .text import CHANGES, printable, table

REVIEW_HEADER = ["sent to review", "least confidence left", "accuracy of the rest"]
_TUNE = f" Other settings may do better: try {argument('tune', True)} or {argument('features')}."
SCORE_HEADER = ["target", "r", "RMSE", "R²", "MAE", "relative error"]


def withheld(result: Evaluation) -> str:
    counts = Counter(Cause(cause).name.lower().replace("_", " ") for cause in result.causes.tolist() if cause)
    causes = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    sentence = f"The guard would withhold {result.withheld} of the {len(result.causes)} samples"
    return f"{sentence} ({causes}). The scores include them." if counts else f"{sentence}."


def _percent(share: float) -> str:
    return f"{100 * share:.2f} %"


def _fraction(correct: int, total: int) -> tuple[str, str]:
    return f"{correct}/{total}", _percent(correct / total)


def reviews(result: Classification) -> list[tuple[str, str, str]]:
    """Return the rows under `REVIEW_HEADER`: what remains when the least confident samples go to a person."""
    rows = []
    for sent in (0, 2, 5, 10, 20, 50):
        if not 0 < sent * len(result.truth) < 100:  # skip a share of less than one sample
            least, accuracy = result.after_review(sent / 100)
            rows.append((f"{sent} %", f"{least:.3f}", _percent(accuracy)))
    return rows


def _with_interval(score: Score) -> str:
    return f"{_percent(score.value)} ({100 * score.low:.1f} to {100 * score.high:.1f})"


def _on_few_groups(result: Evaluation, is_wide: bool) -> list[str]:
    count = result.independent.count
    if not is_wide or count >= 40:
        return []
    units = (
        "regions of the images"
        if count > len(set(result.tested.group_numbers()))
        else f"{result.tested.group_word}s"
    )
    return [
        f"The intervals are wide because only {count} {units} were tested; it takes more of them to narrow those."
    ]


def other_scores(result: Classification) -> list[str]:
    scores = result.scores
    accuracy = result.scores["accuracy"]
    lines = [
        f"Its 95 % interval is {_percent(accuracy.low)} to {_percent(accuracy.high)}; the others are in brackets.",
        f"Balanced accuracy: {_with_interval(scores['balanced_accuracy'])}. Always guessing the commonest class: "
        f"{_percent(result.baseline)}. Mean confidence: {_percent(result.confidence.mean())}.",
    ]
    if auc := scores.get("auc"):
        lines.append(f"AUC: {auc.value:.3f} ({auc.low:.3f} to {auc.high:.3f}).")
    if "sensitivity" in scores:
        lines[-1] += (
            f" With {printable(result.positive)} as positive, sensitivity: {_with_interval(scores['sensitivity'])}, "
            f"specificity: {_with_interval(scores['specificity'])}."
        )
    if not result.beats_guessing:
        lines.append(
            "This is no better than guessing, as far as these samples show."
            + _TUNE * ("tuned" not in result.protocol)
        )
    return [
        *lines,
        *_on_few_groups(result, accuracy.high - accuracy.low > 0.1),
        *map(printable, result.misleading),
    ]


def commonest_confusions(result: Classification, most: int = 10) -> list[tuple[str, str, int]]:
    classes, matrix = result.confusion()
    cells = zip(*matrix.nonzero(), strict=True)
    mistakes = [(classes[i], classes[j], int(matrix[i, j])) for i, j in cells if i != j]
    return sorted(mistakes, key=lambda mistake: -mistake[2])[:most]


def recalls(result: Classification) -> list[tuple[str, str, str, str]]:
    """Return a row for each true class: its name, how many of it are right, its recall and its precision."""
    classes, matrix = result.confusion()
    counts = zip(classes, matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0), strict=True)
    return [
        (name, *_fraction(right, true), _percent(right / predicted) if predicted else "undefined")
        for name, right, true, predicted in counts
        if true
    ]


def invariances(result: Classification) -> list[tuple[str, str, str]]:
    changed = {CHANGES[name]: right for name, right in result.invariance.items()}
    counts = {"original": result.correct, **changed}
    return [(name, *_fraction(right, len(result.truth))) for name, right in counts.items()]


def describe(result: Evaluation) -> str:
    """Return the protocol and the scores of either kind of evaluation."""
    return Message(_DESCRIBERS[result.report](result))


def _describe_classification(result: Classification) -> str:
    counts, accuracy = _fraction(result.correct, len(result.truth))
    sections = [
        printable(result.protocol),
        "\n".join([f"Accuracy: {accuracy} ({counts})", *other_scores(result), withheld(result)]),
        table(["class", "right", "recall", "precision"], recalls(result)),
    ]
    if confusions := commonest_confusions(result):
        sections.append(table(["true class", "taken for", "samples"], confusions, left=2))
    if result.correct < len(result.truth):
        sections.append(table(REVIEW_HEADER, reviews(result), left=0))
    if result.invariance:
        sections.append(table(["test samples", "right", "accuracy"], invariances(result)))
    return "\n\n".join(sections)


def describe_demo(result: Any) -> str:
    counts, accuracy = _fraction(result.correct, len(result.truth))
    return (
        f"Trained on the photographs' top halves, it gets {counts} tiles of their bottom halves right: {accuracy}.\n"
        "That shows that gputex works here. Three photographs cannot say how it would do on others.\n\n"
        + table(["test samples", "right", "accuracy"], invariances(result))
    )


def _shown(score: str, value: float | None) -> str:
    return "undefined" if value is None else f"{100 * value:.1f} %" if score == "mape" else f"{value:.4g}"


def remarks(result: Regression) -> list[str]:
    lines = []
    for target, found in result.score_intervals.items():
        ends = (
            f"{title} {_shown(name, score.low)} to {_shown(name, score.high)}"
            for title, (name, score) in zip(SCORE_HEADER[1:], found.items(), strict=True)
            if np.isfinite(score).all()
        )
        lines.append(f"95 % intervals for {target}: {', '.join(ends)}.")
        if not found["r2"].low > 0:
            lines.append(
                f"For {target} this is no better than guessing its mean, as far as these samples show."
            )
    if (held := result.held()) is not None:
        shares = (f"{100 * share:.1f} % for {name}" for name, share in zip(result.targets, held, strict=True))
        lines.append(f"The 90 % intervals hold the truth in {', '.join(shares)}.")
    return [*lines, *_on_few_groups(result, len(result.truth) > result.independent.count), withheld(result)]


def scores(result: Regression) -> list[tuple[str, ...]]:
    """Return the rows under `SCORE_HEADER`: one for each target, and one more under each change."""
    changed = {f", {CHANGES[name]}": found for name, found in result.changed.items()}
    conditions = {"": result.predicted, **changed}
    return [
        (target + change, *(_shown(name, row[target]) for name, row in result.scores(found).items()))
        for target in result.targets
        for change, found in conditions.items()
    ]


def _describe_regression(result: Regression) -> str:
    notes = "\n".join(map(printable, remarks(result)))
    return f"{printable(result.protocol)}\n\n{table(SCORE_HEADER, scores(result))}\n\n{notes}"


_DESCRIBERS: dict[str, Callable[[Any], str]] = {
    "classification": _describe_classification,
    "regression": _describe_regression,
}
