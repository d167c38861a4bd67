"""Models under another camera, and scores on sets with near-copies."""

import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import gputex

from .albums import data_folder, halves, kth_tips
from .common import table
from .trust import labelled, trained


def _as_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(pixels).save(saved := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(saved))


def _enlarged(pixels: np.ndarray) -> np.ndarray:
    size = [round(1.25 * length) for length in pixels.shape[::-1]]
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))


CHANGES = {
    "clean": lambda pixels: pixels,
    "blur, σ = 1": lambda pixels: ndimage.gaussian_filter(pixels.astype(float), 1),
    "JPEG 50": lambda pixels: _as_jpeg(pixels, 50),
    "noise of 5": lambda pixels: pixels + np.random.default_rng(int(pixels.sum())).normal(0, 5, pixels.shape),
    "×1.25": _enlarged,
}


def _bytes(values: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def _halves_of(name: str) -> tuple[list[np.ndarray], np.ndarray, list[np.ndarray], np.ndarray]:
    if name == "Brodatz halves":
        tiles = halves()
        return (
            list(tiles.training),
            tiles.classes.astype(str),
            list(tiles.tests["plain"]),
            tiles.classes.astype(str),
        )
    images, y = kth_tips() if name == "KTH-TIPS" else labelled("steel", "defect")[1:]
    images = [_bytes(image) for image in images]
    if change := {"steel, by focus": "blur, σ = 1", "steel, by scale": "×1.25"}.get(name):
        y = np.arange(len(y)) // 2 % 2
        images = [
            _bytes(CHANGES[change](image)) if changed else image
            for image, changed in zip(images, y, strict=True)
        ]
    return images[::2], y[::2].astype(str), images[1::2], y[1::2].astype(str)


def another_camera() -> None:
    """Trained on every second image, and tested on the others. In two sets a degradation is the class."""
    rows = []
    for name in ("steel", "KTH-TIPS", "Brodatz halves", "steel, by focus", "steel, by scale"):
        training, y, images, truth = _halves_of(name)
        for degraded in (False, True):
            model = trained(training, y, degraded_copies=degraded)
            rows.append([name, "yes" if degraded else "no"])
            for change in list(CHANGES.values())[: None if name in ("steel", "KTH-TIPS") else 1]:
                found = model.predict_columns([_bytes(change(image)) for image in images])
                answered = found["prediction"] != ""
                right, sure = (found["prediction"] == truth)[answered], found["confidence"][answered]
                rows[-1].append(
                    f"{100 * answered.mean():.0f}, {100 * right.mean():.1f}, {100 * sure.mean():.0f}"
                )
    print("In %: answered, right among those, and their mean confidence.\n")
    table(["set", "degraded copies", *CHANGES], rows)


PLANTED = {
    "turned": np.rot90,
    "flipped": np.fliplr,
    "cropped by 5 %": lambda pixels: pixels[: len(pixels) * 19 // 20, pixels.shape[1] // 20 :],
    "by 5 % on each side": lambda pixels: pixels[10:-10, 10:-10],
    "saved again": lambda pixels: _as_jpeg(pixels, 90),
    "16 bits": lambda pixels: pixels.astype(np.uint16) * 257,
}


def planted_copies() -> None:
    """Each steel photograph has a copy, and both have the same meaningless label."""
    images, rows = labelled("steel", "defect")[1], [["no"], ["yes"]]
    labels = np.random.default_rng(0).permutation(len(images)) % 2
    for change in PLANTED.values():
        with tempfile.TemporaryDirectory() as scratch:
            for k, (image, label) in enumerate(zip(map(_bytes, images), labels, strict=True)):
                (folder := Path(scratch, str(label))).mkdir(exist_ok=True)
                Image.fromarray(image).save(folder / f"{k}.png", compress_level=1)
                Image.fromarray(change(image)).save(folder / f"{k}-copy.png", compress_level=1)
            for row in rows:
                result = gputex.evaluate(
                    gputex.Images(scratch, group="file"), near_copies=row[0] == "yes", degraded_copies=False
                )
                row.append(f"{100 * result.accuracy:.0f}")
    table(["near-copies sought", *PLANTED], rows)


def exposures() -> None:
    folder = data_folder() / "exposures"
    plain, grouped = (
        gputex.Images(folder, labels=folder / "tiles.csv", label="label", group=group)
        for group in (None, "tile")
    )
    ways = {
        "not sought": (plain, False),
        "sought": (plain, True),
        "the true tiles as groups": (grouped, False),
    }
    rows = []
    for name, (images, near) in ways.items():
        found = [
            gputex.evaluate(images, near_copies=near, degraded_copies=False, seed=seed).accuracy
            for seed in range(8)
        ]
        rows.append(
            [name, f"{100 * np.mean(found):.1f}", f"{100 * min(found):.0f} to {100 * max(found):.0f}"]
        )
    table(["near-copies", "mean of 8 seeds, %", "range"], rows)
