"""Draw the manual's pictures. That of a guide shows what the guide's own commands wrote.

Usage: python -m tools.pictures [NAME ...], on a display; `make pictures` gives it a virtual one.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import skimage.data
import tifffile
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image

import gputex
from gputex.reports.plots import class_colours

from .example_files import TEXTURES, examples_of, write

DOCS = Path(__file__).parents[1] / "docs"
_DOTS_PER_INCH = 120


def _row(widths: Sequence[float], height: float) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure((9, height), layout="constrained")
    return figure, figure.subplots(1, len(widths), width_ratios=widths)


def _show(ax: Axes, image: np.ndarray, title: str, **style: object) -> None:
    ax.imshow(image, **{"cmap": "gray", "vmin": 0, "vmax": 255, **style})
    ax.set_title(title, fontsize=10)
    ax.set_axis_off()


def _paint(ax: Axes, labels: np.ndarray, alpha: float) -> None:
    colours = ListedColormap(class_colours(labels.max()))
    ax.imshow(np.ma.masked_equal(labels, 0), colours, alpha=alpha, interpolation="nearest")


def _follow(guide: str) -> None:
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples_of(DOCS / "guides" / f"{guide}.md"):
        if language == "sh":
            subprocess.run(["sh", "-ec", code], env=environment, check=True)


def overview() -> Figure:
    scene, strokes = gputex.read_image("scene.tif"), gputex.read_mask("strokes.png")
    figure, (left, right) = _row([1, 1], 2.55)
    _show(left, scene, "one stroke on each texture")
    _paint(left, strokes, 1)
    _show(right, scene, "what gputex makes of them")
    _paint(right, gputex.segment(scene, scribbles=strokes), 0.45)
    return figure


def ranklets() -> Figure:
    image = skimage.data.brick()[180:340, 180:340]
    figure, (left, right) = _row([1, 2.2], 5)
    _show(left, image, "the image")
    gputex.plot_ranklets(image, (4, 10, 26), ax=right)
    return figure


def spectra() -> Figure:
    images = np.array([getattr(skimage.data, name)()[128:384, 128:384] for name in TEXTURES])
    figure, (*small, large) = _row([1, 1, 1, 2.6], 2.8)
    for ax, image, name in zip(small, images, TEXTURES, strict=True):
        _show(ax, image, name)
    gputex.plot_amt(gputex.amt(images, mode=1, samples=None), names=TEXTURES, ax=large)
    return figure


def texture_map() -> Figure:
    scene = gputex.read_image("scene.tif")
    entropy = gputex.feature_map(scene, "glcm", tile=21, columns=["glcm_d1_90_entropy"])[..., 0]
    figure, (left, right) = _row([1, 1], 2.55)
    _show(left, scene, "the image")
    _show(right, entropy, "co-occurrence entropy of 21×21 tiles", cmap="viridis", vmin=None, vmax=None)
    return figure


def classify() -> Figure:
    _follow("classify")
    table = pd.read_csv("predictions.csv")
    figure, axes = _row([1] * len(table), 1.75)
    for ax, row in zip(axes, table.itertuples(), strict=True):
        title = f"{row.prediction}\n{row.confidence:.0%} sure" if pd.isna(row.note) else "withheld"
        _show(ax, gputex.read_image(Path("new-photos", row.file)), title)
    return figure


def numbers() -> Figure:
    _follow("numbers")
    checked, table = pd.read_csv("checked.csv"), pd.read_csv("roughness.csv")
    figure, (left, *others) = _row([1.6, 1, 1, 1], 2.9)
    gputex.plot_regression(checked["truth"], checked["prediction"], ax=left)
    for ax, row in zip(others, table.itertuples(), strict=True):
        title = f"Ra {row.prediction:.1f}\n({row.low:.1f} to {row.high:.1f})"
        _show(ax, gputex.read_image(Path("new-surfaces", row.file)), title)
    return figure


def micrographs() -> Figure:
    _follow("micrographs")
    figure, (first, second, labelled) = _row([1, 1, 1], 3.25)
    _show(first, gputex.read_image("micrographs/0.tif"), "strokes on one image")
    _paint(first, gputex.read_mask("strokes/0.png"), 1)
    _show(second, darker := gputex.read_image("micrographs/1.tif"), "another, darker image")
    _show(labelled, darker, "its labels")
    _paint(labelled, tifffile.imread("segmented/1.tif"), 0.6)
    return figure


def paint() -> Figure:
    """A screenshot of the window, which needs a display."""
    from qtpy.QtWidgets import QApplication

    from gputex.painting.strokes import open_images
    from gputex.painting.window import open_window

    widget = open_window(*open_images(["micrographs"], Path("strokes")), {})
    widget.viewer.window.resize(1320, 800)
    widget.update_labels()
    while widget.is_busy:
        QApplication.processEvents()
    widget.message.clear()
    widget.viewer.reset_view()
    QApplication.processEvents()
    shot = widget.viewer.screenshot(canvas_only=False, flash=False)
    widget.viewer.close()
    figure = Figure(np.divide(shot.shape[1::-1], _DOTS_PER_INCH), _DOTS_PER_INCH)
    figure.figimage(shot)
    return figure


def rasters() -> Figure:
    _follow("rasters")
    figure, (left, right) = _row([1, 1], 2.55)
    _show(left, tifffile.imread("entropy.tif"), "entropy.tif", cmap="viridis", vmin=None, vmax=None)
    _show(right, gputex.read_image("scene.tif"), "cover.tif, over the scene")
    _paint(right, tifffile.imread("cover.tif") + np.uint8(1), 0.45)  # nodata, 255, becomes 0
    return figure


def lesions() -> Figure:
    _follow("lesions")
    table = pd.read_csv("lesions.csv")
    scan, mask = (nibabel.load(f"{kind}/a.nii.gz").get_fdata()[..., 10].T for kind in ("scans", "lesions"))
    contrast = nibabel.load("contrast.nii.gz").get_fdata().squeeze()[..., 10].T
    figure, (left, middle, right) = _row([1, 1.25, 1], 2.9)
    _show(left, scan, "a slice of a.nii.gz, with its mask", vmin=-60, vmax=220)
    left.contour(mask > 0, [0.5], colors="yellow", linewidths=1)
    middle.barh(table["file"] + ", lesion " + table["object"].astype(str), table["ibsi_cm_contrast"])
    middle.set_title("ibsi_cm_contrast", fontsize=10)
    middle.invert_yaxis()
    _show(right, scan, "contrast.nii.gz", vmin=-60, vmax=220)
    right.imshow(contrast)
    return figure


def batches() -> Figure:
    _follow("batches")
    table = pd.read_parquet("features.parquet")
    values = table.filter(like="ordinal_").to_numpy()
    figure = Figure((9, 2.6), layout="constrained")
    ax = figure.subplots()
    ax.imshow(values - values.mean(axis=0), "RdBu_r", aspect="auto", vmin=-0.08, vmax=0.08)
    ax.set_yticks((np.arange(3) + 0.5) * len(table) / 3, TEXTURES)
    ax.set(xlabel="936 ordinal features, less their means", ylabel=f"{len(table)} tiles")
    return figure


PICTURES = [
    overview,
    ranklets,
    spectra,
    texture_map,
    classify,
    numbers,
    micrographs,
    paint,
    rasters,
    lesions,
    batches,
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write(Path())
        for draw in [draw for draw in PICTURES if draw.__name__ in sys.argv[1:]] or PICTURES:
            draw().savefig("picture.png", dpi=_DOTS_PER_INCH)
            name = draw.__name__.replace("_", "-")
            Image.open("picture.png").convert("RGB").save(
                DOCS / "images" / f"{name}.jpg", quality=85, subsampling=0
            )
