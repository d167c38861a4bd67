"""What the HTML template of each kind of result shows: its tables, its plots and its pictures."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import imagecodecs
import matplotlib
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gputex.core.batch import ImageBatch, fullest_slice, with_nan
from gputex.core.blocks import ceil_div
from gputex.core.channels import RGB
from gputex.core.messages import spelt
from gputex.evaluation.results import Classification, Regression
from gputex.features.amt.family import AngleMeasure
from gputex.features.sets import FeatureSet
from gputex.jobs.explore import Exploration
from gputex.models.training.dataset import Dataset

from . import evaluation, plots

_MOST_CANDIDATES = 1500
_MOST_DOTS = 5000
_ENLARGED = 512
_MOST_LOADINGS = 200
_GRID = (24, 16)
"""The number of places for pictures, across and down. The style sheet gives them their size."""


class Page(NamedTuple):
    data: Dataset
    """The samples that the page is about."""

    estimator: Any
    content: dict[str, Any]


def _inline(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _drawn(draw: Callable[..., object], width: float = 4.8, height: float = 3.6) -> str:
    """Return a plot as inline SVG. Its text stays text: the browser's fonts cover more scripts than Matplotlib's."""
    figure = Figure((width, height))
    out = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gputex"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        draw(ax=figure.subplots())
        no_metadata = dict.fromkeys(["Date", "Creator", "Type", "Format"])
        figure.savefig(out, format="svg", dpi=150, bbox_inches="tight", metadata=no_metadata)
    return _inline("svg+xml", out.getvalue())


def _thumbnail(side: int, in_colour: bool, sample: ImageBatch) -> str:
    sample = fullest_slice(sample) if len(sample.size) == 3 else sample
    step = ceil_div(max(sample.size), side)
    small = sample.cropped(np.s_[::step, ::step])
    planes = replace(small, as_luma=False).each_channel() if in_colour or small.as_luma else [small]
    shown = plots.stretched(np.stack(list(map(with_nan, planes)), axis=-1))
    with_alpha = np.dstack([shown.filled(0), ~np.ma.getmaskarray(shown).any(axis=2)])
    return _inline("png", bytes(imagecodecs.png_encode((255 * with_alpha).astype(np.uint8))))


def _thumbnails(data: Dataset, indices: Sequence[int], side: int) -> Sequence[str | None]:
    """Return an inline picture of each of these samples, or None for each if the features came from a table."""
    if data.extraction is None:
        return [None] * len(indices)
    wanted = [(data.rows.files[k], data.rows.place(k)) for k in indices]
    return data.extraction.pictures(wanted, partial(_thumbnail, side, data.plan.channel == RGB))


def _near_copy_pictures(data: Dataset, most: int = 6) -> list[list[tuple[str | None, str]]]:
    """Return some pairs of near-copies from all over the set, each page as a sample's picture and its file."""
    pairs = data.near_copies.pairs if data.near_copies else []
    shown = map(list, pairs[:: len(pairs) // most + 1])
    return [list(zip(_thumbnails(data, pair, 128), data.rows.files[pair], strict=True)) for pair in shown]


def _loading_figures(estimator: Any, features: FeatureSet) -> list[tuple[str, str]]:
    return [
        (f"Loadings by {name}", _drawn(partial(plots.plot_loadings, estimator, axis, labels), height=2.8))
        for axis, (name, labels) in enumerate(features.axes().items())
        if 1 < len(labels) <= _MOST_LOADINGS
    ]


def _mistakes(result: Classification) -> list[dict[str, Any]]:
    """Return the worst mistakes, each with the training samples that are nearest to it."""
    worst = result.worst_mistakes(24)
    nearest = result.nearest_training_samples(worst, 3)
    training = result.training
    near_pictures = iter(_thumbnails(training, nearest.ravel().tolist(), 128))
    pictures = _thumbnails(result.tested, worst.tolist(), _ENLARGED)
    return [
        {
            "picture": picture,
            "truth": result.truth[index],
            "predicted": result.predicted[index],
            "confidence": result.confidence[index],
            "where": result.tested.rows.where(index),
            "nearest": [(next(near_pictures), training.y[k], training.rows.where(k)) for k in neighbours],
        }
        for index, picture, neighbours in zip(worst, pictures, nearest, strict=True)
    ]


def _plot_roc(result: Classification, ax: Any) -> None:
    from sklearn.metrics import roc_curve

    false_alarms, hits, _ = roc_curve(
        result.truth == result.positive, result.probabilities[:, result.classes == result.positive][:, 0]
    )
    ax.plot([0, 1], [0, 1], ":", color="grey")
    ax.plot(false_alarms, hits)
    ax.plot(1 - result.scores["specificity"].value, result.scores["sensitivity"].value, "o")
    ax.set(xlabel="1 − specificity", ylabel="sensitivity", aspect="equal")


def _plot_review(result: Classification, ax: Any) -> None:
    sent = np.linspace(0, 50, 101)
    ax.plot(sent, [100 * result.after_review(share / 100)[1] for share in sent])
    ax.set(xlabel="least confident samples sent to review, %", ylabel="accuracy of the rest, %")


def _classification_page(result: Classification) -> Page:
    right = result.truth == result.predicted
    classes = len(result.confusion()[0])
    folds = result.folds
    by_fold = [] if folds is None else list(np.bincount(folds, right) / np.bincount(folds))
    side = 2.5 + 0.08 * classes + 0.12 * min(classes, 20)
    content = {
        "roc": _drawn(partial(_plot_roc, result), 3.4, 3.4) if "sensitivity" in result.scores else None,
        "near_copies": _near_copy_pictures(result.training),
        "by_fold": by_fold if 1 < len(by_fold) < len(right) else [],
        "confusion": _drawn(partial(plots.plot_confusion, result.truth, result.predicted), side, side),
        "recalls": sorted(evaluation.recalls(result), key=lambda row: float(row[2].split()[0])),
        "other_scores": [
            spelt(line, lambda name, _: f"the setting “{name}”") for line in evaluation.other_scores(result)
        ],
        "withheld": evaluation.withheld(result),
        "review_header": evaluation.REVIEW_HEADER,
        "reviews": evaluation.reviews(result),
        "review_curve": _drawn(partial(_plot_review, result), height=2.8),
        "confusions": evaluation.commonest_confusions(result),
        "invariances": evaluation.invariances(result) if result.changed else [],
        "mistakes": _mistakes(result),
    }
    return Page(result.tested, result.estimator, content)


def _plot_errors(errors: np.ndarray, scaled: bool, ax: Any) -> None:
    counts = range(1, len(errors) + 1)
    ax.plot(counts, errors, marker="o")
    ax.set(xlabel="components", ylabel="RMSE, in standard deviations" if scaled else "RMSE", xticks=counts)


def _multiway_model(result: Regression) -> dict[str, Any]:
    npls, errors = result.refit()
    figures = _loading_figures(npls, result.training.features)
    if errors is not None:
        curve = _drawn(partial(_plot_errors, errors, npls.scale), height=2.8)
        figures.insert(0, ("Cross-validated error by number of components", curve))
    return {"components": npls.n_components_, "figures": figures}


def _case(result: Regression, index: int, target: int) -> dict[str, Any]:
    return {
        "picture": _thumbnails(result.tested, [index], _ENLARGED)[0],
        "target": result.targets[target],
        "truth": f"{result.truth[index, target]:.4g}",
        "predicted": f"{result.predicted[index, target]:.4g}",
        "where": result.tested.rows.where(index),
    }


def _regression_page(result: Regression) -> Page:
    figures = [
        (f"{name}: {what}", _drawn(partial(plots.plot_regression, truth, predicted, residuals=residuals)))
        for name, truth, predicted in zip(result.targets, result.truth.T, result.predicted.T, strict=True)
        for what, residuals in [("predicted against measured", False), ("residuals", True)]
    ]
    content = {
        "header": evaluation.SCORE_HEADER,
        "scores": evaluation.scores(result),
        "remarks": evaluation.remarks(result),
        "figures": figures,
        "near_copies": _near_copy_pictures(result.training),
        "cases": [_case(result, *case) for case in result.worst_cases(12)],
        "multiway": _multiway_model(result) if hasattr(result.estimator, "n_components") else None,
    }
    return Page(result.tested, result.estimator, content)


def _thirds(values: np.ndarray, name: str) -> dict[str, np.ndarray]:
    thirds = values.argsort().argsort() * 3 // len(values)
    return {f"{size} {name}": thirds == k for k, size in enumerate(["low", "middle", "high"])}


def _colours_and_groups(found: Exploration) -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
    """Return the labels that colour the points, and a mask of the samples of each mean spectrum."""
    y = found.data.y
    source = found.data.source
    if not source.is_labelled:
        return None, _thirds(found.places[:, 0], "score 1")
    if source.targets:
        return y[:, 0], _thirds(y[:, 0], source.targets[0])
    return y, {name: y == name for name in np.unique(y)}


def _spectra(found: Exploration, groups: dict[str, np.ndarray]) -> list[Callable[..., object]]:
    means = np.array([found.features[members].mean(axis=0) for members in groups.values()])
    family = found.data.features.alone
    if isinstance(family, AngleMeasure):
        means = means.reshape(len(means), -1, *family.shape[-3:]).mean(axis=1)  # over channels and octaves
        draw = partial(plots.plot_amt, means, family.scales, names=list(groups))
        return [partial(draw, measure="ma"), partial(draw, measure="my")]
    return []


def _far_apart(places: np.ndarray, most: int) -> np.ndarray:
    """Return the indices of at most ``most`` points, each chosen as far as can be from those before it."""
    if len(places) <= most:
        return np.arange(len(places))
    chosen = []
    distances = np.hypot(*(places - places.mean(axis=0)).T) + 1e3
    for _ in range(most):
        chosen.append(distances.argmax())
        distances = np.minimum(distances, np.hypot(*(places - places[chosen[-1]]).T))
    return np.unique(chosen)


def _side_by_side(places: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Return which points get a picture, and those pictures' places on a grid, so that none covers another.

    Pictures fill the cells that have points, and at least 40 are shown. They move as little as they can.
    """
    cells = 100 * np.indices(_GRID).reshape(2, -1).T / np.subtract(_GRID, 1)
    chosen = _far_apart(places, _MOST_CANDIDATES)
    distances = cdist(places[chosen], cells, "sqeuclidean")
    nearest = distances[:, np.unique(distances.argmin(axis=1))].argmin(axis=0)
    shown = np.union1d(nearest, _far_apart(places[chosen], 40))
    rows, columns = linear_sum_assignment(distances[shown])
    return chosen[shown[rows]].tolist(), cells[columns]


def _points(found: Exploration, labels: np.ndarray | None) -> list[dict[str, Any]]:
    """Put the samples at their places, in percent of the plot's sides. Some get their pictures."""
    places = found.places.astype(float)
    places = 100 * (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-300)
    pictured, cells = _side_by_side(places)
    places[pictured] = cells
    pictures = dict(zip(pictured, _thumbnails(found.data, found.shown[pictured].tolist(), 80), strict=True))
    colours = np.full((len(places), 3), 0.4)
    if labels is not None and labels.dtype.kind != "f":
        classes, codes = np.unique(labels, return_inverse=True)
        colours = plots.class_colours(len(classes))[codes]
    return [
        {
            "place": f"left: {places[k, 0]:.2f}%; top: {100 - places[k, 1]:.2f}%; color: {to_hex(colours[k])}",
            "name": found.data.rows.where(found.shown[k]) + ("" if labels is None else f": {labels[k]}"),
            "picture": pictures.get(k),
        }
        for k in sorted({*pictures, *range(0, len(places), len(places) // _MOST_DOTS + 1)})
    ]


def _exploration_page(found: Exploration) -> Page:
    labels, groups = _colours_and_groups(found)
    labels = None if labels is None else labels[found.shown]
    height = 4.2 if plots.legend_columns(len(groups)) == 1 else 5.2
    tucker = found.tucker if found.shows_tucker else None
    if tucker:
        pairs = [(0, 1), (2, 3)] if tucker.scores_.shape[1] >= 4 else [(0, 1)]
        scores = [
            _drawn(partial(plots.plot_scores, tucker, labels, components=pair), 5.4, height) for pair in pairs
        ]
    else:
        scores = [_drawn(partial(plots.plot_places, found.places, labels), 8, 6)]
    content = {
        "colour": next(iter(found.data.source.targets), None),
        "scores": [("", figure) for figure in scores],
        "points": _points(found, labels),
        "loadings": _loading_figures(tucker, found.data.features) if tucker else [],
        "spectra": [("", _drawn(draw, 5.4, height)) for draw in (_spectra(found, groups) if tucker else ())],
    }
    return Page(found.data, tucker, content)


PAGES: dict[str, Callable[[Any], Page]] = {
    "classification": _classification_page,
    "regression": _regression_page,
    "exploration": _exploration_page,
}
