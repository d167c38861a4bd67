"""The page of a regression."""

from functools import partial
from typing import Any

from gputex.core.arrays import Array
from gputex.pipeline.tasks.numbers import Regression
from gputex.reports import plots
from gputex.reports.figures import drawn, loading_figures
from gputex.reports.page import Page

from .text import scores


def _plot_errors(errors: Array, scaled: bool, ax: Any) -> None:
    counts = range(1, len(errors) + 1)
    ax.plot(counts, errors, marker="o")
    ax.set(xlabel="components", ylabel="RMSE, in standard deviations" if scaled else "RMSE", xticks=counts)


def page(result: Regression) -> Page:
    npls, errors = result.refit()
    figures = [
        (f"{name}: {what}", drawn(partial(plots.plot_regression, truth, predicted, residuals=residuals)))
        for name, truth, predicted in zip(result.targets, result.truth.T, result.predicted.T, strict=True)
        for what, residuals in [("predicted against measured", False), ("residuals", True)]
    ]
    model_figures = loading_figures(npls, result.training.features)
    if errors is not None:
        curve = drawn(partial(_plot_errors, errors, npls.scale), height=2.8)
        model_figures.insert(0, ("Cross-validated error by number of components", curve))
    content = {
        "scores": scores(result),
        "figures": figures,
        "components": npls.n_components_,
        "model": model_figures,
    }
    return Page(result.tested, result.estimator, content)
