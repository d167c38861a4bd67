"""Every family on every kind of input, from Python and from the command, on all cores.

Usage: python -m benchmarks.matrix [python | command]
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

import gputex

from .common import mosaic, objects, processor, race, table, tiles, volumes

FAMILIES = ("ordinal", "ranklet", "glcm", "amt", "intensity", "firstorder", "ibsi")
DISC = np.hypot(*np.indices((128, 128)) - 63.5) < 64


def _deep(images: np.ndarray) -> np.ndarray:
    return images * np.uint16(256) + np.random.default_rng(0).integers(
        256, size=images.shape, dtype=np.uint16
    )


def _in_python(name: str) -> Iterator[tuple[str, int, Callable[[], object]]]:
    """Each kind of input, with its number of pixels."""
    work, batch = gputex.amt if name == "amt" else getattr(gputex, f"{name}_features"), tiles(64)
    ranged = {"value_range": (0, 65535)} if name in ("glcm", "amt", "intensity") else {}
    yield "tiles", batch.size, partial(work, batch)
    yield "one image", batch.size, partial(work, mosaic(1024))
    yield "16 bits", batch.size, partial(work, _deep(batch), **ranged)
    yield "floats", batch.size, partial(work, _deep(batch).astype(np.float32) + 0.5, **ranged)
    yield "masks", batch.size, partial(work, batch, mask=DISC)
    image, labels = objects(400)
    yield "objects", np.count_nonzero(labels), partial(gputex.region_features, image, labels, name)
    yield "map", 13 * 13 * 64 * 64, partial(gputex.feature_map, mosaic(256), name, tile=64, stride=16)
    yield "volumes", 2 * 64**3, partial(work, volumes(2, 64), ndim=3)


def from_python() -> None:
    rows = []
    for name in FAMILIES:
        kinds, pixels, works = zip(*_in_python(name), strict=True)
        rows.append(
            [
                name,
                *(
                    f"{1e9 * seconds / count:.3g}"
                    for seconds, count in zip(race(*works, rounds=3), pixels, strict=True)
                ),
            ]
        )
    table(["ns a pixel of a sample, from Python", *kinds], rows)


def _commands(folder: Path) -> dict[str, list[object]]:
    batch, (image, labels) = tiles(500), objects(1000)
    kinds = {
        "tiles": batch,
        "16 bits": _deep(batch),
        "floats": batch / np.float32(255),
        "volumes": volumes(8, 64),
    }
    for kind, images in (kinds | {"masks": [DISC.view(np.uint8)] * len(batch)}).items():
        (folder / kind).mkdir()
        for k, pixels in enumerate(images):
            tifffile.imwrite(folder / kind / f"{k}.tif", pixels)
    for name, pixels in [
        ("large", mosaic(2896)),
        ("image", image),
        ("labels", labels),
        ("small", mosaic(768)),
    ]:
        tifffile.imwrite(folder / f"{name}.tif", pixels)
    extract = ["extract", "-o", "table.parquet"]
    return {
        "tiles": [*extract, "tiles"],
        "one image": [*extract, "large.tif"],
        "16 bits": [*extract, "16 bits"],
        "floats": [*extract, "floats"],
        "masks": [*extract, "tiles", "--masks", "masks"],
        "objects": [*extract, "image.tif", "--masks", "labels.tif"],
        "map": ["map", "small.tif", "--tile", "64", "--stride", "16", "-o", "map.tif"],
        "volumes": [*extract, "volumes", "--volume", "--spacing", "native"],
    }


def from_the_command() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        commands, rows = _commands(Path(scratch)), []
        for name in FAMILIES:
            lines = (
                [sys.executable, "-m", "gputex", *words, "--features", name] for words in commands.values()
            )
            runs = (
                partial(subprocess.run, line, cwd=scratch, check=True, capture_output=True) for line in lines
            )
            rows.append([name, *(f"{seconds:.1f}" for seconds in race(*runs, rounds=1))])
    table(["seconds for the command", *commands], rows)


if __name__ == "__main__":
    print(f"{processor()}\n")
    for way, measure in [("python", from_python), ("command", from_the_command)]:
        if sys.argv[1:] in ([], [way]):
            measure()
