"""Whether ordinary data can flatter a score, and whether intervals hold what they claim."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.stats import norm

import gputex
from gputex.evaluation.scores import Groups, class_scores, number_scores

from .common import table
from .trust import labelled, percent

_STUDIES = 1000


def _steel(count: int) -> list[np.ndarray]:
    return [np.uint8(np.rint(image)) for image in labelled("steel", "defect")[1][:: 360 // count][:count]]


def _noisy(pixels: np.ndarray, deviation: float, random: np.random.Generator) -> np.ndarray:
    return np.uint8(np.rint(pixels + random.normal(0, deviation, pixels.shape)).clip(0, 255))


def _leaky_sets(random: np.random.Generator) -> Iterator[tuple[str, Iterator[list[np.ndarray]], str]]:
    """Yield each set's name, the pictures of each of its specimens, and how their files are named."""

    def turned(image: np.ndarray) -> np.ndarray:
        return np.array(
            Image.fromarray(image).rotate(random.uniform(5, 45) * random.choice([-1, 1]), Image.BILINEAR)
        )

    def large() -> list[np.ndarray]:
        coarse = ndimage.gaussian_filter(random.normal(size=(1024, 1024)), random.uniform(0.5, 2))
        image = np.array(
            Image.fromarray(np.uint8((128 + 40 * coarse / coarse.std()).clip(0, 255))).resize((4160, 4160))
        )
        return [image, image[::-1], image[:, ::-1]]

    def flips(image: np.ndarray) -> list[np.ndarray]:
        return [np.rot90(side, k) for side in (image, image.T) for k in range(4)]

    def slices() -> list[np.ndarray]:
        volume = ndimage.gaussian_filter(random.normal(size=(8, 96, 96)), (0.4, *random.uniform(0.7, 3, 2)))
        return list(np.uint8((128 + 40 * volume / volume.std()).clip(0, 255)))

    steel = _steel(120)
    yield "copies turned by 5° to 45°", ([turned(image) for _ in range(3)] for image in steel), "{any}.png"
    yield "flipped copies of 17-megapixel TIFFs", (large() for _ in range(30)), "{any}.tif"
    yield (
        "eight flips, and those of a noisy copy",
        (flips(image) + flips(_noisy(image, 4, random)) for image in steel[::2]),
        "{any}.png",
    )
    yield "neighbouring slices, filed by specimen", (slices() for _ in range(80)), "core{specimen}/{part}.png"
    tiles = ([image[y : y + 100, x : x + 100] for y in (0, 100) for x in (0, 100)] for image in steel)
    yield "tiles named by their patient", tiles, "patient{specimen}_tile{part}.png"


def leaks() -> None:
    """The labels are meaningless, so an honest score is 50 %."""
    random = np.random.default_rng(0)
    rows = []
    for name, specimens, pattern in _leaky_sets(random):
        with tempfile.TemporaryDirectory() as scratch:
            for specimen, pictures in enumerate(specimens):
                label = str(random.integers(2))
                for part, pixels in enumerate(pictures):
                    path = Path(
                        scratch,
                        label,
                        pattern.format(any=random.integers(1 << 60), specimen=specimen, part=part),
                    )
                    path.parent.mkdir(parents=True, exist_ok=True)
                    if path.suffix == ".tif":
                        tifffile.imwrite(path, pixels, rowsperstrip=64)
                    else:
                        Image.fromarray(pixels).save(path, compress_level=1)
            unchecked = gputex.evaluate(
                gputex.Images(scratch, group="file"), near_copies=False, degraded_copies=False
            )
            result = gputex.evaluate(scratch, degraded_copies=False)
        rows.append(
            [
                name,
                percent(unchecked.balanced_accuracy),
                percent(result.balanced_accuracy),
                specimen + 1,
                result.independent.count,
            ]
        )
    table(["balanced accuracy, %", "each file on its own", "by default", "specimens", "groups found"], rows)


