"""Self-contained HTML reports."""

import base64
import io
import json
import platform
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import imagecodecs
import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binomtest

from gputex.core.arrays import Array
from gputex.core.batch import ImageBatch, with_nan
from gputex.core.blocks import ceil_div
from gputex.features.amt.family import AngleMeasure
from gputex.io.atomic import replacing
from gputex.jobs.explore import Exploration
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.results import Classification, Regression
from gputex.pipeline.settings import PathLike

from . import plots, text
from .style import legend_columns, stretched

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.filters["printable"] = text.printable


def _inline(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _figure(draw: Callable[..., object], width: float = 4.8, height: float = 3.6) -> str:
    """SVG with real text, which the browser sets in its own fonts: they cover more scripts than Matplotlib's."""
    figure, out = Figure((width, height)), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gputex"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        draw(ax=figure.subplots())
        figure.savefig(
            out,
            format="svg",
            dpi=150,
            bbox_inches="tight",
            metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]),
        )
    return _inline("svg+xml", out.getvalue())


def _thumbnail(sample: ImageBatch) -> str:
    step = ceil_div(max(sample.size), 256)
    grey = stretched(with_nan(sample.cropped(np.s_[::step, ::step])))
    grey_and_alpha = np.stack([grey.filled(0), ~np.ma.getmaskarray(grey)], axis=-1)
    return _inline("png", bytes(imagecodecs.png_encode((255 * grey_and_alpha).astype(np.uint8))))


def _settings(extraction: Extraction, estimator: Any) -> list[tuple[str, str]]:
    settings = extraction.plan.description()
    chosen = {k: v for k, v in estimator.get_params().items() if k not in ("blocks", "feature_weights")}
    libraries = ("numpy", "numba", "scikit-learn", "tensorly")
    return [
        *((f"{family.pop('family')} features", json.dumps(family)) for family in settings.pop("features")),
        *(
            (name, "none" if settings[name] is None else str(settings[name]))
            for name in ("tile", "channel", "backend")
        ),
        (type(estimator).__name__, json.dumps(chosen, default=str)),
        (
            "versions",
            ", ".join(
                [
                    f"gputex {settings['gputex']}",
                    f"Python {platform.python_version()}",
                    *(f"{name} {version(name)}" for name in libraries),
                ]
            ),
        ),
    ]


def _loadings(model: Any, extraction: Extraction) -> list[tuple[str, str]]:
    return [
        (f"Loadings by {name}", _figure(partial(plots.plot_loadings, model, axis, labels), height=2.8))
        for axis, (name, labels) in enumerate(extraction.plan.features.axes().items())
        if len(labels) > 1
    ]


def _classification(result: Classification) -> dict[str, Any]:
    rows, right = result.tested.rows, result.truth == result.predicted
    interval = binomtest(result.correct, len(right)).proportion_ci(method="wilson")
    by_fold: Array = (
        [] if result.folds is None else np.bincount(result.folds, right) / np.bincount(result.folds)
    )
    side = 2.5 + 0.08 * len(classes := result.confusion()[0]) + 0.12 * min(len(classes), 20)
    mistakes = [
        {
            "picture": _thumbnail(result.extraction.picture(rows.files[k], rows.place(k))),
            "truth": result.truth[k],
            "predicted": result.predicted[k],
            "where": ", ".join(
                [
                    rows.files[k],
                    *(f"{n} {v}" for n, v in rows.place(k)._asdict().items() if v),
                ]
            ),
        }
        for k in result.worst_mistakes(24)
    ]
    return {
        "interval": interval,
        "by_fold": list(by_fold) if 1 < len(by_fold) < len(right) else [],
        "confusion": _figure(partial(plots.plot_confusion, result.truth, result.predicted), side, side),
        "recalls": sorted(text.recalls(result), key=lambda row: float(row[2].split()[0])),
        "confusions": text.commonest_confusions(result),
        "invariances": text.invariances(result) if result.changed else [],
        "mistakes": mistakes,
    }


def _regression(result: Regression) -> dict[str, Any]:
    fitted, errors = result.refit()
    figures = [
        (
            f"{name}: {what}",
            _figure(
                partial(
                    plots.plot_regression, result.truth[:, k], result.predicted[:, k], residuals=residuals
                )
            ),
        )
        for k, name in enumerate(result.targets)
        for what, residuals in [("predicted against measured", False), ("residuals", True)]
    ]

    def curve(errors: Array, ax: Any) -> None:
        ax.plot(counts := range(1, len(errors) + 1), errors, marker="o")
        ax.set(
            xlabel="components",
            ylabel="RMSE, in standard deviations" if fitted.scale else "RMSE",
            xticks=counts,
        )

    model = (
        []
        if errors is None
        else [("Cross-validated error by number of components", _figure(partial(curve, errors), height=2.8))]
    )
    return {
        "scores": text.scores(result),
        "figures": figures,
        "components": fitted.n_components_,
        "model": model + _loadings(fitted, result.extraction),
    }


def _exploration(found: Exploration) -> dict[str, Any]:
    y, listing, tucker = found.data.y, found.extraction.listing, found.tucker
    labels = None if listing.labels is None else y[:, 0] if listing.targets else y
    if labels is None or listing.targets:  # mean spectra by thirds of the target, or of the first score
        value, name = (tucker.scores_[:, 0], "score 1") if labels is None else (labels, listing.targets[0])
        thirds = value.argsort().argsort() * 3 // len(value)
        groups = {f"{size} {name}": thirds == k for k, size in enumerate(["low", "middle", "high"])}
    else:
        groups = {name: labels == name for name in np.unique(labels)}
    height = 4.2 if legend_columns(len(groups)) == 1 else 5.2
    pairs = [(0, 1), (2, 3)][: 1 + (tucker.scores_.shape[1] >= 4)]
    scores = [
        ("", _figure(partial(plots.plot_scores, tucker, labels, components=pair), 5.4, height))
        for pair in pairs
    ]

    means, features = (
        np.array([found.features[members].mean(axis=0) for members in groups.values()]),
        found.extraction.plan.features,
    )
    if isinstance(features.alone, AngleMeasure):
        draws = [
            partial(plots.plot_amt, means, list(features.alone.scales), measure=m, names=list(groups))
            for m in ("ma", "my")
        ]
    else:
        draws = [partial(plots.plot_profiles, found.features, means, list(groups))]
    return {
        "colour": listing.targets[0] if listing.targets else None,
        "scores": scores,
        "loadings": _loadings(tucker, found.extraction),
        "spectra": [("", _figure(draw, 5.4, height)) for draw in draws],
    }


def write_report(result: Classification | Regression | Exploration, path: PathLike) -> None:
    """Write what `gputex.evaluate` or `gputex.explore` found as one HTML file that needs no other."""
    if isinstance(result, Exploration):
        name, content, data, estimator = "exploration", _exploration(result), result.data, result.tucker
        failures = data.rows.failures
    else:
        classes = isinstance(result, Classification)
        name = "classification" if classes else "regression"
        content = _classification(result) if isinstance(result, Classification) else _regression(result)
        data, estimator, failures = result.tested, result.estimator, result.failures
    page = _TEMPLATES.get_template(f"{name}.html").render(
        result=result,
        title=f"{name.capitalize()}: {result.extraction.listing.folder.resolve().name}",
        settings=_settings(result.extraction, estimator),
        failures=failures,
        left_out=data.left_out,
        **content,
    )
    with replacing(Path(path)) as file:
        file.write(page.encode(errors="backslashreplace"))
