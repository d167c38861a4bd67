"""The page of an exploration."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gputex.core.arrays import Array
from gputex.features.amt.family import AngleMeasure
from gputex.jobs.explore import Exploration
from gputex.reports import plots
from gputex.reports.figures import drawn, loading_figures
from gputex.reports.page import Page
from gputex.reports.style import legend_columns


def _thirds(values: Array, name: str) -> dict[str, Array]:
    thirds = values.argsort().argsort() * 3 // len(values)
    return {f"{size} {name}": thirds == k for k, size in enumerate(["low", "middle", "high"])}


def _colours_and_groups(found: Exploration) -> tuple[Array | None, dict[str, Array]]:
    """What colours the points, and the samples of each mean spectrum."""
    y, listing = found.data.y, found.data.listing
    if listing.labels is None:
        return None, _thirds(found.tucker.scores_[:, 0], "score 1")
    if listing.targets:
        return y[:, 0], _thirds(y[:, 0], listing.targets[0])
    return y, {name: y == name for name in np.unique(y)}


def _spectra(found: Exploration, groups: dict[str, Array]) -> list[Callable[..., object]]:
    means, family = (
        np.array([found.features[members].mean(axis=0) for members in groups.values()]),
        found.data.features.alone,
    )
    if isinstance(family, AngleMeasure):
        return [
            partial(plots.plot_amt, means, family.scales, measure=m, names=list(groups)) for m in ("ma", "my")
        ]
    return [partial(plots.plot_profiles, found.features, means, list(groups))]


def page(found: Exploration) -> Page:
    tucker, (labels, groups) = found.tucker, _colours_and_groups(found)
    height = 4.2 if legend_columns(len(groups)) == 1 else 5.2
    pairs = [(0, 1), (2, 3)] if tucker.scores_.shape[1] >= 4 else [(0, 1)]
    content = {
        "colour": next(iter(found.data.listing.targets), None),
        "scores": [
            ("", drawn(partial(plots.plot_scores, tucker, labels, components=pair), 5.4, height))
            for pair in pairs
        ],
        "loadings": loading_figures(tucker, found.data.features),
        "spectra": [("", drawn(draw, 5.4, height)) for draw in _spectra(found, groups)],
    }
    return Page(found.data, tucker, content)
