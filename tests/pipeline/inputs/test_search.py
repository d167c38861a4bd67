"""What a search of a folder takes, passes over and fails, and what an output may replace."""

import os
import re

import numpy as np
import pytest
import tifffile

import gputex as api
from gputex.pipeline.inputs import parts, scene
from gputex.pipeline.running import units
from gputex.pipeline.tables.reading import UnitReader
from tests.textures import class_folders, gputex, rows, save, texture

DISC = (np.hypot(*(np.indices((64, 64)) - 30)) < 20).astype(np.uint8)


@pytest.fixture
def photos(tmp_path, random):
    return class_folders(tmp_path / "photos", random)


def extract(folder, *options, status=0):
    output = folder.with_name("t.csv")
    said = gputex("extract", folder, "--features", "intensity", "-o", output, *options, status=status).stderr
    return [row["file"] for row in rows(output)] if status < 2 else [], said


def test_every_file_is_read_failed_or_counted(photos, random):
    (photos / "scans").mkdir()
    for name in ("scans/IM0001", "scans/1.2.840.17"):
        (photos / name).write_bytes(bytes(128) + b"DICM" + bytes(50))
    for name in ("a.jxl", "b.nii.gz", "notes.txt", "more.txt", "README"):
        (photos / name).write_text("something")
    np.save(photos / "plane.npy", texture(random, 1))
    for name, array in [
        ("fine/0.npy", DISC),
        ("vector.npy", np.arange(5)),
        ("cells_seg.npy", np.array({}, object)),
    ]:
        np.save(photos / name, array)
    files, said = extract(photos, status=1)
    assert (len(files), files[-1]) == (13, "plane.npy")
    assert re.findall("failed: (.*?): .*(JPEG XL|NIfTI|DICOM)", said) == [
        ("a.jxl", "JPEG XL"),
        ("b.nii.gz", "NIfTI"),
        ("scans/1.2.840.17", "DICOM"),
        ("scans/IM0001", "DICOM"),
    ]
    assert "Passed over 6 other files: 3 .npy, 2 .txt, 1 without a suffix." in said
    assert "DICOM" in gputex("extract", photos / "scans", "-o", photos / "t.csv", status=2).stderr


def test_own_outputs_are_passed_over(photos, tmp_path):
    gputex("train", photos, "--tile", 32, "-o", tmp_path / "model")
    image = photos / "fine/0.png"
    gputex("map", image, "--model", tmp_path / "model", "--stride", 16, "-o", photos / "fine/classes.tif")
    for layout in ("tiled", "imagej"):
        options = ["--features", "ordinal", "--tile", 32, "--stride", 16, "--layout", layout]
        gputex("map", image, *options, "-o", photos / f"{layout}.tif")
    files, said = extract(photos)
    assert len(files) == 12
    assert (
        "5 maps and overlays of gputex's own: fine/classes.confidence.tif, fine/classes.overlay.png" in said
    )


@pytest.mark.parametrize("pattern", ["{}/{}_mask.png", "masks/{}/{}.png"])
def test_masks_are_no_samples(photos, pattern):
    for path in list(photos.rglob("*.png")):
        save(photos / pattern.format(path.parent.name, path.stem), DISC)
    files, said = extract(photos)
    assert len(files) == 12
    assert "Passed over 12 files that are named as masks" in said


def test_flat_or_binary_classes_are_no_masks(photos, random):
    for k in range(4):
        save(photos / f"blank/{k}.png", 0 * DISC)
        save(photos / f"speckle/{k}.png", (texture(random, 1) > 128).astype(np.uint8))
        save(photos / f"larger/{k}.png", np.tile(DISC, (2, 1)))
    assert len(extract(photos)[0]) == 24


def test_small_textured_objects_on_black_are_no_masks(tmp_path, random):
    for k in range(4):
        save(tmp_path / f"in/small/{k}.png", np.pad(texture(random, 1, (16, 16)), 24))
        save(tmp_path / f"in/large/{k}.png", texture(random, 1))
    assert len(extract(tmp_path / "in")[0]) == 8


@pytest.mark.parametrize("kind", ["jpeg", "trimap", "red on white", "pores"])
def test_a_folder_that_is_called_masks(tmp_path, random, kind):
    for k, name in enumerate("abcde"):
        disc = np.pad(DISC, k)
        mask = {
            "jpeg": disc * 255,
            "trimap": disc + 1,
            "red on white": np.dstack([disc * 0 + 1, ~disc, ~disc]) * 255,
            "pores": (texture(random, 1, disc.shape) > 128) * 255,
        }[kind]
        save(tmp_path / f"in/images/{name}/0.png", texture(random, 1, disc.shape))
        save(tmp_path / f"in/masks/{name}/0.{'jpg' if kind == 'jpeg' else 'png'}", mask.astype(np.uint8))
    assert extract(tmp_path / "in")[0] == [f"images/{name}/0.png" for name in "abcde"]


