"""A regression as a table."""

from gputex.pipeline.tasks.numbers import Regression
from gputex.reports.text import CHANGES, printable, table


def scores(result: Regression) -> list[tuple[str, ...]]:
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


def describe(result: Regression) -> str:
    return f"{printable(result.protocol)}\n\n{table(['target', 'r', 'RMSE', 'R²'], scores(result))}"
