"""The dry run."""

import numpy as np
import pytest

import gputex as api
from tests.medical import SECRETS, save_series, tissue
from tests.textures import gputex, rows, save, texture


@pytest.fixture
def folder(tmp_path, random):
    save(tmp_path / "in/oak/a.png", np.dstack([texture(random, blur, (40, 50)) for blur in (1, 2, 3)]))
    save(tmp_path / "in/oak/a_mask.png", np.ones((40, 50), np.uint8))
    save(tmp_path / "in/elm/b.tiff", texture(random, 1, (5, 30, 20)).astype(np.uint16))
    (tmp_path / "in/elm/broken.png").write_bytes(b"no picture")
    (tmp_path / "in/notes.txt").write_text("nothing")
    return tmp_path / "in"


def test_every_file_has_a_row_with_its_role(folder, tmp_path):
    gputex("inspect", folder, "-o", tmp_path / "t.csv", status=1)
    table = {row["file"]: row for row in rows(tmp_path / "t.csv")}
    assert list(table["oak/a.png"])[:2] == ["file", "role"]
    assert {file: row["role"] for file, row in table.items()} == {
        "elm/b.tiff": "image",
        "elm/broken.png": "failure",
        "notes.txt": "passed over",
        "oak/a.png": "image",
        "oak/a_mask.png": "passed over",
    }
    facts = ("size", "pages", "depth", "channels", "class")
    assert [table["oak/a.png"][name] for name in facts] == ["40×50", "1", "8-bit", "red, green, blue", "oak"]
    assert [table["elm/b.tiff"][name] for name in facts] == ["30×20", "5", "16-bit", "grey", "elm"]


def test_a_mask_names_its_image_and_an_image_without_one_fails(folder):
    found = {row.file: row for row in api.inspect(api.Images(folder, masks=folder))}
    assert found["oak/a_mask.png"][1:3] == ("mask", "oak/a.png")
    assert found["elm/b.tiff"].role == "failure" and "mask" in found["elm/b.tiff"].detail


def test_a_series_is_one_row_with_its_spacing_and_no_id(tmp_path, random):
    for name in ("ct", "pet"):
        save_series(tmp_path / name, tissue(random), (2, 0.5, 0.5), PatientID="X17", **SECRETS)
    found = api.inspect(tmp_path)
    assert [(row.file, row.size, row.spacing, row.group) for row in found] == [
        (f"{name}/8", "12×14×16", "2×0.5×0.5 mm", "ct/8") for name in ("ct", "pet")
    ]
    printed = gputex("inspect", tmp_path).output
    assert "pet/8" in printed and "X17" not in printed
