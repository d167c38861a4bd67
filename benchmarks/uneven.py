"""Work that is not a stack of equal 8-bit tiles, against its nearest even kind, on one thread.

Usage: python -m benchmarks.uneven [NAME ...], where the names are those of the functions in `BENCHMARKS`.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

import gputex

from .common import duration, mosaic, processor, race, table, tiles, volumes

ONE = {"backend": "cpu", "n_jobs": 1}
Comparison = tuple[str, str, float, float]


def large_windows() -> Iterator[Comparison]:
    windows = (26, 32, 64, 128, 200, 256)
    usual, *others = race(
        *(partial(gputex.ranklet_transform, mosaic(1024), r, **ONE) for r in windows), rounds=3
    )
    for window, seconds in zip(windows[1:], others, strict=True):
        yield f"8-bit ranklet transform of 1024², window {window}", "window 26", seconds, usual


def ragged() -> Iterator[Comparison]:
    sizes, equal = np.random.default_rng(0).integers(50, 151, (300, 2)), tiles(300, 100)
    images = [
        tile[:rows, :columns].copy() for tile, (rows, columns) in zip(tiles(300, 150), sizes, strict=True)
    ]
    for features in (gputex.OrdinalFeatures(**ONE), gputex.GLCMFeatures(**ONE)):
        ours, theirs = race(partial(features.transform, images), partial(features.transform, equal), rounds=9)
        work = f"{features.family} features of images of 50 to 150 pixels, a pixel"
        yield work, "equal tiles", ours / sizes.prod(axis=1).sum(), theirs / equal.size


def masked_amt() -> Iterator[Comparison]:
    batch, (y, x) = tiles(64), np.indices((128, 128)) - 63.5
    discs = np.hypot(y, x) < np.linspace(56, 64, 64)[:, None, None]
    plain, *masked = race(
        *(partial(gputex.amt, batch, mask=mask, **ONE) for mask in (None, discs[-1], discs))
    )
    for work, seconds in zip(("under one mask for all tiles", "under a mask for each"), masked, strict=True):
        yield f"AMT {work}", "no mask", seconds / 64, plain / 64


def deep_intensities() -> Iterator[Comparison]:
    batch = tiles(256)
    deep = batch * np.uint16(256) + np.random.default_rng(0).integers(256, size=batch.shape, dtype=np.uint16)
    times = race(
        *(partial(gputex.intensity_features, images, value_range=(0, 1), **ONE) for images in (deep, batch)),
        rounds=9,
    )
    yield "intensity features of uint16", "uint8", times[0] / 256, times[1] / 256


def volume_maps() -> Iterator[Comparison]:
    (volume,) = volumes(1, 30)
    for name in ("ranklet", "glcm"):
        whole = partial(getattr(gputex, f"{name}_features"), volume, ndim=3, **ONE)
        times = race(partial(gputex.feature_map, volume, name, tile=13, ndim=3, **ONE), whole, rounds=3)
        yield f"{name} map of a 30³ volume, tile 13, stride 1", "its features", times[0], times[1]


def single_calls() -> Iterator[Comparison]:
    batch = tiles(500, 32)
    for work in (gputex.ranklet_features, gputex.ordinal_features):
        times = race(lambda work=work: [work(tile, **ONE) for tile in batch], partial(work, batch, **ONE))
        yield (
            f"one call of `{work.__name__}` on 32×32",
            "its share of a batch",
            times[0] / 500,
            times[1] / 500,
        )


BENCHMARKS = [large_windows, ragged, masked_amt, deep_intensities, volume_maps, single_calls]

if __name__ == "__main__":
    print(f"{processor()}\n")
    chosen = [benchmark for benchmark in BENCHMARKS if not sys.argv[1:] or benchmark.__name__ in sys.argv[1:]]
    rows = [
        [work, duration(ours), against, duration(theirs), f"{ours / theirs:.1f}×"]
        for benchmark in chosen
        for work, against, ours, theirs in benchmark()
    ]
    table(["work", "time", "against", "its time", "cost"], rows)
