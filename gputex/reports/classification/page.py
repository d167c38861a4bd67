"""The page of a classification."""

from functools import partial
from typing import Any

import numpy as np

from gputex.core.arrays import Array
from gputex.pipeline.learning.classes import Classification
from gputex.reports import plots
from gputex.reports.figures import drawn, near_copy_pictures, thumbnails
from gputex.reports.page import Page
from gputex.reports.text import withheld

from .text import REVIEW_HEADER, commonest_confusions, invariances, other_scores, recalls, reviews


def _mistakes(result: Classification) -> list[dict[str, Any]]:
    """Each with the training samples that are nearest to it."""
    worst = result.worst_mistakes(24)
    nearest = result.nearest_training_samples(worst, 3)
    pictures = iter(thumbnails(result.training, nearest.ravel().tolist(), 128))
    return [
        {
            "picture": picture,
            "truth": result.truth[index],
            "predicted": result.predicted[index],
            "confidence": result.confidence[index],
            "where": result.tested.rows.where(index),
            "nearest": [
                (next(pictures), result.training.y[k], result.training.rows.where(k)) for k in neighbours
            ],
        }
        for index, picture, neighbours in zip(
            worst, thumbnails(result.tested, worst.tolist()), nearest, strict=True
        )
    ]


def _plot_roc(result: Classification, ax: Any) -> None:
    from sklearn.metrics import roc_curve

    false_alarms, hits, _ = roc_curve(result.truth == result.classes[1], result.probabilities[:, 1])
    ax.plot([0, 1], [0, 1], ":", color="grey")
    ax.plot(false_alarms, hits)
    ax.plot(1 - result.scores["specificity"].value, result.scores["sensitivity"].value, "o")
    ax.set(xlabel="1 − specificity", ylabel="sensitivity", aspect="equal")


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
        "roc": drawn(partial(_plot_roc, result), 3.4, 3.4) if "sensitivity" in result.scores else None,
        "near_copies": near_copy_pictures(result.training),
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
        "mistakes": _mistakes(result),
    }
    return Page(result.tested, result.estimator, content)
