"""What the plots share: colours, and labels in which users' text stays text."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes

from gputex.core import palette
from gputex.core.arrays import Array
from gputex.core.blocks import ceil_div

from .text import printable

_WIDER_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Zen Hei",
    "Microsoft YaHei",
    "PingFang SC",
    "Arial Unicode MS",
)


@cache
def plain() -> dict[str, Any]:
    """Keywords for text that is never read as mathematics, with a font for Chinese and Japanese if one is installed."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return {
        "parse_math": False,
        "fontfamily": ["sans-serif", *(name for name in _WIDER_FONTS if name in installed)],
    }


def short(name: object, most: int = 28) -> str:
    """Both ends of a long name, since either may be what tells it apart."""
    text = printable(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def axis_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return ax


def class_colours(count: int) -> Array:
    """(count, 3) colours from 0 to 1, as far apart as their number allows."""
    return palette.class_colours(count) / 255


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[object]) -> None:
    """To the right of the axis, in as many columns as it takes."""
    legend = ax.legend(
        handles,
        [f" {short(name)}" for name in names],  # the space keeps a name that starts with _ in the legend
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        ncols=legend_columns(len(names)),
        fontsize="small" if len(names) <= 20 else "x-small",
        handletextpad=0.2,
    )
    for text in legend.get_texts():
        text.update(plain())


def legend_columns(entries: int) -> int:
    return 1 if entries <= 20 else ceil_div(entries, 28)


def stretched(image: Array) -> Array:
    """A masked array from 0 to 1 for display, with the extreme percent at each end clipped."""
    values = np.ma.masked_invalid(np.ma.asarray(image, np.float64))
    low, high = np.percentile(values.compressed(), [1, 99]) if values.count() else (0, 0)
    return np.ma.clip((values - low) / (high - low), 0, 1) if high > low else values * 0 + 0.5
