"""How accurate the default models are, how well they know it, and what their guard withholds."""

import csv
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
from scipy import ndimage

import gputex

from .albums import NOISE, album, data_folder, halves
from .common import table


def labelled(name: str, column: str) -> tuple[gputex.Images, np.ndarray, np.ndarray]:
    """A set's job input, its pixels and its labels."""
    labels = data_folder() / name / "labels.csv"
    folder = labels.with_name("images") if name == "steel" else labels.parent
    with labels.open() as listing:
        rows = list(csv.DictReader(listing))
    pixels = np.empty(len(rows), object)
    pixels[:] = [gputex.read_image(folder / row["file"]) for row in rows]
    source = gputex.Images(folder, labels=labels, targets=[] if name == "steel" else [column])
    return source, pixels, np.array([row[column] for row in rows], str if name == "steel" else float)


def trained(images, y, **options):
    """What `gputex train` makes of these images."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for k, image in enumerate(images):
            (folder / f"{k}.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image)))
        (folder / "y.csv").write_text("file,y\n" + "".join(f"{k}.png,{value}\n" for k, value in enumerate(y)))
        source = gputex.Images(folder, labels=folder / "y.csv", targets=["y"] if y.dtype.kind == "f" else [])
        return gputex.train(source, folder / "model", **options).model


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def confidence() -> None:
    rows = []
    for name, source, recipe in [
        ("steel", labelled("steel", "defect")[0], gputex.Recipe()),
        ("KTH-TIPS", data_folder() / "kth-tips", gputex.Recipe()),
        ("VisTex, tiles of 32", data_folder() / "vistex", gputex.Recipe(tile=32)),
    ]:
        result = gputex.evaluate(source, recipe)
        wrong = (result.truth != result.predicted)[np.argsort(result.confidence)]
        caught = f"{wrong[: len(wrong) // 10].sum()} of {wrong.sum()}"
        rows.append(
            [
                name,
                f"{100 * result.accuracy:.2f}",
                percent(result.confidence.mean()),
                caught,
                percent(result.withheld / len(wrong)),
            ]
        )
    table(
        ["5 folds", "right, %", "mean confidence, %", "errors in the least confident tenth", "withheld, %"],
        rows,
    )


def _classified(name: str, model, images, truth=None) -> list[str]:
    found = model.predict(images)
    answered = found != ""
    right = percent((found == truth)[answered].mean()) if truth is not None and answered.any() else ""
    return [name, percent(1 - answered.mean()), right]


def _under_edges(tiles: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each tile masked beyond a straight edge, at any angle and place."""
    y, x = np.indices(tiles.shape[1:]) / tiles.shape[1] - 0.5
    angle, place = (
        random.uniform(0, 2 * np.pi, (len(tiles), 1, 1)),
        random.uniform(-0.5, 0.5, (len(tiles), 1, 1)),
    )
    return np.ma.MaskedArray(tiles, y * np.sin(angle) + x * np.cos(angle) > place)


def guard_of_classes() -> None:
    (_, images, y), random = labelled("steel", "defect"), np.random.default_rng(0)
    model, new, truth = trained(images[::2], y[::2]), np.stack(images[1::2]), y[1::2]
    turned = [
        ndimage.rotate(1.0 * image, random.uniform(0, 360), reshape=False, mode="mirror") for image in new
    ]
    foreign = [
        image[top : top + 200, left : left + 200]
        for image in album()
        for top in (0, 250)
        for left in (0, 250)
    ]
    rows = [
        _classified("half of steel: the other half", model, new, truth),
        _classified("turned", model, turned, truth),
        _classified("noisy", model, np.rint(new + random.normal(0, NOISE, new.shape)).clip(0, 255), truth),
        *(_classified(f"{side}-pixel crops", model, new[:, :side, :side], truth) for side in (32, 64, 150)),
        _classified("masked by an edge", model, _under_edges(new, random), truth),
        _classified("blank frames", model, np.full((3, 200, 200), [[[0]], [[128]], [[255]]])),
        _classified("Brodatz and VisTex crops", model, foreign),
        _classified("all of steel: those crops", trained(images, y), foreign),
        _classified(
            "the same with one blank training image",
            trained([*images, 0 * new[0]], np.r_[y, y[:1]]),
            foreign,
        ),
    ]
    tiles = halves()
    model, truth = trained(tiles.training, tiles.classes), tiles.classes.astype(str)
    rows += [_classified(f"the halves: {name}", model, test, truth) for name, test in tiles.tests.items()]
    rows.append(_classified("masked by an edge", model, _under_edges(tiles.tests["plain"], random), truth))
    small = trained(tiles.training[:, :32, :32], tiles.classes)
    rows.append(_classified("tiles of 32: plain", small, tiles.tests["plain"][:, :32, :32], truth))
    rows.append(
        _classified(
            "masked by an edge", small, _under_edges(tiles.tests["plain"][:, :32, :32], random), truth
        )
    )
    table(["model and samples", "withheld, %", "right of the rest, %"], rows)


def guard_of_numbers() -> None:
    _, images, y = labelled("roughness", "Ra")
    images, new, rows = np.stack(images).astype(np.uint16), np.arange(len(y)) % 3 == 0, []
    noisy = (
        np.rint(images[new] + np.random.default_rng(0).normal(0, 2, images[new].shape))
        .clip(0, 255)
        .astype(np.uint16)
    )
    cases = {"new": 16 * images[new], "turned": 16 * np.rot90(images[new], axes=(1, 2)), "noisy": 16 * noisy}
    cases |= {f"gain {gain}": gain * images[new] for gain in (1, 64, 257)}
    cases |= {
        "64-pixel crops": 16 * images[new, :64, :64],
        "black": 0 * images[:1],
        "grey": 0 * images[:1] + 2000,
    }
    models = [trained(16 * images[~new], y[~new], regressor=name) for name in ("kernel", "npls")]
    for name, samples in cases.items():
        rows.append([name])
        for answers in (model.predict(samples)[:, 0] for model in models):
            given = answers[np.isfinite(answers)]
            rows[-1] += [
                percent(1 - len(given) / len(answers)),
                f"{given.min():.0f} to {given.max():.0f}" if len(given) else "",
            ]
    title = f"roughness at gain 16; Ra is {y.min():.0f} to {y.max():.0f}"
    table([title, "kernel: withheld, %", "answers", "N-PLS: withheld, %", "answers"], rows)


def regression() -> None:
    rows = []
    for name, target in [("grains", "P50"), ("roughness", "Ra")]:
        for regressor in ("kernel", "npls"):
            result = gputex.evaluate(labelled(name, target)[0], regressor=regressor)
            summary, held = result.summary(), result.held()
            scores = [
                f"{summary['r']:.3f}",
                percent(summary["mape"]),
                "" if held is None else percent(held[0]),
            ]
            rows.append(
                [f"{name}, {target}: {regressor}", *scores, f"{result.withheld} of {summary['total']}"]
            )
    table(["5 folds", "r", "relative error, %", "in the intervals, %", "withheld"], rows)
