"""The picture that goes with a model's map."""

import warnings
from pathlib import Path

from matplotlib.figure import Figure

from gputex.io.files import replacing
from gputex.jobs.map import Mapped

from .plots import plot_map


def write_overlay(mapped: Mapped, path: Path) -> None:
    """A PNG of the map over its image, with a legend. Of several targets it shows the first."""
    if mapped.preview is None:
        raise ValueError("only a model's map has a picture")
    layout, (image, values, tile, stride) = mapped.layout, mapped.preview
    figure = Figure((9, min(9, max(2.5, 9 * image.shape[0] / image.shape[1]))))
    plot_map(
        image,
        values,
        tile=tile,
        stride=stride,
        classes=layout.classes or None,
        name=layout.bands[0],
        ax=figure.subplots(),
    )
    with replacing(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="png", dpi=130, bbox_inches="tight", pil_kwargs={"compress_level": 2})
