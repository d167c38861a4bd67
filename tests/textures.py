"""Folders of generated textures, and a way to run the command on them."""

import csv

import numpy as np
import tifffile
from scipy import ndimage
from typer.testing import CliRunner

from gputex.cli.app import app

BLURS = {"fine": 0.5, "medium": 1.2, "coarse": 2.5}


def texture(random, blur, shape=(64, 64)):
    field = ndimage.gaussian_filter(random.normal(size=shape), blur)
    return np.clip(128 + 40 * field / field.std(), 0, 255).astype(np.uint8)


def save(path, pixels):
    """As an uncompressed TIFF if the name ends in .tiff, and otherwise as a PNG."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tiff":
        tifffile.imwrite(path, pixels)
        return path
    import imagecodecs  # which a borrowed GPU machine lacks

    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    return path


def class_folders(folder, random, count=4, shape=(64, 64), suffix=".png"):
    for name, blur in BLURS.items():
        for i in range(count):
            save(folder / name / f"{i}{suffix}", texture(random, blur, shape))
    return folder


def gputex(*args, status=0):
    result = CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def micrograph(random, shape=(192, 192)):
    """A matrix with grains and a few small particles; and its classes, 1 to 3."""
    grains, particles = (texture(random, blur, shape) for blur in (6, 2.5))
    truth = np.where(particles > 195, 3, 1 + (grains > 128)).astype(np.uint8)
    shades = ndimage.gaussian_filter(np.array([0.0, 70, 120, 190])[truth], 0.6)
    return (shades + random.normal(0, 12, shape)).clip(0, 255).astype(np.uint8), truth


def strokes_on(truth):
    return np.where(np.arange(len(truth))[:, None] % 12 == 5, truth, 0).astype(np.uint8)
