"""The whole jobs that the GPU benchmark times, on TIFF files."""

import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet
import tifffile
from scipy import ndimage

import gputex

from .common import photographs, tiles
from .gpu_work import Sizes, Work

_PREDICTED = {"tolerance": 2e-3, "may_differ": 1e-3}
"""A model of many samples is in single precision, and a card sums in another order. Confidences then differ by 4e-4."""

_LEARNT = {"tolerance": 0.02, "may_differ": 0.01}
"""Two fits stop at different places within the solver's tolerance."""


def _write_classes(folder: Path, sizes: Sizes) -> int:
    """Write three classes from the upper halves of three photographs, with no tile twice. Return how many tiles."""
    random, side = np.random.default_rng(0), sizes.tile_of_jobs * sizes.tiles_across_a_file
    for number, photo in enumerate(photographs()[:3]):
        (folder / f"class{number}").mkdir(parents=True)
        large = np.pad(photo[:256], (0, side), "symmetric")
        for k in range(sizes.files_a_class):
            top, left = random.integers(256, size=2)
            noise = random.integers(4, size=(side, side), dtype=np.uint8)
            tifffile.imwrite(
                folder / f"class{number}" / f"{k}.tif", large[top : top + side, left : left + side] ^ noise
            )
    return 3 * sizes.files_a_class * sizes.tiles_across_a_file**2


def _held_out_answers(tile: int, model: gputex.ImageClassifier) -> np.ndarray:
    """Return a model's probabilities on the photographs' lower halves. Its arrays may be turned, so they say less."""
    corners = [(top, left) for top in range(256, 513 - tile, 64) for left in range(0, 513 - tile, 64)]
    unseen = [
        photo[top : top + tile, left : left + tile] for photo in photographs()[:3] for top, left in corners
    ]
    return model.stored().fitted.predict(gputex.ordinal_features(np.array(unseen), backend="cpu"))[
        "probabilities"
    ]


def _table_values(path: Path) -> np.ndarray:
    """Return all its cells as numbers, with a checksum for each text."""
    columns = (column.to_numpy() for column in pyarrow.parquet.ParquetFile(path).read().columns)
    return np.array(
        [[zlib.crc32(text.encode()) for text in c] if c.dtype == object else c for c in columns], float
    )


def _extract(images: Path, recipe: gputex.Recipe, backend: str) -> Path:
    gputex.extract(
        images, table := images.with_name("table.parquet"), recipe, resources=gputex.Resources(backend)
    )
    return table


def _predict(model: Path, images: Path, backend: str) -> Path:
    gputex.predict(
        model, images, table := images.with_name("table.parquet"), resources=gputex.Resources(backend)
    )
    return table


def _predict_by_command(model: Path, image: Path, is_cold: bool, backend: str) -> Path:
    words = ["predict", model, image, "-o", table := model.with_name("table.parquet"), "--backend", backend]
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(["CUPY_CACHE_DIR", "NUMBA_CACHE_DIR"] * is_cold, empty)
        subprocess.run(
            [sys.executable, "-m", "gputex", *words],
            env=os.environ | caches,
            check=True,
            stderr=subprocess.DEVNULL,
        )
    return table


def _on_tiles(sizes: Sizes, scratch: Path) -> Iterator[Work]:
    photos, recipe = scratch / "photos", gputex.Recipe("ordinal", sizes.tile_of_jobs)
    count, model = _write_classes(photos, sizes), scratch / "cpu.gputex"

    def train(backend: str) -> gputex.ImageClassifier:
        return gputex.train(
            photos, scratch / f"{backend}.gputex", recipe, resources=gputex.Resources(backend)
        ).model

    def evaluate(backend: str) -> np.ndarray:
        """The files of a class all show one photograph, and are to be tested on each other all the same."""
        return gputex.evaluate(
            photos, recipe, near_copies=False, resources=gputex.Resources(backend)
        ).probabilities

    ranklets = gputex.Recipe(gputex.RankletFeatures(*[(4,)] * (recipe.tile < 64)), recipe.tile)
    yield Work(
        "`extract`, ordinal, tiles of TIFF files",
        partial(_extract, photos, recipe),
        count,
        values=_table_values,
    )
    yield Work(
        "`extract`, ranklet, the same", partial(_extract, photos, ranklets), count, values=_table_values
    )
    yield Work(
        "`train`, ordinal, the same", train, count, values=partial(_held_out_answers, recipe.tile), **_LEARNT
    )
    yield Work("`evaluate`, the same", evaluate, count, is_timed_once=True, **_LEARNT)
    yield Work(
        "`predict`, the same", partial(_predict, model, photos), count, values=_table_values, **_PREDICTED
    )
    for name, is_cold in [("no compiled kernel", True), ("its kernels compiled", False)]:
        run = partial(_predict_by_command, model, photos / "class0" / "0.tif", is_cold)
        name = f"the command `predict` on one file, with {name}"
        yield Work(
            name, run, sizes.tiles_across_a_file**2, values=_table_values, is_timed_once=is_cold, **_PREDICTED
        )


def _on_small_files(sizes: Sizes, scratch: Path) -> Iterator[Work]:
    (folder := scratch / "small").mkdir()
    side = min(sizes.tile_of_jobs, 64)
    for number, tile in enumerate(tiles(sizes.small_files, side)):
        tifffile.imwrite(folder / f"{number}.tif", tile)
    run = partial(_extract, folder, gputex.Recipe("ordinal"))
    yield Work(f"`extract`, ordinal, files of {side}×{side}", run, sizes.small_files, values=_table_values)


def _segmenting(sizes: Sizes, scratch: Path) -> Iterator[Work]:
    random, side = np.random.default_rng(0), sizes.segmented_side
    truth = ndimage.gaussian_filter(random.standard_normal((side, side), np.float32), 4) > 0
    image = (100 + 40 * truth + 15 * random.standard_normal(truth.shape, np.float32)).astype(np.uint8)
    paths = [scratch / name for name in ("alloy.tif", "part.tif", "truth.tif", "labels.tif")]
    for path, pixels in zip(paths, [image, image[:512, :512], truth[:512, :512] + np.uint8(1)], strict=False):
        tifffile.imwrite(path, pixels)
    model = gputex.segment_image(
        paths[1], paths[3], labelled=paths[2], resources=gputex.Resources("cpu")
    ).model

    def segment(backend: str) -> Path:
        gputex.segment_image(paths[0], paths[3], model=model, resources=gputex.Resources(backend))
        return paths[3]

    yield Work(f"`segment`, an image of {side}²", segment, 1, values=tifffile.imread, may_differ=1e-3)


def job_work(sizes: Sizes, scratch: Path) -> Iterator[Work]:
    for works in (_on_tiles, _on_small_files, _segmenting):
        yield from works(sizes, scratch)
