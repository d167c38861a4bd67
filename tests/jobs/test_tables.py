import gc
import json
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gputex as api
from gputex.pipeline.inputs import parts
from gputex.pipeline.running import units
from gputex.pipeline.tables.reading import UnitReader
from tests.textures import class_folders, gputex, rows, save, texture


def table(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    found = pd.read_csv(path, engine="pyarrow")  # which reads floats exactly
    return found.assign(note=found.note.astype(object).fillna("")) if "note" in found else found


@pytest.fixture
def photos(tmp_path, random):
    return class_folders(tmp_path / "photos", random)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_extract_equals_the_library_to_the_bit(tmp_path, random, suffix):
    wide, stack = texture(random, 1, (40, 70)), texture(random, 2, (3, 32, 32))
    save(tmp_path / "in/b/wide.png", wide)
    tifffile.imwrite(tmp_path / "in/a.tif", stack, photometric="minisblack")
    gputex(
        "extract",
        tmp_path / "in",
        "-o",
        tmp_path / f"t.{suffix}",
        "--tile",
        32,
        "--features",
        "ranklet",
        "--features",
        "glcm",
    )
    found, tiles = table(tmp_path / f"t.{suffix}"), [*stack, wide[:32, :32], wide[:32, 32:64]]
    assert list(found.columns[:6]) == ["file", "page", "object", "row", "col", "ranklet_4_mc"]
    places = [
        *(["a.tif", k, 0, 0, 0] for k in range(3)),
        ["b/wide.png", 0, 0, 0, 0],
        ["b/wide.png", 0, 0, 0, 32],
    ]
    assert found.iloc[:, :5].to_numpy().tolist() == places
    assert_array_equal(
        found.iloc[:, 5:], np.hstack([api.ranklet_features(tiles), api.glcm_features(tiles).reshape(5, -1)])
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", f"t.{suffix}"]


def test_bad_files_are_listed_and_the_rest_finish(photos, tmp_path):
    (photos / "cut.png").write_bytes((photos / "fine/0.png").read_bytes()[:500])
    (photos / "text.jpg").write_text("not a picture")
    (photos / "gone.png").symlink_to("nowhere")
    result = gputex("extract", photos, "-o", tmp_path / "t.csv", status=1)
    assert len(table(tmp_path / "t.csv")) == 12
    for line in [
        "cut.png: the file is truncated",
        "text.jpg: it is no PNG",
        "gone.png: it cannot be read: No such",
    ]:
        assert line in result.stderr


def test_a_failed_run_leaves_the_earlier_output(photos, tmp_path):
    output = tmp_path / "t.csv"
    output.write_text("earlier")
    assert (
        "none of the images could be used"
        in gputex("extract", photos, "-o", output, "--tile", 99, status=2).stderr
    )
    assert output.read_text() == "earlier"


def test_outputs_are_checked_first(photos, tmp_path):
    assert (
        "must end in .csv or .parquet" in gputex("extract", photos, "-o", tmp_path / "t.txt", status=2).stderr
    )
    assert "must be a file" in gputex("train", photos, "-o", tmp_path, status=2).stderr
    assert "name of an image" in gputex("train", photos, "-o", photos / "fine/0.png", status=2).stderr


@pytest.mark.parametrize("layout", ["stack", "imagej", "tiled"])
def test_parts_of_a_large_tiff_make_no_difference(tmp_path, random, monkeypatch, calls_of, layout):
    pixels = texture(random, 1, (230, 100) if layout == "tiled" else (7, 64, 64))
    options = {
        "stack": {"compression": "zlib"},
        "imagej": {"imagej": True, "metadata": {"axes": "ZYX"}},
        "tiled": {"tile": (48, 48)},
    }[layout]
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    gputex("extract", tmp_path / "a.tif", "-o", tmp_path / "whole.csv", "--tile", 32)
    monkeypatch.setattr(parts, "PART_PIXELS", 7000)
    monkeypatch.setattr(units, "_MOST_BYTES", 100)
    read = calls_of(UnitReader, "samples")
    gputex("extract", tmp_path / "a.tif", "-o", tmp_path / "parts.csv", "--tile", 32)
    assert len(read) == 4
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    if layout == "tiled":  # a file gives all its rows or none
        save(tmp_path / "b.png", pixels[:32, :32])
        tifffile.imwrite(tmp_path / "a.tif", pixels, compression="zlib", **options)
        (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-400] + bytes(400))
        gputex("extract", tmp_path, "-o", tmp_path / "parts.csv", "--tile", 32, status=1)
        assert list(table(tmp_path / "parts.csv").file) == ["b.png"]


def deepen(photos, folder, factor=16):
    for path in photos.rglob("*.png"):
        save(folder / path.relative_to(photos), api.read_image(path).astype(np.uint16) * factor)
    return folder


def test_deep_files_get_one_range_that_is_printed_and_stored(photos, tmp_path):
    deep = deepen(photos, tmp_path / "deep")
    result = gputex("extract", deep, "-o", tmp_path / "t.csv", "--features", "glcm")
    images = np.array([api.read_image(path) for path in sorted(deep.rglob("*.png"))])
    span = [float(images.min()), float(images.max())]
    assert f"is {span[0]} to {span[1]}" in result.stderr
    assert json.loads((tmp_path / "t.csv.gputex.json").read_text())["features"][0]["value_range"] == span
    assert_array_equal(
        table(tmp_path / "t.csv").iloc[:, 5:], api.glcm_features(images, value_range=span).reshape(12, -1)
    )

    images[0, 0, 0] = 65535
    save(deep / "hot.png", images[0])
    assert (
        "hot.png reaches furthest"
        in gputex("extract", deep, "-o", tmp_path / "t.csv", "--features", "glcm").stderr
    )


def test_depths_are_never_mixed_without_a_range(photos, tmp_path):
    deep, out, model = deepen(photos, tmp_path / "deep"), tmp_path / "t.csv", tmp_path / "model"
    assert "differ in depth" in gputex("extract", tmp_path, "-o", out, "--features", "glcm", status=2).stderr
    gputex("extract", tmp_path, "-o", out, "--features", "glcm", "--value-range", "image")
    gputex("extract", tmp_path, "-o", out, "--features", "ranklet")
    gputex("train", photos, "-o", model, "--features", "glcm")
    assert "trained on 8-bit" in gputex("predict", model, deep, "-o", out, status=2).stderr
    assert (
        "trained on 8-bit"
        in gputex("evaluate", photos, "--test", deep, "--features", "glcm", status=2).stderr
    )
    gputex("predict", model, deep, "-o", out, "--value-range", "0,4080")
    assert all(row["file"].startswith(row["prediction"] + "/") for row in rows(out))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predictions_work_as_labels_and_never_as_formulas(photos, tmp_path, random, suffix):
    names = {"fine": '=HYPERLINK("x";1)', "medium": "-1", "coarse": "'@a,b"}
    for old, new in names.items():
        (photos / old).rename(photos / new)
    gputex("train", photos, "-o", tmp_path / "model", "--tile", 32)
    save(
        photos / "mixed.png",
        np.hstack(
            [texture(random, 0.5, (32, 32)), texture(random, 2.5, (32, 32)), np.zeros((32, 32), np.uint8)]
        ),
    )
    output = tmp_path / f"p.{suffix}"
    assert "Left out 1 of 51 samples" in gputex("predict", tmp_path / "model", photos, "-o", output).stderr
    assert table(output).note.iloc[-1].startswith("unfamiliar")
    if suffix == "csv":
        assert {row["prediction"] for row in rows(output)} == {
            "'" + names["fine"],
            "-1",
            "'" + names["coarse"],
            "",
        }
        assert not any(row["file"].startswith(("=", "-", "@")) for row in rows(output))
    trained = api.train(api.Images(photos, labels=output), tmp_path / "again", api.Recipe(tile=32))
    assert (trained.samples, trained.model.classes) == (50, sorted(names.values()))
    assert (
        "use the --tile"
        in gputex("train", photos, "--labels", output, "-o", tmp_path / "again", status=2).stderr
    )


def test_tuning_mends_a_bad_gamma(photos, tmp_path):
    result = gputex(
        "train",
        photos,
        "-o",
        tmp_path / "model",
        "--tile",
        32,
        "--features",
        "ranklet",
        "--gamma",
        1,
        "--tune",
    )
    assert "get 100.00% in grouped" in result.stderr
    assert api.load_model(tmp_path / "model").stored().fitted.settings["gamma"] < 1


@pytest.fixture
def graded(tmp_path, random):
    blurs = np.linspace(0.5, 2, 20)
    for k, blur in enumerate(blurs):
        save(tmp_path / f"graded/{k:02}.png", texture(random, blur))
    lines = [f"{k:02}.png,{blur},{-3 * blur}" for k, blur in enumerate(blurs)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,blur,other", *lines]))
    return [tmp_path / "graded", "--labels", tmp_path / "labels.csv", "--target", "blur"], blurs


@pytest.mark.parametrize(
    "features", [["--amt-scales", "1-6"], ["--features", "glcm", "--features", "ranklet"]]
)
def test_regression_from_evaluation_to_prediction(graded, tmp_path, features):
    args, blurs = graded
    summary = json.loads(gputex("evaluate", *args, *features, "--json").stdout)
    assert summary["r"] > 0.97
    assert_allclose(summary["r2"], 1 - summary["rmse"] ** 2 / blurs.var())
    gputex("train", *args, *features, "--target", "other", "-o", tmp_path / "model")
    gputex("predict", tmp_path / "model", args[0], "-o", tmp_path / "p.csv")
    assert_allclose(
        table(tmp_path / "p.csv")[["prediction_blur", "prediction_other"]],
        np.outer(blurs, [1, -3]),
        rtol=0.15,
    )


def test_regression_mistakes_are_named(graded):
    args, _ = graded
    assert "allow 15 components, not 18" in gputex("evaluate", *args, "--components", 18, status=2).stderr
    assert "are for the SVM" in gputex("evaluate", *args, "--C", 1, status=2).stderr
    assert "largest that fits is 31" in gputex("evaluate", *args, "--amt-scales", "40", status=2).stderr
    assert (
        "not --features amt"
        in gputex("evaluate", *args, "--features", "glcm", "--amt-mode", 1, status=2).stderr
    )


def test_roughness_of_printed_metal(shared):
    folder = shared / "data" / "roughness"
    args = ["--target", "Ra", "--features", "amt", "--amt-mode", 2, "--components", 5, "--json"]
    assert (
        json.loads(gputex("evaluate", folder, "--labels", folder / "labels.csv", *args).stdout)["r"] >= 0.90
    )


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_pixels_are_freed_without_the_garbage_collector(tmp_path, random, suffix):
    """Memory stays flat only if no reference cycle holds an image."""
    for k in range(8):
        Image.fromarray(texture(random, 1, (512, 512))).save(tmp_path / f"{k}.{suffix}")
    job = partial(api.extract, tmp_path, tmp_path / "t.csv", api.Recipe("glcm", 256))
    job()
    gc.disable()
    tracemalloc.start()
    try:
        job()
        assert tracemalloc.get_traced_memory()[0] < 2 * 512 * 512
    finally:
        tracemalloc.stop()
        gc.enable()
