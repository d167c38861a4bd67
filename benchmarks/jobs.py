"""What a job spends besides its features: on files, on rows that cannot be written in parallel, and on starting."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import imagecodecs
import numpy as np
import pyarrow.csv
from numpy.testing import assert_array_equal

import gputex
from gputex.features.ordinal.family import Ordinal

from .common import HEADER, Row, duration, print_row, processor, race, table, tiles
from .memory import write_large_tiff

TWO = gputex.Resources("cpu", 2)


def command(*args: object, **environment: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "gputex", *map(str, args)],
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )


def small_files(files: list[Path], output: Path) -> None:
    def decode_and_compute(some: list[Path]) -> np.ndarray:
        return gputex.ranklet_features(
            np.array([imagecodecs.png_decode(file.read_bytes()) for file in some]), backend="cpu", n_jobs=1
        )

    def alone() -> np.ndarray:
        with ThreadPoolExecutor(2) as pool:
            return np.concatenate(
                list(pool.map(decode_and_compute, (files[k : k + 128] for k in range(0, len(files), 128))))
            )

    job = partial(gputex.extract, files[0].parent, output, resources=TWO)
    whole = partial(command, "extract", files[0].parent, "-o", output, "--backend", "cpu", "--jobs", 2)
    called, run, bare = race(job, whole, alone)
    assert_array_equal(pyarrow.csv.read_csv(output).to_pandas().iloc[:, 5:], alone())
    print_row(
        Row("`gputex.extract`, 5,000 PNG tiles, two threads", "decoding and computing alone", called, bare)
    )
    print_row(Row("`gputex extract`, the same with its start-up", "the same", run, bare))


def cost_of_a_file(folder: Path) -> None:
    """On one thread, and without start-up."""
    pictures = tiles(3 * 4000, 64).reshape(-1, 3, 64, 64).transpose(0, 2, 3, 1)
    formats = {"jpg": imagecodecs.jpeg8_encode, "png": imagecodecs.png_encode, "tif": imagecodecs.tiff_encode}
    rows, one = [], gputex.Resources("cpu", 1)
    for suffix, encode in formats.items():
        (folder / suffix).mkdir(parents=True)
        for k, picture in enumerate(pictures):
            (folder / suffix / f"{k}.{suffix}").write_bytes(encode(np.ascontiguousarray(picture)))
        jobs = [
            partial(gputex.extract, folder / suffix, folder / "t.parquet", gputex.Recipe(name), resources=one)
            for name in ("ordinal", "glcm")
        ]
        rows.append([suffix, *(duration(seconds / len(pictures)) for seconds in race(*jobs, rounds=3))])
    print()
    table(["`extract`, for a colour file of 64×64", "ordinal", "Haralick"], rows)


def main_thread_seconds(source: Path, output: Path, tile: int | None) -> float:
    """For a row, with the best of some runs."""
    best = np.inf
    for _ in range(4):
        start = time.thread_time()
        rows = gputex.extract(source, output, gputex.Recipe("ordinal", tile), resources=TWO).rows
        best = min(best, (time.thread_time() - start) / rows)
    return best


def copying_seconds(path: Path, rows: int) -> float:
    """What the system takes for a row to copy a file's bytes to another, which CSV has one more thread for."""
    data, copy = path.read_bytes(), path.with_suffix(".copy")
    return race(partial(copy.write_bytes, data))[0] / rows


def serial_parts(folder: Path, pngs: Path) -> None:
    write_large_tiff(folder / "large.tif", 16384)
    real = gputex.ordinal_features(tiles(64), backend="cpu")
    with mock.patch.object(
        Ordinal, "compute", lambda _, __, images, *___: np.resize(real, (len(images), 936))
    ):
        rows = [
            [
                name,
                *(
                    duration(main_thread_seconds(source, folder / f"t.{suffix}", tile))
                    for suffix in ("csv", "parquet")
                ),
            ]
            for name, source, tile in [
                ("tiles of a TIFF", folder / "large.tif", 128),
                ("a PNG file for each", pngs, None),
            ]
        ]
    print()
    table(["the main thread's time for a row", "CSV", "Parquet"], rows)
    print(f"The thread that writes CSV takes {duration(copying_seconds(folder / 't.csv', 5000))} a row.")


def start_up(file: Path, folder: Path) -> None:
    run = partial(
        command, "extract", file, "-o", folder / "t.csv", "--backend", "cpu", NUMBA_CACHE_DIR=str(folder)
    )
    (first,), (later, helping) = race(run, rounds=1), race(run, partial(command, "--help"), rounds=3)
    print(
        f"`gputex --help`: {duration(helping)}. "
        f"`gputex extract` of one tile: {duration(first)} with an empty cache, then {duration(later)}."
    )


def main() -> None:
    print(f"{processor()}\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = [folder / f"png/{k:04}.png" for k in range(5000)]
        files[0].parent.mkdir()
        for file, tile in zip(files, tiles(len(files)), strict=True):
            file.write_bytes(imagecodecs.png_encode(tile))
        small_files(files, folder / "t.csv")
        cost_of_a_file(folder / "small")
        serial_parts(folder, folder / "png")
        start_up(files[0], folder)


if __name__ == "__main__":
    main()
