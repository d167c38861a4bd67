"""Pictures of one thing must not lie on both sides of a test, and pictures of different things must not be tied."""

import io
import json
import re

import numpy as np
import pytest
from PIL import Image

import gputex as api
from gputex.models.training import near_copies
from tests.medical import ras, save_nifti, tissue
from tests.textures import class_folders, gputex, save, texture


def saved_again(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return np.asarray(Image.open(file))


CHANGES = [
    np.rot90,
    np.fliplr,
    lambda pixels: pixels[:-5, 5:],
    saved_again,
    lambda pixels: pixels.astype(np.uint16) * 257,
    lambda pixels: (255 * (pixels / 255) ** 2).astype(np.uint8),
]


@pytest.fixture
def planted(tmp_path, random):
    """Meaningless labels, and a changed copy of each image."""
    for k in range(36):
        pixels = texture(random, random.uniform(0.7, 3), (96, 96))
        path = save(tmp_path / f"planted/{'ab'[k // 18]}/{k}.png", pixels)
        save(path.with_name(f"{k}-copy.png"), CHANGES[k % len(CHANGES)](pixels))
    return tmp_path / "planted"


@pytest.mark.parametrize("few", [1500, 10], ids=["few pages", "many pages"])
def test_each_stays_with_its_original(planted, monkeypatch, few):
    monkeypatch.setattr(near_copies, "_FEW_PAGES", few)
    result = api.evaluate(api.Images(planted, group="file"), degraded_copies=False)
    originals = [re.search(r"\d+", file)[0] for file in result.tested.rows.files]
    assert len(set(zip(originals, result.folds, strict=True))) == 36
    assert result.summary()["near_copies"] == 36
    assert not result.beats_guessing


def test_the_command_counts_and_shows_them_unless_it_is_told_not_to(planted, tmp_path):
    result = gputex("evaluate", planted, "--no-degraded-copies", "--report", tmp_path / "r.html")
    assert "36 of the images are near-copies" in result.stdout
    assert "no better than guessing" in result.stdout
    assert "One of two near-copies" in (tmp_path / "r.html").read_text("utf-8")
    unchecked = gputex(
        "evaluate", planted, "--no-degraded-copies", "--no-near-copies", "--group", "file", "--json"
    )
    summary = json.loads(unchecked.stdout)
    assert summary["near_copies"] is None
    assert summary["accuracy"] > 0.75


def test_tiles_of_a_periodic_texture_are_no_copies(tmp_path, random):
    y, x = np.indices((256, 256))
    for name, period in [("narrow", 7), ("wide", 12)]:
        waves = 50 * np.sin(2 * np.pi * x / period) * np.sin(2 * np.pi * y / period)
        weave = (waves + texture(random, 1, y.shape) / 2 + 64).astype(np.uint8)
        for k, tile in enumerate(weave.reshape(4, 64, 4, 64).swapaxes(1, 2).reshape(-1, 64, 64)):
            save(tmp_path / name / f"{k}.png", tile)
    assert api.evaluate(tmp_path, degraded_copies=False).near_copies == 0


def test_a_test_set_loses_those_of_training_images(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random)
    test = class_folders(tmp_path / "test", random, count=1)
    save(test / "fine/turned.png", np.rot90(api.read_image(photos / "fine/1.png")))
    result = api.evaluate(photos, test=test)
    assert (len(result.truth), result.near_copies) == (3, 1)


def test_a_test_set_loses_the_groups_of_the_training_set(tmp_path, random):
    class_folders(tmp_path, random)
    for table, numbers in [("train.csv", {0: "A", 1: "B"}), ("test.csv", {2: "B", 3: "C"})]:
        lines = (f"{name}/{k}.png,{name},{who}" for name in ("fine", "coarse") for k, who in numbers.items())
        (tmp_path / table).write_text("\n".join(["file,label,patient", *lines]))
    tables = ["--labels", tmp_path / "train.csv", "--test-labels", tmp_path / "test.csv"]
    result = gputex("evaluate", tmp_path, "--test", tmp_path, *tables, "--group", "patient", "--json")
    assert json.loads(result.stdout)["total"] == 2
    assert "Left out 2 of 4 test samples that belong to groups of the training set" in result.stderr


def test_a_volume_along_other_axes_is_a_copy(tmp_path, random):
    for k in range(6):
        voxels = tissue(random, shape=(12, 14, 16))
        folder = tmp_path / "ab"[k % 2]
        save_nifti(folder / f"{k}.nii", voxels, ras((1, 1, 1)))
        save_nifti(folder / f"{k}-turned.nii", voxels.transpose(2, 0, 1)[::-1], ras((1, 1, 1)))
    result = api.evaluate(tmp_path, api.Recipe("ibsi"))
    assert "6 of the images are copies" in result.protocol
    assert (result.folds[::2] == result.folds[1::2]).all()


def test_the_exposures_of_one_tile_stay_together(shared):
    folder = shared / "data/exposures"
    images = api.Images(folder, labels=folder / "tiles.csv", label="label")
    assert api.evaluate(images, degraded_copies=False).accuracy < 0.65


@pytest.mark.parametrize("frame", ["dish", "bar"])
def test_a_shared_frame_makes_no_copies_and_hides_none(tmp_path, random, frame):
    writing = 255 * np.kron(random.integers(2, size=(7, 56)), np.ones((2, 2), int))
    for k in range(12):
        pixels = texture(random, 1 + k // 6, (128, 128))
        if frame == "dish":
            pixels[np.hypot(*np.indices(pixels.shape) - 64) > 50] = 0
        else:
            pixels[104:] = 0
            pixels[108:122, 8:120] = writing
        save(tmp_path / f"{k // 6}/{k}.png", pixels)
    save(tmp_path / "1/again.png", saved_again(pixels))
    assert api.evaluate(tmp_path, degraded_copies=False).summary()["near_copies"] == 1


@pytest.mark.parametrize("things", [1, 2, 3])
def test_many_pictures_of_few_things_are_not_taken_for_a_frame(random, things):
    originals = [texture(random, 1, (64, 64)) for _ in range(things)]
    noise = random.normal(0, 0.03, (6 * things, 64, 64))
    pages = np.clip(np.repeat(originals, 6, axis=0) / 255 + noise, 0, 1)
    pairs = near_copies.near_copies_among(
        pages, np.full((len(pages), 2), 64), pages.reshape(len(pages), -1).astype(np.float32)
    )
    assert len(pairs) == 15 * things and (pairs[:, 0] // 6 == pairs[:, 1] // 6).all()