def simulated_study(
    random: np.random.Generator, groups: int, each: int, rare: float, is_mixed: bool
) -> dict[str, bool]:
    """Score a classifier whose true scores are known, and tell whether each interval holds its own.

    A sample's margin is normal, and a third of its variance is shared with its group. Unless the groups are mixed,
    each has one class. So is a third of the variance of a regression's error.
    """
    numbers = np.arange(groups).repeat(each)
    truth = np.zeros(len(numbers), bool)
    while not len(set(numbers[truth])) > 1 or truth.all():
        truth = random.random(len(numbers)) < rare if is_mixed else (random.random(groups) < rare)[numbers]
    errors = (random.normal(size=groups)[numbers] + 2**0.5 * random.normal(size=len(numbers))) / 3**0.5
    margins = errors + np.where(truth, 0.3, -1.3)
    probabilities = norm.cdf(np.column_stack([-margins, margins]))
    found = class_scores(truth * 1, (margins > 0) * 1, np.arange(2), probabilities, Groups(numbers), 1)
    sensitivity, specificity = norm.cdf([0.3, 1.3])
    true = {
        "accuracy": rare * sensitivity + (1 - rare) * specificity,
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "auc": norm.cdf(1.6 / 2**0.5),
    }
    values = 2 * random.normal(size=groups)[numbers]
    found |= number_scores(values, values + errors, Groups(numbers))
    true |= {"rmse": 1, "r": 2 / 5**0.5, "r2": 0.75}
    return {name: found[name].low <= value <= found[name].high for name, value in true.items()}


def intervals_of_scores() -> None:
    random = np.random.default_rng(0)
    rows = []
    for name, design in {
        "300 images, 7 % of a rare class": (300, 1, 0.07, False),
        "50 groups of 40, with 5 % of a rare class in all": (50, 40, 0.05, True),
        "60 groups of 10, a fifth of them of the rare class": (60, 10, 0.2, False),
        "20 groups of 25, half of each class": (20, 25, 0.5, False),
    }.items():
        studies = [simulated_study(random, *design) for _ in range(_STUDIES)]
        rows.append([name, *(percent(np.mean([study[score] for study in studies])) for score in studies[0])])
    table(
        [
            "95 % intervals that hold, %",
            "accuracy",
            "balanced",
            "sensitivity",
            "specificity",
            "AUC",
            "RMSE",
            "r",
            "R²",
        ],
        rows,
    )


def intervals_of_predictions() -> None:
    """Each of 200 studies trains on a few photographs, whole or in tiles, and predicts the others."""
    random = np.random.default_rng(0)
    rows = []
    for name, target in [("roughness", "Ra"), ("grains", "P50")]:
        _, images, y = labelled(name, target)
        y, images = (values[[min(image.shape) >= 200 for image in images]] for values in (y, images))
        features = gputex.make_regressor(["ordinal", "glcm"])
        for tiles in (1, 4):
            side = 200 if tiles == 1 else 100
            cut = [
                image[top : top + side, left : left + side]
                for image in images
                for top in range(0, 200, side)
                for left in range(0, 200, side)
            ]
            X, groups = features[:-1].fit_transform(np.uint8(cut)), np.arange(len(y)).repeat(tiles)
            rows.append([f"{name}, {'whole' if tiles == 1 else 'in 4 tiles'}"])
            for count in (5, 8, 15, 30):
                held = []
                for _ in range(200):
                    known = np.isin(groups, random.choice(len(y), count, replace=False))
                    low, high = (
                        features[-1]
                        .fit(X[known], y[groups][known], groups=groups[known])
                        .predict_interval(X[~known])
                    )
                    held.append(((low <= y[groups][~known]) & (y[groups][~known] <= high)).mean())
                rows[-1].append(percent(np.mean(held)))
    table(["90 % intervals that hold, %", "5 images", "8", "15", "30"], rows)


def regression_on_degradations() -> None:
    """The target is what degraded copies change. Half of 180 steel photographs train, and the others are predicted."""
    random = np.random.default_rng(0)
    changes = {
        "scale": lambda image, x: np.array(
            Image.fromarray(image).resize((128, 128), Image.BICUBIC, (0, 0, 200 / (1 + x), 200 / (1 + x)))
        ),
        "blur": lambda image, x: np.uint8(np.rint(ndimage.gaussian_filter(np.float32(image), 0.3 + 2 * x))),
        "noise": lambda image, x: _noisy(image, 12 * x, random),
    }
    kinds = {
        "steel": _steel(180),
        "one texture": [
            np.uint8((128 + 160 * ndimage.gaussian_filter(random.normal(size=(200, 200)), 1.5)).clip(0, 255))
            for _ in range(180)
        ],
    }
    errors = defaultdict(list)
    for kind, originals in kinds.items():
        for name, change in changes.items():
            y = random.random(len(originals))
            images = list(map(change, originals, y))
            for degraded in (False, True):
                model = gputex.ImageRegressor(degraded_copies=degraded, guard=False).fit(images[::2], y[::2])
                errors[f"{name} of {kind}"].append(
                    f"{np.sqrt(np.mean((model.predict(images[1::2]) - y[1::2]) ** 2)):.4f}"
                )
    table(
        ["RMSE, of a target from 0 to 1", "without degraded copies", "by default"],
        [[name, *both] for name, both in errors.items()],
    )
