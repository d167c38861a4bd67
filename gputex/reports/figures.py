"""Pictures that are embedded in a page."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import imagecodecs
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from gputex.core.batch import ImageBatch, fullest_slice, with_nan
from gputex.core.blocks import ceil_div
from gputex.core.channels import RGB
from gputex.features.sets import FeatureSet
from gputex.pipeline.learning.dataset import Dataset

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


def _thumbnail(side: int, in_colour: bool, sample: ImageBatch) -> str:
    sample = fullest_slice(sample) if len(sample.size) == 3 else sample
    step = ceil_div(max(sample.size), side)
    small = sample.cropped(np.s_[::step, ::step])
    planes = replace(small, as_luma=False).each_channel() if in_colour or small.as_luma else [small]
    shown = stretched(np.stack(list(map(with_nan, planes)), axis=-1))
    with_alpha = np.dstack([shown.filled(0), ~np.ma.getmaskarray(shown).any(axis=2)])
    return _inline("png", bytes(imagecodecs.png_encode((255 * with_alpha).astype(np.uint8))))


def thumbnails(data: Dataset, indices: Sequence[int], side: int = 256) -> Sequence[str | None]:
    """Of some samples; None if the features came from a table."""
    if data.extraction is None:
        return [None] * len(indices)
    wanted = [(data.rows.files[k], data.rows.place(k)) for k in indices]
    return data.extraction.pictures(wanted, partial(_thumbnail, side, data.plan.channel == RGB))


def near_copy_pictures(data: Dataset, most: int = 6) -> list[list[tuple[str | None, str]]]:
    """Some pairs from all over the set: a sample of each page, and its file."""
    pairs = data.near_copies.pairs if data.near_copies else []
    shown = pairs[:: len(pairs) // most + 1]
    return [
        list(zip(thumbnails(data, pair, 128), data.rows.files[list(pair)], strict=True)) for pair in shown
    ]


def loading_figures(estimator: Any, features: FeatureSet) -> list[tuple[str, str]]:
    return [
        (f"Loadings by {name}", drawn(partial(plots.plot_loadings, estimator, axis, labels), height=2.8))
        for axis, (name, labels) in enumerate(features.axes().items())
        if len(labels) > 1
    ]
