"""The tables of docs/accuracy.md on colour and on segmentation."""

import tempfile
from itertools import product
from pathlib import Path
from time import perf_counter

import imagecodecs
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import jaccard_score

import gputex

from .albums import data_folder
from .common import table
from .mosaics import mosaic_of

# None of these sets took part in choosing the defaults.
MOSAICS = {
    "Brodatz, coarse": "brodatz/D101.gif D18.gif D28.gif D87.gif D56.gif",
    "Brodatz, coarse too": "brodatz/D20.gif D1.gif D46.gif D104.gif D3.gif",
    "Brodatz, fine": "brodatz/D4.gif D17.gif D29.gif D82.gif D85.gif",
    "VisTex, coarse": "vistex/Flowers.0005.png Leaves.0003.png Food.0006.png Brick.0004.png Fabric.0013.png",
    "VisTex, mixed": "vistex/Leaves.0008.png Water.0005.png Tile.0004.png Fabric.0007.png Wood.0002.png",
}


def colour() -> None:
    rows = []
    for name in ("multiband", "coloured-brodatz"):
        with tempfile.TemporaryDirectory() as scratch:
            halves = Path(scratch, "left"), Path(scratch, "right")
            for path in data_folder().glob(f"colour/{name}/*.png"):
                for folder, half in zip(
                    halves, np.hsplit(gputex.read_image(path, channel="all"), 2), strict=True
                ):
                    folder.mkdir(exist_ok=True)
                    (folder / path.name).write_bytes(imagecodecs.png_encode(np.ascontiguousarray(half)))
            results = [
                gputex.evaluate(training, gputex.Recipe(tile=64, colour=in_colour), test=test)
                for training, test in (halves, halves[::-1])
                for in_colour in (False, True)
            ]
        rows.append([name, *(f"{100 * result.accuracy:.1f}" for result in results)])
    table(["", "left to right: luma", "`--colour`", "right to left: luma", "`--colour`"], rows)


def _matched(labels: np.ndarray, truth: np.ndarray) -> float:
    """The share that is right once each cluster is given its best class, one to one."""
    counts = np.zeros((labels.max() + 1, truth.max() + 1), int)
    np.add.at(counts, (labels, truth), 1)
    return counts[linear_sum_assignment(-counts)].sum() / truth.size


def _forest(image: np.ndarray, scribbles: np.ndarray) -> np.ndarray:
    features, painted = multiscale_basic_features(image, sigma_min=1, sigma_max=16), scribbles > 0
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(features[painted], scribbles[painted])
    return forest.predict(features.reshape(image.size, -1)).reshape(image.shape)


def _standardised_features(image: np.ndarray) -> np.ndarray:
    features = multiscale_basic_features(
        (image - image.mean()) / image.std(), sigma_min=1, sigma_max=16, workers=1
    )
    return features.reshape(image.size, -1)


def _forest_on_micrographs(folder: Path, masks: Path) -> tuple[float, float]:
    """Its mean IoU on the test images, and its seconds to label a megapixel on one core."""
    random, X, y = np.random.default_rng(0), [], []
    for path in sorted(masks.iterdir()):
        paint = gputex.read_image(path).ravel()
        chosen = random.permutation(np.flatnonzero(paint))[:12_000]
        X.append(_standardised_features(gputex.read_image(folder / "train" / path.name))[chosen])
        y.append(paint[chosen])
    forest = RandomForestClassifier(50, max_depth=10, random_state=0).fit(
        np.concatenate(X), np.concatenate(y)
    )
    tests, start = sorted((folder / "test").iterdir()), perf_counter()
    found = np.concatenate(
        [forest.predict(_standardised_features(gputex.read_image(path))) for path in tests]
    )
    seconds = 1e6 * (perf_counter() - start) / len(found)
    truth = np.concatenate([gputex.read_image(folder / "test-truth" / path.name).ravel() for path in tests])
    return jaccard_score(truth, found, average="macro"), seconds


