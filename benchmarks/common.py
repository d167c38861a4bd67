"""Real tiles, timing, and the table of results."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skimage.data
from scipy import ndimage

from gputex.core.blocks import ceil_div


class Row(NamedTuple):
    work: str
    against: str
    ours: float
    theirs: float
    """Seconds for one unit of the work."""


@cache
def photographs() -> np.ndarray:
    """(n, 512, 512) uint8: the Brodatz album if GPUTEX_DATA has it, else scikit-image's three textures."""
    if data := os.environ.get("GPUTEX_DATA"):
        from PIL import Image

        paths = sorted(Path(data, "data", "brodatz").glob("*.gif"))
        return np.array([np.asarray(Image.open(path).convert("L"))[:512, :512] for path in paths])
    return np.array([skimage.data.brick(), skimage.data.grass(), skimage.data.gravel()])


def tiles(count: int, side: int = 128) -> np.ndarray:
    """Tiles from random places, taken from each photograph in turn."""
    photos, corners = photographs(), np.random.default_rng(0).integers(513 - side, size=(count, 2))
    return np.array([photos[k % len(photos), y : y + side, x : x + side] for k, (y, x) in enumerate(corners)])


def mosaic(side: int) -> np.ndarray:
    across = ceil_div(side, 512)
    photos = photographs()[np.arange(across * across) % len(photographs())]
    return (
        photos.reshape(across, across, 512, 512).swapaxes(1, 2).reshape(across * 512, -1)[:side, :side].copy()
    )


def write_photograph(path: Path, height: int, width: int) -> None:
    """A colour JPEG of scikit-image's photographs side by side, each at its own resolution."""
    from PIL import Image

    photos = [
        getattr(skimage.data, name)()[:300, :450] for name in ("astronaut", "coffee", "chelsea", "rocket")
    ]
    patch = np.vstack([np.hstack(photos[:2]), np.hstack(photos[2:])])
    Image.fromarray(np.tile(patch, (ceil_div(height, 600), ceil_div(width, 900), 1))[:height, :width]).save(
        path, quality=92
    )


def race(*contestants: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's best time. They take turns, so that a slow spell of the machine hits all alike."""
    best = [np.inf] * len(contestants)
    for _ in range(rounds):
        for k, contestant in enumerate(contestants):
            start = time.perf_counter()
            contestant()
            best[k] = min(best[k], time.perf_counter() - start)
    return best


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    vectors = next(
        (name for name in ("avx512bw", "avx2") if name in fields.get("flags", "")), platform.machine()
    )
    name = fields.get("model name", platform.processor())
    return f"{name} (family {fields.get('cpu family')}, {vectors}), {os.cpu_count()} cores"


def duration(seconds: float) -> str:
    unit, factor = next(
        (u, f) for u, f in [("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)] if seconds * f >= 1 or u == "ns"
    )
    return f"{seconds * factor:.3g} {unit}"


def print_row(row: Row) -> None:
    ratio = row.theirs / row.ours
    shown = f"{ratio:.0f}" if ratio >= 10 else f"{ratio:.2f}"
    print(
        f"| {row.work} | {duration(row.ours)} | {row.against} | {duration(row.theirs)} | {shown}× |",
        flush=True,
    )


HEADER = "| work | gputex | against | its time | speed |\n|---|--:|---|--:|--:|"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def objects(count: int) -> tuple[np.ndarray, np.ndarray]:
    """An image, and labels for ellipses of 16 to 64 pixels."""
    across, random = ceil_div(count, int(np.sqrt(count))), np.random.default_rng(0)
    labels = np.zeros((64 * across,) * 2, np.int32)
    for k, (height, width) in enumerate(random.integers(16, 65, (count, 2))):
        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        labels[k // across * 64 :, k % across * 64 :][:height, :width][x * x + y * y <= 1.05] = k + 1
    return mosaic(len(labels)), labels


def volumes(count: int, side: int) -> np.ndarray:
    """Smoothed noise, as uint8."""
    field = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(count, side, side, side)), 1, axes=(1, 2, 3)
    )
    return (128 + 30 * field / field.std()).clip(0, 255).astype(np.uint8)
