"""The time and memory of the commands that learn, and the SVM beside scikit-learn's."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.svm import SVC

import gputex

from .albums import data_folder, halves
from .common import HEADER, Row, print_row, processor, race
from .memory import measure


def against_scikit_learn() -> None:
    """Both have the same kernel and penalty, and no scaling."""
    tiles = halves()
    X, test = (gputex.ordinal_features(some) for some in (tiles.training, tiles.tests["plain"]))
    svms = gputex.TextureSVC(gamma=0.5, scaling="none"), SVC(C=100, gamma=0.5)
    print(HEADER)
    work = f"fitting {len(X):,} tiles of 77 classes"
    print_row(Row(work, "`SVC`", *race(*(partial(svm.fit, X, tiles.classes) for svm in svms), rounds=2)))
    assert (svms[0].predict(test) == svms[1].predict(test)).mean() > 0.999
    print_row(
        Row("predicting as many", "`SVC`", *race(*(partial(svm.predict, test) for svm in svms), rounds=2))
    )


def write_tenfold(folder: Path) -> None:
    """EuroSAT's patches, each with noise of its own in ten versions; as one sheet for each class and version."""
    random = np.random.default_rng(0)
    for kind in (path for path in (data_folder() / "eurosat").iterdir() if path.is_dir()):
        patches = np.array([np.asarray(Image.open(path)) for path in sorted(kind.iterdir())])
        (folder / kind.name).mkdir(parents=True)
        for k, part in enumerate(np.split(patches, 10)):
            versions = np.hstack([np.vstack(np.rot90(part, turn, axes=(1, 2))) for turn in range(10)])
            noisy = (versions + random.normal(0, 2, versions.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(noisy).save(folder / kind.name / f"{k}.png", compress_level=1)


def commands() -> None:
    print("\n| command | peak memory | time |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        scratch, patches = Path(name), data_folder() / "eurosat"
        model = ("-o", scratch / "m.gputex")
        measure(
            "`train --tile 24`, 30,420 Brodatz tiles",
            "train",
            data_folder() / "brodatz",
            "--tile",
            24,
            *model,
        )
        plain = ("--no-degraded-copies", "--no-near-copies")
        measure(
            "`train --colour`, 8,000 patches, without copies", "train", patches, "--colour", *plain, *model
        )
        measure("the same with them, as by default", "train", patches, "--colour", *model)
        measure("`evaluate --colour`", "evaluate", patches, "--colour")
        predict = ("predict", "-o", scratch / "t.csv", model[1])
        measure(
            f"`predict` of all, with a model of {model[1].stat().st_size / 1e6:.0f} MB", *predict, patches
        )
        measure("`predict` of one", *predict, next(patches.glob("*/*")))
        write_tenfold(scratch / "tenfold")
        measure(
            "`train --colour`, 80,000 patches", "train", scratch / "tenfold", "--tile", 64, "--colour", *model
        )


if __name__ == "__main__":
    print(processor(), end="\n\n")
    against_scikit_learn()
    commands()
