"""Names, headers and options decide what a file is. Its pixels and the other files never do."""

import numpy as np
import pytest

import gputex as api
from tests.textures import class_folders, gputex, rows, save, texture

DISC = (np.hypot(*(np.indices((64, 64)) - 30)) < 20).astype(np.uint8)


@pytest.fixture
def photos(tmp_path, random):
    return class_folders(tmp_path / "photos", random)


def roles(folder, **options):
    return {row.file: row.role for row in api.inspect(api.Images(folder, **options))}


def images_in(folder, **options):
    return [file for file, role in roles(folder, **options).items() if role == "image"]


def test_a_class_of_stripes_keeps_its_rows(photos, tmp_path):
    for k in range(4):
        save(
            photos / "striped" / f"{k}.png",
            np.tile(np.arange(64) // (8 + k) % 2 * 255, (64, 1)).astype(np.uint8),
        )
    assert api.extract(photos, tmp_path / "t.csv").rows == 16


def test_files_that_differ_only_in_their_suffix_stop_a_job_until_an_option_settles_it(photos, tmp_path):
    for path in list(photos.rglob("*.png")):
        save(path.with_suffix(".tiff"), DISC)
    job = ("extract", photos, "--features", "intensity", "-o", tmp_path / "t.csv")
    said = gputex(*job, status=2).stderr
    assert all(word in said for word in ("--include", "--masks", "gputex inspect"))
    assert set(roles(photos).values()) == {"ambiguous"}

    gputex(*job, "--include", "*.png", "--masks", photos)
    assert [(row["file"][-4:], row["object"]) for row in rows(tmp_path / "t.csv")] == [(".png", "1")] * 12
    assert len(images_in(photos, include=["*.png", "*.tiff"])) == 24


def test_a_folder_whose_name_could_mean_masks_is_ambiguous(photos):
    for k in range(4):
        save(photos / "roi" / f"{k}.png", DISC)
    assert roles(photos)["roi/0.png"] == "ambiguous"
    assert len(images_in(photos, exclude="roi")) == 12
    assert len(images_in(photos, include=["roi", "*"])) == 16


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"include": "fine"}, 4),
        ({"include": ["fine/*", "coarse/0.*"]}, 5),
        ({"include": "*.PNG", "exclude": "[01].png"}, 6),
        ({"include": "**/3.png"}, 3),
        ({"include": ".\\fine\\*.png"}, 4),
    ],
)
def test_patterns_pick_files(photos, options, count):
    assert len(images_in(photos, **options)) == count


def test_a_pattern_that_matches_nothing_is_named(photos, tmp_path):
    said = gputex("extract", photos, "--include", "*.jpg", "-o", tmp_path / "t.csv", status=2).stderr
    assert "'*.jpg' matches no file" in said


def test_adding_files_changes_no_other_files_role(photos, random):
    before = roles(photos)
    for k in range(20):
        save(photos / "more" / f"{k}.png", DISC if k % 2 else texture(random, 1))
    assert roles(photos).items() >= before.items()


def test_the_photographs_of_magnetic_tiles_and_their_masks(shared):
    folder = shared / "data" / "exposures"
    assert "ambiguous" in roles(folder).values()
    photographs = images_in(folder, include="*.jpg")
    assert len(photographs) == 233 and all(name.endswith(".jpg") for name in photographs)
    found = api.inspect(api.Images(folder, folder, include="*.jpg"))
    pairs = {row.file: row.detail for row in found if row.role == "mask"}
    assert pairs == {name.replace(".jpg", ".png"): name for name in photographs}
