"""The page of a regression."""

from functools import partial
from typing import Any

from gputex.core.arrays import Array
from gputex.pipeline.learning.numbers import Regression
from gputex.reports import plots
from gputex.reports.figures import drawn, loading_figures, near_copy_pictures, thumbnails
from gputex.reports.page import Page

from .text import HEADER, remarks, scores


def _plot_errors(errors: Array, scaled: bool, ax: Any) -> None:
    counts = range(1, len(errors) + 1)
    ax.plot(counts, errors, marker="o")
    ax.set(xlabel="components", ylabel="RMSE, in standard deviations" if scaled else "RMSE", xticks=counts)


def _multiway_model(result: Regression) -> dict[str, Any]:
    npls, errors = result.refit()
    figures = loading_figures(npls, result.training.features)
    if errors is not None:
        curve = drawn(partial(_plot_errors, errors, npls.scale), height=2.8)
        figures.insert(0, ("Cross-validated error by number of components", curve))
    return {"components": npls.n_components_, "figures": figures}


def _case(result: Regression, index: int, target: int) -> dict[str, Any]:
    return {
        "picture": thumbnails(result.tested, [index])[0],
        "target": result.targets[target],
        "truth": f"{result.truth[index, target]:.4g}",
        "predicted": f"{result.predicted[index, target]:.4g}",
        "where": result.tested.rows.where(index),
    }


def page(result: Regression) -> Page:
    figures = [
        (f"{name}: {what}", drawn(partial(plots.plot_regression, truth, predicted, residuals=residuals)))
        for name, truth, predicted in zip(result.targets, result.truth.T, result.predicted.T, strict=True)
        for what, residuals in [("predicted against measured", False), ("residuals", True)]
    ]
    content = {
        "header": HEADER,
        "scores": scores(result),
        "remarks": remarks(result),
        "figures": figures,
        "near_copies": near_copy_pictures(result.training),
        "cases": [_case(result, *case) for case in result.worst_cases(12)],
        "multiway": _multiway_model(result) if hasattr(result.estimator, "n_components") else None,
    }
    return Page(result.tested, result.estimator, content)
