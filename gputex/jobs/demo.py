"""A first run that needs no data: scikit-image's three texture photographs."""

import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import skimage.data

from .evaluate import evaluate
from .results import Classification, Regression
from .settings import Recipe, Resources

TEXTURES = ("brick", "grass", "gravel")
TILE = 64


def demo(resources: Resources = Resources()) -> Classification | Regression:
    """Train on the top half of each photograph and test on the bottom half, under every change."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in TEXTURES:
            for half, pixels in zip(
                ("train", "test"), np.split(getattr(skimage.data, name)(), 2), strict=True
            ):
                Path(scratch, half).mkdir(exist_ok=True)
                Path(scratch, half, f"{name}.png").write_bytes(imagecodecs.png_encode(pixels))
        training, test = Path(scratch, "train"), Path(scratch, "test")
        return evaluate(training, Recipe("ranklet", TILE), test=test, invariance=True, resources=resources)
