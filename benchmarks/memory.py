"""The peak memory of large jobs, each in a process of its own. It writes about 3 GB to the temporary folder."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

import gputex
from gputex.core.blocks import ceil_div

from .common import mosaic, processor, tiles, write_photograph

# A process inherits its parent's high-water mark in getrusage, so each reads its own from /proc.
MEASURED = """
import atexit, pathlib
from gputex.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
main()
"""


def measure(what: str, *args: object) -> None:
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *map(str, args), "--backend", "cpu"], check=True, capture_output=True
    )
    print(
        f"| {what} | {int(done.stdout.split()[-1]) * 1024 / 1e6:.0f} MB | {time.perf_counter() - start:.0f} s |",
        flush=True,
    )


def write_large_tiff(path: Path, side: int) -> None:
    pattern = mosaic(4096)
    corners = np.ndindex(ceil_div(side, 256), ceil_div(side, 256))
    blocks = (pattern[y * 256 % 4096 :, x * 256 % 4096 :][:256, :256] for y, x in corners)
    tifffile.imwrite(
        path,
        blocks,
        shape=(side, side),
        dtype=np.uint8,
        tile=(256, 256),
        compression="zlib",
        compressionargs={"level": 1},
    )


def write_many_bands(path: Path) -> None:
    pattern, gains = mosaic(2048), np.arange(1, 201, dtype=np.uint16)
    blocks = (pattern[y * 128 :, x * 128 :][:128, :128, None] * gains for y, x in np.ndindex(16, 16))
    layout = {"photometric": "minisblack", "planarconfig": "contig", "tile": (128, 128)}
    tifffile.imwrite(path, blocks, shape=(2048, 2048, 200), dtype=np.uint16, **layout)


def main() -> None:
    print(f"{processor()}\n\n| job | peak memory | time |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        scratch, encoded = Path(name), [imagecodecs.png_encode(tile) for tile in tiles(5000)]
        for k in range(50_000):
            (scratch / f"png/{k // 5000}").mkdir(parents=True, exist_ok=True)
            (scratch / f"png/{k // 5000}/{k}.png").write_bytes(encoded[k % 5000])
        measure(
            "`extract`, one file (compiles the kernels if need be)",
            "extract",
            scratch / "png/0/0.png",
            "-o",
            scratch / "t.csv",
        )
        for suffix in ("csv", "parquet"):
            for count, folder in [("5,000", "png/0"), ("50,000", "png")]:
                measure(
                    f"`extract`, {count} PNG tiles to .{suffix}",
                    "extract",
                    scratch / folder,
                    "-o",
                    scratch / f"t.{suffix}",
                )
        write_large_tiff(large := scratch / "large.tif", 20_000)
        measure(
            "`extract --tile 128`, a 20,000×20,000 tiled TIFF",
            "extract",
            large,
            "-o",
            scratch / "t.csv",
            "--tile",
            128,
        )
        haralick = ["--features", "glcm", "--tile", 32, "--stride", 16]
        measure(
            "`map`, the same file, Haralick, tile 32, stride 16",
            "map",
            large,
            "-o",
            scratch / "m.tif",
            *haralick,
        )
        write_many_bands(cube := scratch / "cube.tif")
        bands = ["--channel", "all", "--features", "glcm", "--tile", 32]
        measure(
            "`extract --tile 32`, Haralick on 200 bands of 2048×2048, 1.7 GB",
            "extract",
            cube,
            "-o",
            scratch / "t.parquet",
            *bands,
        )
        measure(
            "`map`, the same with stride 32", "map", cube, "-o", scratch / "m.tif", "--stride", 32, *bands
        )
        for k in range(8):
            (scratch / f"classes/{k % 2}").mkdir(parents=True, exist_ok=True)
            write_photograph(scratch / f"classes/{k % 2}/{k}.jpg", 200 + 50 * k, 300)
        write_photograph(photo := scratch / "photo.jpg", 8660, 11548)
        gputex.train(scratch / "classes", model := scratch / "m.gputex", resources=gputex.Resources("cpu"))
        measure("`predict`, a 100-megapixel colour JPEG", "predict", model, photo, "-o", scratch / "t.csv")


if __name__ == "__main__":
    main()
