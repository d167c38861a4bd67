"""A first run that needs no data: scikit-image's three texture photographs."""

import tempfile
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
import skimage.data

from gputex.evaluation.results import Evaluation
from gputex.io.arrays import read_image
from gputex.models.files import load_model
from gputex.pipeline.plan.recipe import Recipe
from gputex.pipeline.running.outputs import checked_by_product, checked_output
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


def _shows(path: Path, pixels: np.ndarray) -> bool:
    with suppress(ValueError):
        return np.array_equal(read_image(path), pixels)
    return False


def _is_model_of_textures(path: Path) -> bool:
    with suppress(ValueError):
        return load_model(path).stored().classes == list(_TEXTURES)
    return False


def demo(folder: Path, resources: Resources = Resources()) -> Evaluation:
    """Train on the top halves; test on the bottom halves under every change, and segment a mosaic of them."""
    halves = {name: np.split(getattr(skimage.data, name)(), 2) for name in _TEXTURES}
    mosaic = _mosaic(*(bottom for _, bottom in halves.values()))
    checked_by_product(folder / "mosaic.png", is_own=lambda path: _shows(path, mosaic))
    checked_by_product(folder / "textures.gputex", is_own=_is_model_of_textures)
    checked_by_product(folder / "map.tif")
    with tempfile.TemporaryDirectory() as scratch:
        training, test = Path(scratch, "train"), Path(scratch, "test")
        for name, (top, bottom) in halves.items():
            _save(training / f"{name}.png", top)
            _save(test / f"{name}.png", bottom)
        result = evaluate(training, RECIPE, test=test, invariance=True, resources=resources)
        model = train(training, folder / "textures.gputex", RECIPE, resources=resources).model
    segment_image(
        _save(folder / "mosaic.png", mosaic),
        folder / "map.tif",
        model=model,
        overlay=True,
        resources=resources,
    )
    return result
