"""Pictures that are embedded in a page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import imagecodecs
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from gputex.core.batch import with_nan
from gputex.core.blocks import ceil_div
from gputex.features.sets import FeatureSet
from gputex.pipeline.dataset import Dataset

from . import plots
from .style import stretched


def _inline(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def drawn(draw: Callable[..., object], width: float = 4.8, height: float = 3.6) -> str:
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


def thumbnail(data: Dataset, index: int) -> str | None:
    """Of one sample; None if the features came from a table."""
    if data.extraction is None:
        return None
    sample = data.extraction.picture(data.rows.files[index], data.rows.place(index))
    step = ceil_div(max(sample.size), 256)
    grey = stretched(with_nan(sample.cropped(np.s_[::step, ::step])))
    grey_and_alpha = np.stack([grey.filled(0), ~np.ma.getmaskarray(grey)], axis=-1)
    return _inline("png", bytes(imagecodecs.png_encode((255 * grey_and_alpha).astype(np.uint8))))


def loading_figures(estimator: Any, features: FeatureSet) -> list[tuple[str, str]]:
    return [
        (f"Loadings by {name}", drawn(partial(plots.plot_loadings, estimator, axis, labels), height=2.8))
        for axis, (name, labels) in enumerate(features.axes().items())
        if len(labels) > 1
    ]
