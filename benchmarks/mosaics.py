"""Mosaics of real textures, with their truth and one stroke on each region."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.stats import rankdata

SIDE = 512


def _regions(count: int, random: np.random.Generator) -> np.ndarray:
    """Cells from 1 with wavy borders: one in the middle, and the others round it."""
    turns = 2 * np.pi * (random.random() + np.arange(count - 1) / (count - 1))
    centres = SIDE * (0.5 + 0.36 * np.r_[[[0, 0]], np.c_[np.sin(turns), np.cos(turns)]])
    y, x = np.indices((SIDE, SIDE))
    y, x = y + 14 * np.sin(x / 37 + 6 * random.random()), x + 14 * np.sin(y / 43 + 6 * random.random())
    return 1 + np.argmin([np.hypot(y - row, x - column) for row, column in centres], axis=0).astype(np.uint8)


def _stroke(region: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Seven pixels wide and up to a hundred long, through the region's innermost point."""
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    y, x = np.indices(region.shape) - np.reshape(np.unravel_index(depth.argmax(), depth.shape), (2, 1, 1))
    turn = np.pi * random.random()
    along, across = y * np.sin(turn) + x * np.cos(turn), y * np.cos(turn) - x * np.sin(turn)
    return (abs(along) < 50) & (abs(across) < 3.5) & (depth > 12)


def mosaic_of(
    textures: Sequence[np.ndarray], seed: int, equalised: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image, its truth and its scribbles. Equalised textures cannot be told apart by their brightness."""
    random = np.random.default_rng(seed)
    truth = _regions(len(textures), random)
    image, scribbles = np.zeros_like(truth), np.zeros_like(truth)
    for number, texture in enumerate(textures, 1):
        own = texture[:SIDE, :SIDE][truth == number]
        image[truth == number] = 255 * rankdata(own) / own.size if equalised else own
        scribbles[_stroke(truth == number, random)] = number
    return image, truth, scribbles
