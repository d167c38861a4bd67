"""gputex's CPU backend and its peers, side by side. Every pair of results is checked to agree.

Usage: python -m benchmarks.speed [NAME ...], where the names are those of the functions in `BENCHMARKS`.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version

import mahotas.features
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata
from skimage.feature import graycomatrix

import gputex
from gputex.features.ranklet.settings import WINDOWS

from .common import HEADER, Row, mosaic, print_row, processor, race, tiles

ONE = {"backend": "cpu", "n_jobs": 1}
ALL = {"backend": "cpu"}
MAHOTAS_ORDER = [0, 3, 2, 1]


def ranks_of_all_crops(tile: np.ndarray) -> list[np.ndarray]:
    return [rankdata(sliding_window_view(tile, (w, w)).reshape(-1, w * w), axis=1) for w in WINDOWS]


def ranklets() -> Iterator[Row]:
    eight_bits = tiles(180)
    # The deeper tiles get bits of their own, as a real sensor's have.
    deep = eight_bits.astype(np.uint16) * 256 + np.random.default_rng(0).integers(
        256, size=eight_bits.shape, dtype=np.uint16
    )
    for batch in (eight_bits, deep, (deep / 65535).astype(np.float32)):
        for w, ranks in zip(WINDOWS, ranks_of_all_crops(batch[0]), strict=True):
            counts = 2 * ranks[:, np.arange(w * w) % w < w // 2].sum(axis=1) - w * w * (w * w + 1) // 2
            assert_array_equal(gputex.ranklet_transform(batch[0], w, counts=True, **ONE)[0].ravel(), counts)
        assert_allclose(
            gputex.ranklet_features(batch[0], **ONE),
            gputex.ranklet_features(batch[0], backend="numpy"),
            atol=1e-9,
        )
        ours, theirs = race(
            partial(gputex.ranklet_features, batch, **ONE),
            lambda b=batch: [ranks_of_all_crops(t) for t in b[:2]],
            rounds=5,
        )
        yield Row(
            f"77 ranklet features, {batch.dtype}, one thread",
            "`rankdata` over all crops",
            ours / len(batch),
            theirs / 2,
        )


def threads() -> Iterator[Row]:
    batch = tiles(1024)
    one, two = (partial(gputex.ranklet_features, batch, backend="cpu", n_jobs=n) for n in (1, 2))
    assert_array_equal(one(), two())
    yield Row("the same, uint8, two threads", "one thread", *(t / 1024 for t in race(two, one)))


def large() -> Iterator[Row]:
    side = 4096
    for name in ("ranklet", "ordinal"):
        work, image, batch = (
            partial(getattr(gputex, f"{name}_features"), **ONE),
            mosaic(side),
            tiles(side * side // 128**2),
        )
        times = race(partial(work, image), partial(work, batch))
        yield Row(
            f"{name} features of one 4096×4096 image, a pixel, one thread",
            "tiles",
            *(t / side**2 for t in times),
        )


def cooccurrence() -> Iterator[Row]:
    batch, angles = tiles(512) // 8, np.arange(4) * np.pi / 4
    ours = partial(gputex.cooccurrence, batch, [(0, 1), (1, 1), (1, 0), (1, -1)], 32, **ONE)

    def theirs() -> list[np.ndarray]:
        return [graycomatrix(tile, [1], angles, 32) for tile in batch]

    assert_array_equal(ours(), np.moveaxis(np.array(theirs())[:, :, :, 0], 3, 1))
    yield Row(
        "co-occurrence counts, 4 offsets, 32 levels, one thread",
        "`graycomatrix`",
        *(t / 512 for t in race(ours, theirs, rounds=25)),
    )


def haralick_of(levels: np.ndarray) -> np.ndarray:
    return mahotas.features.haralick(levels, use_x_minus_y_variance=True)[MAHOTAS_ORDER]


def quantised(images: np.ndarray) -> np.ndarray:
    return np.minimum(images.astype(int) * 32 // 255, 31).astype(np.uint8)


def haralick() -> Iterator[Row]:
    batch = tiles(512)
    ours, levels = partial(gputex.glcm_features, batch, **ONE), quantised(batch)
    assert_allclose(ours()[:, 0], [haralick_of(tile) for tile in levels], rtol=1e-8, atol=1e-8)
    times = race(ours, lambda: [haralick_of(tile) for tile in levels])
    yield Row("13 Haralick statistics, 4 directions, one thread", "mahotas", *(t / 512 for t in times))


def amt() -> Iterator[Row]:
    batch = tiles(128)
    ours, plain = (
        partial(gputex.amt, batch, 3, range(1, 51), backend=name, n_jobs=1) for name in ("cpu", "numpy")
    )
    assert_allclose(ours(), plain(), atol=1e-4, rtol=0)
    yield Row(
        "AMT Mode 3, 50 scales, 1,000 samples, one thread",
        "`numpy` backend",
        *(t / 128 for t in race(ours, plain)),
    )


def maps() -> Iterator[Row]:
    image = mosaic(1024)
    ours, levels = partial(gputex.feature_map, image, "glcm", tile=15, **ONE), quantised(image)
    ys, xs = np.random.default_rng(0).integers(1010, size=(2, 1000))

    def loop() -> list[np.ndarray]:
        return [haralick_of(levels[y : y + 15, x : x + 15]).ravel() for y, x in zip(ys, xs, strict=True)]

    # mahotas's imc2 is the root of a difference, so its rounding errors reach 1e-8.
    assert_allclose(ours()[ys, xs], loop(), rtol=1e-7, atol=1e-7)
    every, one, theirs = race(
        partial(gputex.feature_map, image, "glcm", tile=15, **ALL), ours, loop, rounds=3
    )
    work = "Haralick map, tile 15, every pixel of 1024×1024, all threads"
    yield Row(work, "mahotas at 1,000 positions", every / 1010**2, theirs / 1000)
    yield Row("the same, one thread", "the same", one / 1010**2, theirs / 1000)

    cut_out = sliding_window_view(image[:512, :512], (64, 64))[::4, ::4]
    fast = partial(gputex.feature_map, image[:512, :512], "ranklet", tile=64, stride=4, **ONE)
    slow = partial(gputex.ranklet_features, cut_out, **ONE)
    assert_allclose(fast(), slow(), rtol=1e-9, atol=1e-9)
    yield Row(
        "ranklet map, tile 64, stride 4, one thread",
        "batched tiles",
        *(t / 113**2 for t in race(fast, slow, rounds=2)),
    )


def channels() -> Iterator[Row]:
    images = np.ascontiguousarray(tiles(384).reshape(128, 3, 128, 128).transpose(0, 2, 3, 1))
    for work in (gputex.ordinal_features, gputex.glcm_features):

        def each_alone(work: Callable[..., np.ndarray] = work) -> list[np.ndarray]:
            return [work(images[..., k], **ONE) for k in range(3)]

        ours = partial(work, images, channel_axis=-1, **ONE)
        assert_array_equal(ours(), np.stack(each_alone(), axis=1))
        times = race(ours, each_alone, rounds=15)
        yield Row(
            f"`{work.__name__}` with `channel_axis`, RGB", "each channel alone", *(t / 128 for t in times)
        )


def regions() -> Iterator[Row]:
    image, labels, random = mosaic(3200), np.zeros((3200, 3200), np.int32), np.random.default_rng(0)
    boxes = []
    for k, (height, width) in enumerate(random.integers(44, 65, (2000, 2))):
        y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        boxes.append(np.s_[k // 50 * 64 : k // 50 * 64 + height, k % 50 * 64 : k % 50 * 64 + width])
        labels[boxes[-1]][x * x + y * y <= 1.05] = k + 1
    crops = [image[box] for box in boxes]
    for features in (gputex.RankletFeatures(**ONE), gputex.GLCMFeatures(**ONE)):
        ours = partial(gputex.region_features, image, labels, features)
        alone = [
            np.ma.MaskedArray(crop, labels[box] != k + 1)
            for k, (crop, box) in enumerate(zip(crops[:50], boxes, strict=False))
        ]
        assert_allclose(ours()[1][:50], features.transform(alone), atol=1e-9)
        times = race(ours, partial(features.transform, crops), rounds=3)
        yield Row(
            f"2,000 objects, {features.family}, one thread",
            "their bounding boxes as a batch",
            *(t / 2000 for t in times),
        )


BENCHMARKS = [ranklets, threads, large, cooccurrence, haralick, amt, channels, maps, regions]


def main(names: list[str]) -> None:
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "numba", "scipy", "scikit-image", "mahotas")
    )
    print(f"{processor()}; Python {sys.version.split()[0]}, {packages}\n\n{HEADER}")
    for benchmark in BENCHMARKS:
        if not names or benchmark.__name__ in names:
            for row in benchmark():
                print_row(row)


if __name__ == "__main__":
    main(sys.argv[1:])