def test_links(photos, tmp_path, random):
    (photos / "best").symlink_to("fine")
    (photos / "coarse/borrowed.png").symlink_to("../fine/0.png")
    (photos / "fine/up").symlink_to(tmp_path)
    (photos / "fine/loop").symlink_to("loop")
    for name in ("outside", "outside again"):
        (photos / name).symlink_to(save(tmp_path / "elsewhere/a.png", texture(random, 1)).parent)
    files, said = extract(photos, status=1)
    assert (len(files), files[-1]) == (13, "outside/a.png")
    assert "same folder: best, coarse/borrowed.png, fine/up, outside again." in said
    assert "failed: fine/loop: it cannot be read" in said


def test_an_unreadable_folder_fails_alone(photos, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("medium"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    files, said = extract(photos, status=1)
    assert len(files) == 8
    assert "failed: medium/: the folder cannot be read: Permission denied" in said


@pytest.mark.parametrize("split", [False, True])
def test_a_file_that_changes_while_it_is_read_fails(photos, random, monkeypatch, split):
    path = photos / "stack.tif"
    tifffile.imwrite(path, texture(random, 1, (6, 64, 64)))
    os.utime(path, (1, 1))
    if split:
        monkeypatch.setattr(parts, "PART_PIXELS", 5000)
        monkeypatch.setattr(units, "_MOST_BYTES", 20_000)
    owner, name = (UnitReader, "samples") if split else (scene, "as_grey")
    real = getattr(owner, name)

    def meddle(first, *args):
        if args[-2].first == 2 if split else first.files == (path,):  # between two parts, or two pages
            tifffile.imwrite(path, texture(random, 1, (6, 64, 64)))
        return real(first, *args)

    monkeypatch.setattr(owner, name, meddle)
    files, said = extract(photos, "--jobs", 1, status=1)
    assert len(files) == 12
    assert "stack.tif changed while it was read" in said


def test_no_output_replaces_an_input_or_a_read_only_file(photos, tmp_path):
    masks = tmp_path / "masks"
    before = (photos / "fine/0.png").read_bytes()
    for path in photos.rglob("*.png"):
        save(masks / path.relative_to(photos), DISC)
    (tmp_path / "image.csv").symlink_to(photos / "fine/0.png")
    (tmp_path / "mask.csv").hardlink_to(masks / "fine/0.png")
    (tmp_path / "image.html").symlink_to(photos / "fine/0.png")
    for name in ("image.csv", "mask.csv"):
        said = gputex("extract", photos, "--masks", masks, "-o", tmp_path / name, status=2).stderr
        assert "one of the inputs" in said
    said = gputex("evaluate", photos, "--report", tmp_path / "image.html", status=2).stderr
    assert "one of the inputs" in said
    assert (photos / "fine/0.png").read_bytes() == before
    (tmp_path / "t.csv").touch(0o444)
    assert "read-only" in extract(photos, status=2)[1]


def test_the_name_given_says_the_format(photos, tmp_path):
    (tmp_path / "t.csv").symlink_to("kept.parquet")
    assert len(extract(photos)[0]) == 12
    assert (tmp_path / "kept.parquet").read_text().startswith("file,page")


@pytest.mark.parametrize("name", ["x" * 251 + ".csv", "é" * 125 + ".csv"])
def test_the_longest_names(photos, tmp_path, name):
    assert api.extract(photos, tmp_path / name).rows == 12
    assert "too long" in gputex("extract", photos, "-o", tmp_path / f"xx{name}", status=2).stderr


def test_absurd_arguments_end_with_a_message(photos, tmp_path):
    (tmp_path / "loop.tif").symlink_to("loop.tif")
    args = ["map", photos / "fine/0.png", "--features", "glcm"]
    huge = 10**20
    assert "symbolic links" in gputex(*args, "--tile", 8, "-o", tmp_path / "loop.tif", status=2).stderr
    for options in (
        ["--tile", huge],
        *(["--tile", 8, name, huge] for name in ("--stride", "--page", "--glcm-distances")),
    ):
        assert options[-2] in gputex(*args, *options, "-o", tmp_path / "m.tif", status=2).stderr
    gputex("evaluate", photos, "--cv", huge, "--jobs", huge, "--seed", huge)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    "option", [["--tile", 32, "--tile", 64], ["--octaves", 1, "--octaves=2"], ["-o", "other.csv"]]
)
def test_a_second_value_is_refused(photos, option):
    assert "takes one value" in extract(photos, *option, status=2)[1]


def test_a_mistake_found_late_leaves_no_hidden_folder(photos, tmp_path):
    (tmp_path / "l.csv").write_text("file,size\nfine/0.png,1\nfine/1.png,2\ncoarse/0.png,3")
    args = ["--labels", tmp_path / "l.csv", "--target", "size", "--components", 9, "-o", tmp_path / "model"]
    assert "resume" not in gputex("train", photos, *args, status=2).stderr
    assert not list(tmp_path.glob(".*"))
