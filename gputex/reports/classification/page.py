"""The page of a classification."""

from functools import partial
from typing import Any

import numpy as np
from scipy.stats import binomtest

from gputex.core.arrays import Array
from gputex.pipeline.learning.classes import Classification
from gputex.reports import plots
from gputex.reports.figures import drawn, thumbnails
from gputex.reports.page import Page
from gputex.reports.text import withheld

from .text import REVIEW_HEADER, commonest_confusions, invariances, other_scores, recalls, reviews


def _mistake(result: Classification, index: int) -> dict[str, Any]:
    return {
        "picture": thumbnails(result.tested, [index])[0],
        "truth": result.truth[index],
        "predicted": result.predicted[index],
        "confidence": result.confidence[index],
        "where": result.tested.rows.where(index),
    }


def _plot_review(result: Classification, ax: Any) -> None:
    sent = np.linspace(0, 50, 101)
    ax.plot(sent, [100 * result.after_review(share / 100)[1] for share in sent])
    ax.set(xlabel="least confident samples sent to review, %", ylabel="accuracy of the rest, %")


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
        "other_scores": other_scores(result),
        "withheld": withheld(result),
        "review_header": REVIEW_HEADER,
        "reviews": reviews(result),
        "review_curve": drawn(partial(_plot_review, result), height=2.8),
        "confusions": commonest_confusions(result),
        "invariances": invariances(result) if result.changed else [],
        "mistakes": [_mistake(result, index) for index in result.worst_mistakes(24)],
    }
    return Page(result.tested, result.estimator, content)
