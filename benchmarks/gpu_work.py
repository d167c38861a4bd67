"""The work that the GPU benchmark times: its sizes, and arrays of several kinds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import gputex
from gputex.backends.registry import Placement
from gputex.core.batch import ImageBatch
from gputex.features.requests import as_feature_set

from .common import mosaic, tiles


class Work(NamedTuple):
    name: str
    run: Callable[[str], object]
    """Does it on the backend of this name, from host memory or files to host memory or files."""

    samples: int
    tolerance: float = 1e-9
    values: Callable[[object], np.ndarray] = np.asarray
    """All the numbers in what ``run`` gave. This is not timed."""

    may_differ: float = 0
    """The share of them that may differ beyond the tolerance: choices that single precision can tip at a tie."""

    is_timed_once: bool = False


class Sizes(NamedTuple):
    tile: int = 128
    tiles: int = 4096
    objects: int = 400
    volume: int = 128
    map_side: int = 1024
    files_a_class: int = 8
    tiles_across_a_file: int = 16
    tile_of_jobs: int = 128
    small_files: int = 20_000
    segmented_side: int = 4096


SMALL = Sizes(64, 3, 3, 20, 40, 4, 15, tile_of_jobs=20, small_files=2000, segmented_side=128)
"""Its 2,700 tiles are enough for a model in single precision, in each fold too, and its files for worker processes."""

FAMILIES = {
    "ranklet": gputex.RankletFeatures(),
    "ordinal": gputex.OrdinalFeatures(),
    "glcm": gputex.GLCMFeatures(value_range="image"),
    "ibsi": gputex.IBSIFeatures(),
    "amt": gputex.AMTFeatures(value_range="image"),
}


def _tolerance(name: str) -> float:
    return as_feature_set(name).families[0].tolerance


def _of_batch(name: str, batch: ImageBatch, backend: str) -> np.ndarray:
    """As a job does it, since the public functions take colour only as separate channels."""
    return as_feature_set(FAMILIES[name]).compute(batch, Placement(backend))


def tile_work(sizes: Sizes) -> Iterator[Work]:
    grey = tiles(sizes.tiles, sizes.tile)
    low_bits = np.random.default_rng(0).integers(256, size=grey.shape, dtype=np.uint16)
    colours = np.stack([grey, np.roll(grey, 1, axis=0), np.roll(grey, 2, axis=0)], axis=1)
    batches = {
        "uint8": ImageBatch.of_planes(grey),
        "uint16": ImageBatch.of_planes(grey * np.uint16(256) + low_bits),
        "colour": ImageBatch(colours, as_luma=True),
    }
    for kind, batch in batches.items():
        for name in FAMILIES:
            yield Work(
                f"{name}, {kind} tiles", partial(_of_batch, name, batch), sizes.tiles, _tolerance(name)
            )


def _ragged_objects(count: int, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """An image, and labels with an ellipse of its own size in each of so many square cells."""
    across = int(np.ceil(count**0.5))
    labels, (y, x) = np.zeros((across * cell,) * 2, np.int32), np.indices((cell, cell)) - cell / 2
    for k, (tall, wide) in enumerate(np.random.default_rng(0).uniform(0.2, 0.5, (count, 2)) * cell):
        top, left = cell * (k // across), cell * (k % across)
        labels[top : top + cell, left : left + cell] = (k + 1) * (np.hypot(y / tall, x / wide) < 1)
    return mosaic(len(labels)), labels


def object_work(sizes: Sizes) -> Iterator[Work]:
    image, labels = _ragged_objects(sizes.objects, sizes.tile)

    def run(name: str, backend: str) -> np.ndarray:
        return gputex.region_features(image, labels, name, backend=backend)[1]

    for name in ("ranklet", "ordinal", "ibsi"):
        yield Work(f"{name}, ragged objects", partial(run, name), sizes.objects)


def volume_work(sizes: Sizes) -> Iterator[Work]:
    volume = tiles(sizes.volume, sizes.volume)

    def run(name: str, backend: str) -> np.ndarray:
        return getattr(gputex, f"{name}_features")(volume, ndim=3, backend=backend)

    for name in ("ranklet", "ordinal", "glcm", "ibsi"):
        yield Work(f"{name}, a volume of {sizes.volume}³", partial(run, name), 1)


def map_work(sizes: Sizes) -> Iterator[Work]:
    image = mosaic(sizes.map_side)

    def run(name: str, tile: int, stride: int, backend: str) -> np.ndarray:
        return gputex.feature_map(image, name, tile=tile, stride=stride, backend=backend)

    for name, tile, stride in [("glcm", 15, 1), ("ranklet", 32, 4)]:
        yield Work(
            f"{name}, map of {len(image)}², tile {tile}, stride {stride}", partial(run, name, tile, stride), 1
        )
