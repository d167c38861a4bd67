"""The colours that stand for classes, in files and in figures alike."""

import re
from collections.abc import Sequence
from colorsys import hsv_to_rgb

import numpy as np

from .arrays import Array

_FIRST = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf"
"""The ten that Matplotlib's plots start with."""


def class_colours(count: int) -> Array:
    """(count, 3) in 8 bits, as far apart as their number allows."""
    if count <= 10:
        return np.frombuffer(bytes.fromhex(_FIRST), np.uint8).reshape(-1, 3)[:count]
    spread = [hsv_to_rgb(k * 0.618034 % 1, 0.9 - 0.3 * (k % 2), 0.95 - 0.18 * (k % 3)) for k in range(count)]
    return np.round(255 * np.array(spread)).astype(np.uint8)


def colours_for(classes: Sequence[str]) -> Array:
    """Classes that were painted in colours, and are named #rrggbb after them, keep those."""
    if all(re.fullmatch("#[0-9a-f]{6}", name) for name in classes):
        return np.frombuffer(bytes.fromhex("".join(name[1:] for name in classes)), np.uint8).reshape(-1, 3)
    return class_colours(len(classes))
