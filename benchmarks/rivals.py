"""The three methods that the ranklet paper compares itself with, on its sets and by its protocol.

The paper only cites them, so these are our reading of what their titles and its text say.
"""

import csv
from collections.abc import Callable

import numpy as np
import pywt
from skimage.transform import radon
from sklearn.base import clone
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import gputex
from gputex.pipeline.tables.invariance import GREY_CHANGES, TURNS

from .albums import data_folder, tiles_of
from .common import table

_DISC = np.hypot(*np.indices((128, 128)) - 64) < 64


def wavelet_energies(tile: np.ndarray) -> np.ndarray:
    """The logarithms of the deviations of the ten bands of an undecimated transform of three levels."""
    smooth, *details = pywt.swt2(tile, "db2", 3, trim_approx=True)
    return np.log([band.std() + 1e-3 for band in (smooth, *(band for level in details for band in level))])


def invariant_wavelets(tile: np.ndarray) -> np.ndarray:
    """The mean size and the deviation of each level's bands, with the horizontal and the vertical one averaged."""
    smooth, *details = pywt.wavedec2(tile, "db2", "periodization", 3)
    sizes = np.array([[[abs(band).mean(), band.std()] for band in level] for level in details])
    return np.log(np.r_[smooth.std(), sizes[:, :2].mean(axis=1).ravel(), sizes[:, 2].ravel()] + 1e-3)


def ridgelets(tile: np.ndarray) -> np.ndarray:
    """The deviations of a wavelet transform along each of 32 projections, averaged over eight ranges of angles."""
    projections = radon((tile - tile.mean()) * _DISC, np.arange(32) * 180 / 32, preserve_range=True)
    bands = pywt.wavedec(projections, "db2", "periodization", 3, axis=0)
    return np.log([band.std(axis=0).reshape(8, -1).mean(axis=1) + 1e-3 for band in bands]).ravel()


RIVALS = [
    (
        "Test-1, a subset",
        "vistex/test1.csv",
        "ridgelets, minimum distance",
        ridgelets,
        NearestCentroid(),
        [96.79],
    ),
    (
        "Test-2",
        "brodatz/test2.csv",
        "invariant wavelets, minimum distance",
        invariant_wavelets,
        NearestCentroid(),
        [99.52, None, None, None, 95.19, 100, 95.67],
    ),
    (
        "Test-3, a subset",
        "vistex/test3.csv",
        "invariant wavelets, minimum distance",
        invariant_wavelets,
        NearestCentroid(),
        [93.55, None, None, None, 83.67, 100, 83.47],
    ),
    ("Test-4", "brodatz/test4.csv", "wavelets, SVM", wavelet_energies, SVC(C=100), [96.34]),
]


def _described(listing: str, describe: Callable) -> tuple[np.ndarray, np.ndarray]:
    """(tiles, 7, features) for the original tiles and each change of them; and the tiles' classes."""
    labels, features, classes = data_folder() / listing, [], []
    with labels.open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        image = gputex.read_image(labels.parent / row["file"]).astype(float)
        changed = [
            np.rint(255 * change(image / 255)).reshape(image.shape) for change in GREY_CHANGES.values()
        ]
        plain = tiles_of(image, 128)
        versions = [plain, *(tiles_of(other, 128) for other in changed)]
        versions += [np.rot90(plain, turns, axes=(1, 2)) for turns in TURNS.values()]
        features += [[describe(tile) for tile in same] for same in zip(*versions, strict=True)]
        classes += [row["texture"]] * len(plain)
    return np.array(features), np.array(classes)


def ranklet_rivals() -> None:
    rows = []
    for name, listing, method, describe, classifier, published in RIVALS:
        X, y = _described(listing, describe)
        right = [
            make_pipeline(StandardScaler(), clone(classifier))
            .fit(np.delete(X[:, 0], k, axis=0), np.delete(y, k))
            .predict(X[k])
            == y[k]
            for k in range(len(y))
        ]
        rows.append([f"{name}: {method}", *(f"{100 * share:.2f}" for share in np.mean(right, axis=0))])
        figures = ["" if share is None else f"{share:.2f}" for share in published]
        rows.append(["as the paper cites it", *figures, *[""] * (7 - len(figures))])
    table(["our reading", "original", "stretched", "gamma", "equalised", "90°", "180°", "270°"], rows)
