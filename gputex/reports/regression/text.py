"""A regression as a table."""

import numpy as np

from gputex.pipeline.learning.numbers import Regression
from gputex.reports.text import CHANGES, printable, table, withheld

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


def describe(result: Regression) -> str:
    said = "\n".join(map(printable, remarks(result)))
    return f"{printable(result.protocol)}\n\n{table(HEADER, scores(result))}\n\n{said}"
