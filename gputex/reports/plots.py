"""Plots. Each draws on the Matplotlib axis ``ax``, or on a new one, and returns it."""

from collections.abc import Sequence
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, PowerNorm
from matplotlib.patches import Patch

from gputex.core.arrays import Array, to_host
from gputex.core.blocks import ceil_div
from gputex.evaluation.scores import confusion
from gputex.features.inputs import as_array, one_image
from gputex.features.ranklet.family import ORIENTATIONS, ranklet_transform
from gputex.io.maps import layout

from .text import printable

_MARKERS = "os^DvP<X>*h"
_WIDER_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Zen Hei",
    "Microsoft YaHei",
    "PingFang SC",
    "Arial Unicode MS",
)


@cache
def _plain_text() -> dict[str, Any]:
    """Return keywords for text that is never read as mathematics, with a Chinese or Japanese font if there is one."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    wider = [name for name in _WIDER_FONTS if name in installed]
    return {"parse_math": False, "fontfamily": ["sans-serif", *wider]}


def _shortened(name: object, most: int = 28) -> str:
    """Shorten a long name to its two ends, since either may be what tells it apart."""
    text = printable(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _axis_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return ax


def class_colours(count: int) -> Array:
    """Return (count, 3) colours from 0 to 1, as far apart as their number allows."""
    return layout.class_colours(count) / 255


def _add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[object]) -> None:
    """Add a legend to the right of the axis, in as many columns as it takes."""
    legend = ax.legend(
        handles,
        [f" {_shortened(name)}" for name in names],  # the space keeps a name that starts with _ in the legend
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        ncols=legend_columns(len(names)),
        fontsize="small" if len(names) <= 20 else "x-small",
        handletextpad=0.2,
    )
    for text in legend.get_texts():
        text.update(_plain_text())


def legend_columns(entries: int) -> int:
    return 1 if entries <= 20 else ceil_div(entries, 28)


def stretched(image: np.ndarray) -> Array:
    """Return an image as a masked array from 0 to 1 for display, with the extreme percent at each end clipped."""
    values = np.ma.masked_invalid(np.ma.asarray(image, np.float64))
    low, high = np.percentile(values.compressed(), [1, 99]) if values.count() else (0, 0)
    return np.ma.clip((values - low) / (high - low), 0, 1) if high > low else values * 0 + 0.5


def plot_ranklets(image: Array, windows: Sequence[int] = (4, 8, 14, 26), *, ax: Axes | None = None) -> Axes:
    """The ranklet coefficients of one image: a row for each orientation, a column for each window.

    Parameters
    ----------
    image : (H, W) array
        Grey values.
    windows : sequence of int
        As for `ranklet_features`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = _axis_or_new(ax)
    image = as_array(image)
    height, width = one_image(image, None, None, 2).size
    pitch_y, pitch_x = height + max(2, height // 25), width + max(2, width // 25)
    mosaic: np.ndarray = np.full((3, pitch_y, len(windows), pitch_x), np.nan)
    for k, window in enumerate(windows):
        planes = to_host(ranklet_transform(image, window))
        margin = window // 2
        mosaic[:, margin : margin + planes.shape[1], k, margin : margin + planes.shape[2]] = planes
    mosaic = mosaic.reshape(3 * pitch_y, -1)
    shown = ax.imshow(mosaic, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="nearest")
    ax.set_xticks(np.arange(len(windows)) * pitch_x + width / 2, [f"window {window}" for window in windows])
    ax.set_yticks(np.arange(3) * pitch_y + height / 2, ORIENTATIONS[2], rotation=90, va="center")
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    ax.figure.colorbar(shown, ax=ax, shrink=0.7, label="ranklet coefficient")
    return ax


def plot_amt(
    spectra: Array,
    scales: Sequence[int] | None = None,
    *,
    measure: str = "ma",
    names: Sequence[object] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """AMT spectra against scale.

    Parameters
    ----------
    spectra : (2, angles, scales) or (n, 2, angles, scales) array
        One spectrum gives a curve for each angle. Several give a curve each, averaged over the angles.
    scales : sequence of int, optional
        By default 1, 2, 3 and so on.
    measure : {"ma", "my"}
        The mean angle or the mean difference.
    names : sequence, optional
        Labels the curves, as with each one's class. Those that share a name share a colour and an entry in the legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    spectra = to_host(as_array(spectra))
    if measure not in ("ma", "my") or spectra.ndim not in (3, 4) or spectra.shape[-3] != 2:
        raise ValueError(
            'plot_amt takes spectra of the shape ([n,] 2, angles, scales), and the measure "ma" or "my"'
        )
    ax = _axis_or_new(ax)
    curves = spectra[..., int(measure == "my"), :, :]
    curves = curves.mean(axis=1) if curves.ndim == 3 else curves
    x = np.arange(1, curves.shape[1] + 1) if scales is None else scales
    labels = list(range(len(curves)) if names is None else names)
    if len(labels) != len(curves):
        raise ValueError(f"there are {len(curves)} curves, but {len(labels)} names")
    colours = dict(zip(dict.fromkeys(labels), class_colours(len(set(labels))), strict=True))
    lines = {label: ax.plot(x, y, color=colours[label])[0] for y, label in zip(curves, labels, strict=True)}
    ax.set_xlabel("scale (pixels)")
    ax.set_ylabel("mean angle MA (degrees)" if measure == "ma" else "mean difference MY")
    if names is not None:
        _add_legend(ax, list(lines.values()), list(lines))
    return ax


def plot_scores(
    model: Any, labels: Any = None, *, components: tuple[int, int] = (0, 1), ax: Axes | None = None
) -> Axes:
    """Two scores of each training sample.

    Parameters
    ----------
    model : Tucker or NPLS
        A fitted model.
    labels : (n,) array, optional
        Colours the points by class; or by value, if they are floats.
    components : (int, int)
        Which scores, from 0.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = _axis_or_new(ax)
    scores, shares = model.scores_, model.explained_variance_ratio_
    names = [f"score {k + 1} ({share:.1%} of the variance)" for k, share in enumerate(shares)]
    if scores.shape[1] == 1:
        scores = np.c_[np.arange(len(scores)), scores]
        names = ["sample", *names]
        components = (0, 1)
    _scatter(ax, scores[:, components], labels)
    ax.set(xlabel=names[components[0]], ylabel=names[components[1]])
    return ax


def plot_places(places: np.ndarray, labels: Any, *, ax: Axes) -> None:
    """Draw the points of an embedding, whose axes mean nothing."""
    _scatter(ax, places, labels)
    ax.set(xticks=[], yticks=[])


def _scatter(ax: Axes, places: np.ndarray, labels: Any) -> None:
    x, y = places.T
    style: dict[str, Any] = {"s": 24 if len(x) < 500 else 8, "linewidths": 0, "rasterized": len(x) > 2000}
    if labels is None:
        ax.scatter(x, y, **style)
    elif (labels := np.asarray(labels)).dtype.kind == "f":
        ax.figure.colorbar(ax.scatter(x, y, c=labels, **style), ax=ax)
    else:
        classes = np.unique(labels)
        points = []
        for name, colour, marker in zip(classes, class_colours(len(classes)), cycle(_MARKERS)):
            members = labels == name
            points.append(ax.scatter(x[members], y[members], color=colour, marker=marker, **style))
        _add_legend(ax, points, classes.tolist())


def plot_loadings(
    model: Any, axis: int = -1, labels: Sequence[object] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The loadings along one axis of the samples.

    Parameters
    ----------
    model : Tucker or NPLS
        A fitted model.
    axis : int
        The axis of one sample, from 0.
    labels : sequence, optional
        Names the entries of that axis.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = _axis_or_new(ax)
    loadings = model.loadings_[axis]
    colours = class_colours(loadings.shape[1])
    marker = "o" if len(loadings) <= 16 else ""
    lines = [ax.plot(y, color=c, marker=marker)[0] for y, c in zip(loadings.T, colours, strict=True)]
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    if labels is not None:
        step = ceil_div(len(labels), 16)
        ticks = range(0, len(labels), step)
        names = [_shortened(label) for label in labels[::step]]
        ax.set_xticks(ticks, names, rotation=60, ha="right", rotation_mode="anchor", **_plain_text())
    ax.set(ylabel="loading")
    _add_legend(ax, lines, range(1, len(lines) + 1))
    return ax


def plot_confusion(truth: Any, predicted: Any, *, ax: Axes | None = None) -> Axes:
    """The confusion matrix. A cell's shade is its share of the true class, so that rare mistakes stay visible.

    Parameters
    ----------
    truth, predicted : (n,) arrays
        Classes.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = _axis_or_new(ax)
    classes, matrix = confusion(np.asarray(truth), np.asarray(predicted))
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", norm=PowerNorm(0.4, 0, 1), interpolation="none")
    names = [_shortened(name) for name in classes]
    size = 9 if len(classes) <= 30 else 6
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=size, **_plain_text())
    ax.set_yticks(range(len(names)), names, fontsize=size, **_plain_text())
    for i, j in zip(*matrix.nonzero(), strict=True):
        colour = "white" if shares[i, j] > 0.25 else "black"
        count = str(matrix[i, j])
        ax.text(float(j), float(i), count, ha="center", va="center", fontsize=size - 1, color=colour)
    edges = np.arange(5, len(classes), 5) - 0.5 if len(classes) > 15 else ()
    for edge in edges:  # to lead the eye to the names
        ax.axhline(edge, color="0.8", linewidth=0.5)
        ax.axvline(edge, color="0.8", linewidth=0.5)
    ax.set(xlabel="predicted class", ylabel="true class")
    return ax


def plot_regression(
    measured: Any, predicted: Any, *, residuals: bool = False, ax: Axes | None = None
) -> Axes:
    """Predicted against measured values.

    Parameters
    ----------
    measured, predicted : (n,) arrays
        The values of one target.
    residuals : bool
        Show the residuals against the predicted values instead.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = _axis_or_new(ax)
    measured, predicted = np.ravel(measured), np.ravel(predicted)
    x, y = (predicted, measured - predicted) if residuals else (measured, predicted)
    ax.scatter(x, y, s=20, linewidths=0, rasterized=len(x) > 2000)
    if residuals:
        ax.axline((x.mean(), 0), slope=0, color="0.6", linewidth=1, zorder=0)
        ax.set(xlabel="predicted", ylabel="measured − predicted")
    else:
        ax.axline((x.mean(), x.mean()), slope=1, color="0.6", linewidth=1, zorder=0)
        ax.set(xlabel="measured", ylabel="predicted")
    return ax


def plot_map(
    image: Array,
    values: Array,
    *,
    tile: float,
    stride: float = 1,
    classes: Sequence[object] | None = None,
    name: str = "",
    ax: Axes | None = None,
) -> Axes:
    """A map over its image, each value at its tile's centre.

    Parameters
    ----------
    image : (H, W) array
        Grey values.
    values : (rows, columns) array
        One band of a map. NaN is left clear.
    tile, stride : float
        Those of the map, in the image's pixels.
    classes : sequence, optional
        The values are then indices into them, and any other is no class.
    name : str
        Labels the colour bar.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = _axis_or_new(ax)
    image = to_host(as_array(image))
    values = to_host(as_array(values))
    height, width = one_image(image, None, None, 2).size
    ax.imshow(stretched(image), cmap="gray", vmin=0, vmax=1, extent=(0, width, height, 0))
    edge = (tile - stride) / 2
    extent = (edge, edge + values.shape[1] * stride, edge + values.shape[0] * stride, edge)
    style: dict[str, Any] = {"extent": extent, "alpha": 0.5, "interpolation": "nearest"}
    if classes is None:
        bar = ax.figure.colorbar(ax.imshow(np.ma.masked_invalid(values), **style), ax=ax, shrink=0.8)
        bar.set_label(_shortened(name, 60), **_plain_text())
    else:
        colours = class_colours(len(classes))
        shown = np.ma.masked_outside(values, 0, len(classes) - 1)
        ax.imshow(shown, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(classes) - 0.5, **style)
        present = np.unique(shown.compressed()).astype(int)
        handles = [Patch(color=colours[k], alpha=0.7) for k in present]
        names = [classes[k] for k in present]
        if np.ma.is_masked(shown):
            handles.append(Patch(facecolor="none", edgecolor="0.4"))
            names.append("uncoloured: no prediction")
        _add_legend(ax, handles, names)
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_axis_off()
    return ax