def micrographs() -> None:
    rows = []
    for name, (way, masks) in product(
        ("superalloy", "oxide"), [("scribbles", "strokes"), ("labelled", "truth")]
    ):
        folder = data_folder() / "micrographs" / name
        with tempfile.TemporaryDirectory() as scratch:
            model = gputex.segment_folder(folder / "train", scratch, **{way: folder / f"train-{masks}"}).model
            result = gputex.segment_folder(folder / "test", scratch, model=model, truth=folder / "test-truth")
            start = perf_counter()
            for image in result.images:
                gputex.segment_image(
                    folder / "test" / image.file,
                    Path(scratch, "a.tif"),
                    model=model,
                    resources=gputex.Resources("cpu", 1),
                )
            seconds = 1e6 * (perf_counter() - start) / sum(sum(image.areas) for image in result.images)
        iou, forest_seconds = _forest_on_micrographs(folder, folder / f"train-{masks}")
        assert result.scores.images == len(result.images)
        error = 100 * max(result.scores.absolute_area_error.values())
        figures = [
            model.stored().reach_in_pixels,
            f"{result.scores.mean_iou:.2f}",
            f"{iou:.2f}",
            f"{error:.1f}",
            f"{seconds:.2f}",
            f"{forest_seconds:.2f}",
        ]
        rows.append([f"{name}, `--{way}`", *figures])
    table(
        ["", "reach", "mean IoU", "the forest's", "worst area, points off", "s a megapixel", "the forest's"],
        rows,
    )


def _porous(
    seed: int, share: float, size: float, levels: tuple[int, int], noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a simulated picture in which pores or grains take this share, and where those lie."""
    random = np.random.default_rng(seed)
    field = gaussian_filter(random.normal(size=(384, 384)), size)
    truth = field > np.quantile(field, 1 - share)
    return gaussian_filter(np.where(truth, *levels[::-1]).astype(float), 0.8) + random.normal(
        0, noise, truth.shape
    ), truth


def shares() -> None:
    rows = []
    for name, kind in {
        "small dark pores": (2.5, (170, 70), 14),
        "large bright grains": (11, (60, 130), 9),
        "faint pores in noise": (5, (130, 95), 16),
    }.items():
        images, truths = zip(*(_porous(seed, 0.2, *kind) for seed in range(3)), strict=True)
        strokes = (1 + truths[0]) * (np.arange(384)[:, None] % 48 == 20)
        models = (
            gputex.ImageSegmenter().fit(images, truths, labelled=True),
            gputex.ImageSegmenter().fit(images[:1], [strokes]),
        )
        errors = [
            [
                abs(
                    (model.predict(gain * _porous(9, share, *kind)[0] + offset) == model.classes_[1]).mean()
                    - share
                )
                for share, (gain, offset) in product(
                    (0, 0.01, 0.05, 0.4, 0.6, 0.8, 0.9), [(1, 0), (0.5, 40), (30, 900)]
                )
            ]
            for model in models
        ]
        rows.append([name, *(f"{100 * max(some):.1f}" for some in errors)])
    table(["worst error of a share, in points", "`--labelled`", "`--scribbles`"], rows)


def segmentation() -> None:
    mosaics = {
        "`mosaic`": [
            gputex.read_image(data_folder() / f"mosaic/{name}.png")
            for name in ("image", "truth", "scribbles")
        ]
    }
    for seed, (name, files) in enumerate(MOSAICS.items()):
        album, _, names = files.partition("/")
        textures = [gputex.read_image(data_folder() / album / file) for file in names.split()]
        mosaics |= {
            name + ", equalised" * equalised: mosaic_of(textures, seed, equalised)
            for equalised in (False, True)
        }
    rows = []
    for name, (image, truth, scribbles) in mosaics.items():
        shares = (
            (gputex.segment(image, scribbles=scribbles) == truth).mean(),
            (_forest(image, scribbles) == truth).mean(),
            _matched(gputex.segment(image, classes=5), truth),
        )
        rows.append([name, *(f"{100 * share:.1f}" for share in shares)])
    table(["pixels right, %", "`--scribbles`", "scikit-image and a forest", "`--classes 5`"], rows)
