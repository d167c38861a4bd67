"""Copies of an image must not lie on both sides of a test."""

import json
import re

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import gputex as api
from gputex.pipeline.inputs import parts
from gputex.pipeline.running import units
from gputex.pipeline.tables.reading import UnitReader
from tests.textures import class_folders, gputex, save, texture


@pytest.fixture
def noise(tmp_path, random):
    """Random labels, and each image three times: under another name, in another format and in another depth."""
    for k in range(40):
        pixels = texture(random, 1, (32, 32))
        path = save(tmp_path / f"noise/{'ab'[k % 2]}/{k}.png", pixels)
        Image.fromarray(np.dstack([pixels] * 3)).save(path.with_name(f"copy of {k}.bmp"))
        tifffile.imwrite(path.with_name(f"{k}-float.tif"), pixels.astype(">f4"))
    return tmp_path / "noise"


@pytest.mark.parametrize("cv", [5, "loo"])
def test_copies_share_a_fold_and_are_counted(noise, cv):
    result = api.evaluate(noise, cv=cv)
    originals = [re.search(r"\d+", file)[0] for file in result.tested.rows.files]
    assert len(set(zip(originals, result.folds, strict=True))) == 40
    assert "80 of the images are copies" in result.protocol
    assert result.accuracy < 0.7


def test_copies_join_groups_and_contradictions_are_named(noise, tmp_path, caplog):
    lines = [
        f"{'ab'[k % 2]}/{name},{k % 2},{k // 4 + more}"
        for k in range(40)
        for name, more in [(f"{k}.png", 0), (f"{k}-float.tif", 100)]
    ]
    (tmp_path / "l.csv").write_text("\n".join(["file,size,day", *lines, "a/copy of 0.bmp,7,50"]))
    for columns in ({"label": "size"}, {"targets": ["size"]}):
        result = api.evaluate(
            api.Images(noise, labels=tmp_path / "l.csv", group="day", **columns),
            api.Recipe("glcm", value_range="image"),
            cv="loo",
        )
        assert result.folds.max() + 1 == 10
        assert "different labels: a/0-float.tif = a/copy of 0.bmp" in caplog.text
        caplog.clear()


def test_a_class_of_one_image_and_its_copy(tmp_path, random, monkeypatch, calls_of):
    monkeypatch.setattr(parts, "PART_PIXELS", 4000)
    monkeypatch.setattr(units, "_MOST_BYTES", 100)
    for name, blur in [("a", 0.5), ("b", 2)]:
        path = save(tmp_path / name / "one.png", pixels := texture(random, blur, (100, 96)))
        tifffile.imwrite(path.with_name("two.tif"), pixels, tile=(16, 16))  # read in parts
    read = calls_of(UnitReader, "samples")
    folds = api.evaluate(tmp_path, api.Recipe(tile=32), degraded_copies=False).folds.reshape(2, 2, 9)
    assert sum(case.name == "a/two.tif" for _, case, *_ in read) == 3
    assert_array_equal(folds[:, 0], folds[:, 1])
    assert len(set(folds.ravel())) == 5


def test_test_samples_that_were_trained_on_are_left_out(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random)
    test = class_folders(tmp_path / "test", random, count=1)
    tifffile.imwrite(test / "fine/again.tif", api.read_image(photos / "fine/1.png"))
    save(test / "coarse/corner.png", api.read_image(photos / "coarse/1.png")[32:, 32:])
    result = gputex("evaluate", photos, "--test", test, "--tile", 32, "--json")
    assert "Left out 5 of 17 test samples" in result.stderr
    assert json.loads(result.stdout)["total"] == 12
    refused = gputex("evaluate", photos, "--test", photos, status=2)
    assert "every test sample is among those that share pixels" in refused.stderr


def test_other_parts_of_a_training_image_are_fine(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random)
    y, x = np.indices((64, 64))
    for path in photos.rglob("*.png"):
        name = path.relative_to(photos)
        reach = path.stem == "0"
        # The two boxes overlap, but not the objects.
        save(tmp_path / "above" / name, (x > y).astype(np.uint8))
        save(tmp_path / "below" / name, (x <= y + reach).astype(np.uint8))
    result = api.evaluate(api.Images(photos, tmp_path / "above"), test=api.Images(photos, tmp_path / "below"))
    assert not any(file.endswith("0.png") for file in result.tested.rows.files)
    assert len(result.truth) == 9
    assert "Another 3 share pixels" in result.protocol
