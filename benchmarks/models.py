"""Training and prediction against the release 86f4303."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np

from .albums import album, data_folder
from .common import HEADER, Row, print_row, processor
from .memory import MEASURED
from .release import RELEASE, ROOT, released_package

PREDICTING = """
import sys, time, numpy, gputex
model, tiles = gputex.load_model(sys.argv[1]), numpy.load(sys.argv[2])
features = gputex.OrdinalFeatures().transform(tiles)
svm = gputex.make_classifier("ordinal")["svm"].fit(features[::2], numpy.arange(len(tiles) // 2) // 8)
for predict, samples in [(svm.predict, features[1::2]), (model.predict, tiles[1::2])]:
    predict(samples[:50])
    start = time.perf_counter()
    predict(samples)
    print((time.perf_counter() - start) / len(samples))
"""


def run(package: Path, script: str, *args: object) -> tuple[float, list[float]]:
    """The time that a script takes with the gputex in a folder, and the numbers that it prints."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, args)],
        cwd=package,
        env=os.environ | {"GPUTEX_BACKEND": "cpu"},
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start, [float(word) for word in done.stdout.split()]


def many_classes(folder: Path) -> None:
    """500 patches of the album, each of 16 tiles of 32 pixels. Every second tile is saved for training."""
    patches = [
        image[y : y + 128, x : x + 128] for y in (0, 192, 384) for x in (0, 192, 384) for image in album()
    ]
    tiles = np.array(patches[:500]).reshape(500, 4, 32, 4, 32).swapaxes(2, 3).reshape(500, 16, 32, 32)
    np.save(folder / "tiles.npy", tiles.reshape(-1, 32, 32))
    (folder / "classes").mkdir()
    for k, own in enumerate(tiles):
        (folder / f"classes/{k}.png").write_bytes(imagecodecs.png_encode(np.vstack(own[::2])))


def main() -> None:
    print(f"{processor()}\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as scratch, released_package() as old:
        folder = Path(scratch)
        many_classes(folder)
        model, predicting, training = folder / "model.gputex", [], []
        for package in (ROOT, old):
            run(
                package, MEASURED, "train", folder / "classes", "--tile", 32, "-o", model
            )  # also compiles the kernels
            predicting.append(run(package, PREDICTING, model, folder / "tiles.npy")[1])
            training.append(
                run(package, MEASURED, "train", data_folder() / "brodatz", "--tile", 24, "-o", model)
            )
    (ours, (kilobytes,)), (theirs, _) = training
    print_row(
        Row(
            f"`train`, 30,420 tiles of 45 classes, in {kilobytes * 1024 / 1e9:.2f} GB",
            RELEASE,
            ours,
            theirs,
            4,
        )
    )
    svm, whole = zip(*predicting, strict=True)
    print_row(Row("`TextureSVC.predict` among 500 classes, a sample", RELEASE, *svm, 10))
    print_row(Row("`Model.predict`: the same with features, confidence and guard", RELEASE, *whole, None))


if __name__ == "__main__":
    main()
