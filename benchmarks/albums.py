"""The labelled sets that accuracy is measured on. They come from the folder that GPUTEX_DATA names."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

import gputex

TILE = 64
NOISE = 5
"""The standard deviation of the added noise, in grey levels."""


def data_folder() -> Path:
    if not os.environ.get("GPUTEX_DATA"):
        sys.exit("Set GPUTEX_DATA to a folder whose data/ has the sets that docs/accuracy.md names.")
    return Path(os.environ["GPUTEX_DATA"], "data")


def kth_tips() -> tuple[list[np.ndarray], np.ndarray]:
    paths = sorted(data_folder().glob("kth-tips/*/*.*"))
    return [gputex.read_image(path) for path in paths], np.array([path.parent.name for path in paths])


class Halves(NamedTuple):
    """Tiles from the left half of each photograph, and from the right half under several conditions."""

    training: np.ndarray
    tests: dict[str, np.ndarray]
    classes: np.ndarray
    """The same for the training tiles and for each set of test tiles."""


def set_aside(classes: np.ndarray) -> np.ndarray:
    """Every third texture. These took no part in designing the ordinal features."""
    return classes % 3 == 2


def tiles_of(image: np.ndarray, side: int = TILE) -> np.ndarray:
    return image.reshape(-1, side, image.shape[1] // side, side).swapaxes(1, 2).reshape(-1, side, side)


def _turned(half: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each tile about its centre by its own angle, with cubic splines; moved inwards where it would leave the half."""
    spline, reach = ndimage.spline_filter(half.astype(float)), TILE / np.sqrt(2)
    y, x = np.indices((TILE, TILE)) - (TILE - 1) / 2
    tiles = []
    for corner in np.ndindex(half.shape[0] // TILE, half.shape[1] // TILE):
        centre = np.clip(
            np.multiply(corner, TILE) + (TILE - 1) / 2, reach, np.subtract(half.shape, reach + 1)
        )
        angle = random.uniform(0, 2 * np.pi)
        points = [
            centre[0] + y * np.cos(angle) - x * np.sin(angle),
            centre[1] + y * np.sin(angle) + x * np.cos(angle),
        ]
        tiles.append(ndimage.map_coordinates(spline, points, prefilter=False, mode="mirror"))
    return np.array(tiles)


def album() -> list[np.ndarray]:
    """The 45 Brodatz and 32 VisTex textures."""
    paths = [*sorted(data_folder().glob("brodatz/*.gif")), *sorted(data_folder().glob("vistex/*.png"))]
    return [gputex.read_image(path) for path in paths]


def halves() -> Halves:
    lefts, rights = zip(*(np.hsplit(image, 2) for image in album()), strict=True)
    random = np.random.default_rng(0)
    plain, turned = (
        np.concatenate([tiles_of(half) for half in rights]),
        np.concatenate([_turned(half, random) for half in rights]),
    )
    tests = {"plain": plain, "turned": turned}
    tests |= {
        "noisy": plain + random.normal(0, NOISE, plain.shape),
        "turned and noisy": turned + random.normal(0, NOISE, plain.shape),
    }
    return Halves(
        np.concatenate([tiles_of(half) for half in lefts]),
        {name: np.clip(np.rint(tiles), 0, 255).astype(np.uint8) for name, tiles in tests.items()},
        np.repeat(np.arange(len(lefts)), [half.size // TILE**2 for half in lefts]),
    )
