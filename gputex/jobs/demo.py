"""A first run that needs no data: scikit-image's three texture photographs."""

import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
import skimage.data

from gputex.evaluation.results import Evaluation
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.outputs import checked_output
from gputex.pipeline.running.resources import Resources

from .evaluate import evaluate
from .segment import segment_image
from .train import train

_TEXTURES = ("brick", "grass", "gravel")
RECIPE = Recipe("ranklet", tile=48)


def _save(path: Path, pixels: np.ndarray) -> Path:
    checked_output(path).write_bytes(imagecodecs.png_encode(pixels))
    return path


def _mosaic(brick: np.ndarray, grass: np.ndarray, gravel: np.ndarray) -> np.ndarray:
    """Return a picture of a wall behind a lawn, with a round bed of gravel."""
    y, x = np.indices(brick.shape)
    background = np.where(x < 170 + 35 * np.sin(y / 40), brick, grass)
    return np.where(np.hypot(y - 128, x - 385) < 92, gravel, background)


def demo(folder: Path, resources: Resources = Resources()) -> Evaluation:
    """Train on the top halves; test on the bottom halves under every change, and segment a mosaic of them."""
    halves = {name: np.split(getattr(skimage.data, name)(), 2) for name in _TEXTURES}
    with tempfile.TemporaryDirectory() as scratch:
        training, test = Path(scratch, "train"), Path(scratch, "test")
        for name, (top, bottom) in halves.items():
            _save(training / f"{name}.png", top)
            _save(test / f"{name}.png", bottom)
        result = evaluate(training, RECIPE, test=test, invariance=True, resources=resources)
        model = train(training, folder / "textures.gputex", RECIPE, resources=resources).model
    mosaic = _save(folder / "mosaic.png", _mosaic(*(bottom for _, bottom in halves.values())))
    segment_image(mosaic, folder / "map.tif", model=model, overlay=True, resources=resources)
    return result
