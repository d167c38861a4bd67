"""The page of an exploration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gputex.core.arrays import Array
from gputex.features.amt.family import AngleMeasure
from gputex.jobs.explore import Exploration
from gputex.reports import plots
from gputex.reports.figures import drawn, loading_figures, thumbnails
from gputex.reports.page import Page
from gputex.reports.style import class_colours, legend_columns

_MOST_CANDIDATES, _MOST_DOTS = 1500, 5000
_GRID = (24, 16)
"""The places for pictures, across and down. The style sheet gives them their size."""


def _thirds(values: Array, name: str) -> dict[str, Array]:
    thirds = values.argsort().argsort() * 3 // len(values)
    return {f"{size} {name}": thirds == k for k, size in enumerate(["low", "middle", "high"])}


def _colours_and_groups(found: Exploration) -> tuple[Array | None, dict[str, Array]]:
    """What colours the points, and the samples of each mean spectrum."""
    y, source = found.data.y, found.data.source
    if not (source.is_labelled):
        return None, _thirds(found.tucker.scores_[:, 0], "score 1")
    if source.targets:
        return y[:, 0], _thirds(y[:, 0], source.targets[0])
    return y, {name: y == name for name in np.unique(y)}


def _spectra(found: Exploration, groups: dict[str, Array]) -> list[Callable[..., object]]:
    means = np.array([found.features[members].mean(axis=0) for members in groups.values()])
    family = found.data.features.alone
    if isinstance(family, AngleMeasure):
        means = means.reshape(len(means), -1, *family.shape[-3:]).mean(axis=1)  # over channels and octaves
        return [
            partial(plots.plot_amt, means, family.scales, measure=m, names=list(groups)) for m in ("ma", "my")
        ]
    return [partial(plots.plot_profiles, found.features, means, list(groups))]


def _far_apart(places: Array, most: int) -> Array:
    """The indices of all points; or of so many, each as far as can be from those before it."""
    if len(places) <= most:
        return np.arange(len(places))
    chosen, distances = [], np.hypot(*(places - places.mean(axis=0)).T) + 1e3
    for _ in range(most):
        chosen.append(distances.argmax())
        distances = np.minimum(distances, np.hypot(*(places - places[chosen[-1]]).T))
    return np.unique(chosen)


def _side_by_side(places: Array) -> tuple[list[int], Array]:
    """Which points get a picture, and those pictures' places on a grid, so that none covers another.

    Pictures fill the cells that have points, and at least 40 are shown. They move as little as they can.
    """
    cells = 100 * np.indices(_GRID).reshape(2, -1).T / np.subtract(_GRID, 1)
    distances = cdist(places[chosen := _far_apart(places, _MOST_CANDIDATES)], cells, "sqeuclidean")
    nearest = distances[:, np.unique(distances.argmin(axis=1))].argmin(axis=0)
    shown = np.union1d(nearest, _far_apart(places[chosen], 40))
    rows, columns = linear_sum_assignment(distances[shown])
    return chosen[shown[rows]].tolist(), cells[columns]


def _points(found: Exploration, labels: Array | None) -> list[dict[str, Any]]:
    """The samples at their first two scores, in percent of the plot's sides; some with their pictures."""
    scores, data = found.tucker.scores_, found.data
    scores = scores[:, :2] if scores.shape[1] > 1 else np.c_[np.arange(len(scores)), scores]
    places = 100 * (scores - scores.min(axis=0)) / np.maximum(np.ptp(scores, axis=0), 1e-300)
    pictured, cells = _side_by_side(places)
    places[pictured] = cells
    pictures = dict(zip(pictured, thumbnails(data, pictured, 80), strict=True))
    colours = np.full((len(places), 3), 0.4)
    if labels is not None and labels.dtype.kind != "f":
        classes, codes = np.unique(labels, return_inverse=True)
        colours = class_colours(len(classes))[codes]
    return [
        {
            "place": f"left: {places[k, 0]:.2f}%; top: {100 - places[k, 1]:.2f}%; color: {to_hex(colours[k])}",
            "name": data.rows.where(k) + ("" if labels is None else f": {labels[k]}"),
            "picture": pictures.get(k),
        }
        for k in sorted({*pictures, *range(0, len(places), len(places) // _MOST_DOTS + 1)})
    ]


def page(found: Exploration) -> Page:
    tucker, (labels, groups) = found.tucker, _colours_and_groups(found)
    height = 4.2 if legend_columns(len(groups)) == 1 else 5.2
    pairs = [(0, 1), (2, 3)] if tucker.scores_.shape[1] >= 4 else [(0, 1)]
    content = {
        "colour": next(iter(found.data.source.targets), None),
        "scores": [
            ("", drawn(partial(plots.plot_scores, tucker, labels, components=pair), 5.4, height))
            for pair in pairs
        ],
        "points": _points(found, labels),
        "loadings": loading_figures(tucker, found.data.features),
        "spectra": [("", drawn(draw, 5.4, height)) for draw in _spectra(found, groups)],
    }
    return Page(found.data, tucker, content)
