"""A regression as a table."""

from gputex.pipeline.learning.numbers import Regression
from gputex.reports.text import CHANGES, printable, table, withheld

HEADER = ["target", "r", "RMSE", "R²", "MAE", "relative error"]


def _shown(score: str, value: float | None) -> str:
    return "undefined" if value is None else f"{100 * value:.1f} %" if score == "mape" else f"{value:.4g}"


def remarks(result: Regression) -> list[str]:
    if (held := result.held()) is None:
        return [withheld(result)]
    shares = ", ".join(
        f"{100 * share:.1f} % for {target}" for target, share in zip(result.targets, held, strict=True)
    )
    return [f"The 90 % intervals hold the truth in {shares}.", withheld(result)]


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


def describe(result: Regression) -> str:
    said = "\n".join(map(printable, remarks(result)))
    return f"{printable(result.protocol)}\n\n{table(HEADER, scores(result))}\n\n{said}"
