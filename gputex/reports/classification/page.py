"""The page of a classification."""

from functools import partial

import numpy as np
from scipy.stats import binomtest

from gputex.core.arrays import Array
from gputex.pipeline.tasks.classes import Classification
from gputex.reports import plots
from gputex.reports.figures import drawn, thumbnail
from gputex.reports.page import Page

from .text import commonest_confusions, invariances, recalls


def _mistake(result: Classification, index: int) -> dict[str, str]:
    file, place = result.tested.rows.files[index], result.tested.rows.place(index)
    return {
        "picture": thumbnail(result.tested.extraction.picture(file, place)),
        "truth": result.truth[index],
        "predicted": result.predicted[index],
        "where": ", ".join([file, *(f"{name} {value}" for name, value in place._asdict().items() if value)]),
    }


def page(result: Classification) -> Page:
    right, classes = result.truth == result.predicted, len(result.confusion()[0])
    by_fold: Array = (
        [] if result.folds is None else np.bincount(result.folds, right) / np.bincount(result.folds)
    )
    side = 2.5 + 0.08 * classes + 0.12 * min(classes, 20)
    content = {
        "interval": binomtest(result.correct, len(right)).proportion_ci(method="wilson"),
        "by_fold": list(by_fold) if 1 < len(by_fold) < len(right) else [],
        "confusion": drawn(partial(plots.plot_confusion, result.truth, result.predicted), side, side),
        "recalls": sorted(recalls(result), key=lambda row: float(row[2].split()[0])),
        "confusions": commonest_confusions(result),
        "invariances": invariances(result) if result.changed else [],
        "mistakes": [_mistake(result, index) for index in result.worst_mistakes(24)],
    }
    return Page(result.tested, result.estimator, content)
