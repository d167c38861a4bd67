"""IBSI features on one thread against pictologics, which needs Python 3.12; and how they grow with the region."""

import os
import tracemalloc
from collections.abc import Callable
from functools import partial

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
from scipy import ndimage

import gputex

from .common import HEADER, Row, duration, print_row, processor, race, table

ours = partial(gputex.ibsi_features, backend="cpu", n_jobs=1)


def ball(voxels: int, ndim: int) -> np.ndarray:
    """About so many, in their bounding box."""
    radius = (voxels / np.pi * (0.75 if ndim == 3 else 1)) ** (1 / ndim)
    side = 2 * round(radius)
    return ((np.indices((side,) * ndim) - (side - 1) / 2) ** 2).sum(axis=0) < radius**2


def texture(shape: tuple[int, ...], blur: object) -> np.ndarray:
    return np.rint(1000 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), blur))


def theirs(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    from pictologics.features.texture import calculate_all_texture_features
    from pictologics.preprocessing import discretise_image

    levels = discretise_image(image, "FBN", mask, n_bins=32)
    return np.array(list(calculate_all_texture_features(levels, mask, 32).values()))


def best_of_bursts(*contestants: Callable[[], object]) -> list[float]:
    """As `race`, but each runs a few times in a row, as it would for the regions of a study."""
    return (
        np.reshape(race(*(own for own in contestants for _ in range(4)), rounds=60), (-1, 4))
        .min(axis=1)
        .tolist()
    )


def against_pictologics() -> None:
    print(HEADER)
    mask = ball(50_000, 3)
    for name, blur in [("noise", 0), ("a fine texture", 1), ("a smooth one", 2)]:
        volume = texture(mask.shape, blur)
        contestants = partial(ours, volume, mask=mask, ndim=3), partial(theirs, volume, mask.view(np.uint8))
        np.testing.assert_allclose(*(np.sort(own()) for own in contestants), rtol=1e-6)
        print_row(Row(f"{mask.sum():,} voxels of {name}", "pictologics", *best_of_bursts(*contestants)))

    disc = ball(716, 2)
    images, side = texture((200, *disc.shape), (0, 1, 1)), len(disc)
    page, labels = images.reshape(-1, side), (np.arange(1, 201)[:, None, None] * disc).reshape(-1, side)

    def one_by_one() -> list[np.ndarray]:
        return [theirs(image[None], disc.view(np.uint8)[None]) for image in images]

    for name, contestant in [
        ("as a stack", partial(ours, images, mask=disc)),
        (
            "as the objects of one image",
            partial(gputex.region_features, page, labels, "ibsi", backend="cpu", n_jobs=1),
        ),
    ]:
        print_row(
            Row(
                f"200 discs of {disc.sum()} pixels, {name}",
                "pictologics",
                *race(contestant, one_by_one, rounds=15),
            )
        )
    print()


def growth() -> None:
    rows = []
    for ndim, regions, voxels in [
        (3, 1, 50_000),
        (3, 1, 500_000),
        (3, 1, 5_000_000),
        (2, 200, 716),
        (2, 2000, 716),
    ]:
        mask = ball(voxels, ndim)
        run = partial(ours, texture((regions, *mask.shape), (0, *[1] * ndim)), mask=mask, ndim=ndim)
        (seconds,) = race(run, rounds=9)
        tracemalloc.start()
        run()
        rows.append(
            [
                f"{regions:,} × {mask.sum():,} in {ndim}-D",
                duration(seconds),
                f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB",
            ]
        )
        tracemalloc.stop()
    table(["regions × voxels", "time", "peak allocations"], rows)


def main() -> None:
    print(processor(), end="\n\n")
    try:
        against_pictologics()
    except ImportError:
        print("pictologics is not installed, so there is nothing to compare with.\n")
    growth()


if __name__ == "__main__":
    main()
