"""The tables of docs/accuracy.md.

Usage: python -m benchmarks.accuracy [NAME ...], where the names are those of the functions in `TABLES`.
"""

import csv
import logging
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from skimage.feature import local_binary_pattern
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import gputex

from . import colour_and_segments, few_labels, honesty, rivals, robustness, trust, volumes
from .albums import data_folder, halves, kth_tips, set_aside
from .common import table

# Table 1 of Masotti and Campanini, in percent: original, three grey changes, three rotations.
PAPER = [
    ("Test-1, a subset: 22 of its 30 VisTex textures", "vistex/test1.csv", [98.96] * 7),
    ("Test-2", "brodatz/test2.csv", [99.38, 99.23, 99.23, 99.23, 99.38, 99.38, 99.38]),
    ("Test-3, a subset: 23 of its 31 VisTex textures", "vistex/test3.csv", [98.59] * 7),
    ("Test-4", "brodatz/test4.csv", [100.0] * 7),
]


def ranklet_paper() -> None:
    rows = []
    for name, listing, published in PAPER:
        labels = data_folder() / listing
        result = gputex.evaluate(
            gputex.Images(labels.parent, labels=labels),
            gputex.Recipe("ranklet", 128),
            cv="loo",
            invariance=True,
            model={"scaling": "minmax", "gamma": 1},
        )
        counts, total = [result.correct, *result.invariance.values()], len(result.truth)
        rows += [[name, f"{result.correct}/{total}", *(f"{100 * count / total:.2f}" for count in counts)]]
        rows += [["the paper, on the whole set", "", *(f"{share:.2f}" for share in published)]]
    table(["set", "right", "original", "stretched", "gamma", "equalised", "90°", "180°", "270°"], rows)


def amt_paper() -> None:
    album, texture = data_folder() / "brodatz", np.arange(96) // 16
    with (album / "amt6.csv").open() as listing:
        images = np.array(
            [gputex.read_image(album / row["file"])[:256, :256] for row in csv.DictReader(listing)]
        )
    tiles = images.reshape(6, 4, 64, 4, 64).swapaxes(2, 3).reshape(96, 64, 64)

    def neighbours_right(mode: int, seed: int) -> int:
        scores = gputex.Tucker(4).fit_transform(
            gputex.amt(tiles, mode, range(1, 51), border="reflect", seed=seed)
        )
        return (
            texture[(cdist(scores, scores) + np.diag(np.full(96, np.inf))).argmin(axis=1)] == texture
        ).sum()

    means = [np.mean([neighbours_right(mode, seed) for seed in range(10)]) for mode in range(4)]
    table(["", *(f"Mode {mode}" for mode in range(4))], [["right of 96", *(f"{mean:.1f}" for mean in means)]])

    folder = data_folder() / "roughness"
    surfaces = gputex.Images(folder, labels=folder / "labels.csv", targets=["Ra"])
    features = {f"AMT Mode {mode}": gputex.AMTFeatures(mode) for mode in range(4)}
    features["co-occurrence moments, distance 5"] = gputex.GLCMFeatures((5,), statistics="moments")
    features["Haralick, distance 1"] = gputex.GLCMFeatures()
    rows = []
    for name, family in features.items():
        summary = gputex.evaluate(
            surfaces, gputex.Recipe(family), model={"n_components": 5}, degraded_copies=False
        ).summary()
        rows.append([name, *(f"{summary[score]:.3f}" for score in ("r", "rmse", "r2"))])
    table(["features", "r", "RMSE", "R²"], rows)


def local_binary_patterns(images: Sequence[np.ndarray]) -> np.ndarray:
    def histograms(image: np.ndarray) -> np.ndarray:
        codes = [
            (local_binary_pattern(image, p, r, "uniform")[r:-r, r:-r], p)
            for p, r in [(8, 1), (16, 2), (24, 3)]
        ]
        return np.concatenate(
            [np.bincount(c.astype(int).ravel(), minlength=p + 2) / c.size for c, p in codes]
        )

    with ThreadPoolExecutor() as pool:
        return np.array(list(pool.map(histograms, images)))


DESCRIPTORS: dict[str, Callable] = {
    "ordinal": gputex.OrdinalFeatures().transform,
    "the paper's 77": gputex.RankletFeatures().transform,
    "LBP": local_binary_patterns,
    "Haralick": lambda images: (
        gputex.GLCMFeatures((1, 2, 4), flatten=False).transform(images).mean(axis=2).reshape(len(images), -1)
    ),
}


def set_ups(name: str, columns: int) -> list[tuple[Callable, gputex.TextureSVC]]:
    """Ordinal features get the default. The others get each scaling, of which the best counts in every column."""
    if name == "ordinal":
        return [(np.asarray, gputex.make_classifier("ordinal")["svm"])]
    forms = [np.asarray, np.sqrt] if name == "LBP" else [np.asarray]
    return [
        (form, gputex.TextureSVC(blocks=blocks)) for form, blocks in product(forms, [None, np.zeros(columns)])
    ]


def descriptors() -> None:
    (photos, materials), album = kth_tips(), halves()
    shuffles = [StratifiedKFold(5, shuffle=True, random_state=seed) for seed in range(3)]
    kth, aside = [], set_aside(album.classes)
    groups = {"all": np.ones_like(aside), "set aside": aside}
    errors = {group: [] for group in groups}
    for name, describe in DESCRIPTORS.items():
        X, training, tests = (
            describe(photos),
            describe(album.training),
            [describe(tiles) for tiles in album.tests.values()],
        )
        right, wrong = [], []
        for form, svm in set_ups(name, X.shape[1]):
            right.append(
                np.mean([cross_val_predict(svm, form(X), materials, cv=cv) == materials for cv in shuffles])
            )
            fitted = clone(svm).fit(form(training), album.classes)
            wrong.append([fitted.predict(form(test)) != album.classes for test in tests])
        kth.append([name, X.shape[1], f"{100 * max(right):.2f}"])
        for group, members in groups.items():
            errors[group].append([name, *np.array(wrong)[..., members].sum(axis=2).min(axis=0)])
    table(["KTH-TIPS", "features", "right, %"], kth)
    for group, rows in errors.items():
        ratios = [
            "ordinal / LBP",
            *(f"{ours / theirs:.2f}" for ours, theirs in zip(rows[0][1:], rows[2][1:], strict=True)),
        ]
        table([f"errors in {groups[group].sum():,} tiles, {group}", *album.tests], [*rows, ratios])


TABLES = [
    ranklet_paper,
    rivals.ranklet_rivals,
    amt_paper,
    descriptors,
    few_labels.few_labels,
    trust.confidence,
    trust.guard_of_classes,
    trust.guard_of_numbers,
    trust.regression,
    robustness.another_camera,
    robustness.planted_copies,
    robustness.exposures,
    honesty.leaks,
    honesty.intervals_of_scores,
    honesty.intervals_of_predictions,
    honesty.regression_on_degradations,
    colour_and_segments.colour,
    colour_and_segments.micrographs,
    colour_and_segments.shares,
    colour_and_segments.segmentation,
    volumes.mr_cubes,
]

if __name__ == "__main__":
    logging.getLogger("gputex").setLevel(logging.ERROR)
    for make in TABLES:
        if not sys.argv[1:] or make.__name__ in sys.argv[1:]:
            make()
