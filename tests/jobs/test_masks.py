import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

import gputex as api
from tests.jobs.test_tables import table
from tests.textures import class_folders, gputex, save, texture

LABELS = np.zeros((64, 64), np.uint8)
LABELS[4:40, 2:34], LABELS[30:, 34:], LABELS[:3, 60:] = 5, 2, 9


def test_each_kind_of_mask(tmp_path, random):
    image = texture(random, 1)
    for name in ("binary", "ones", "labels", "palette", "empty"):
        save(tmp_path / f"in/sub/{name}.png", image)
    Image.fromarray(LABELS == 5).save(save(tmp_path / "in/masks/sub/binary.png", LABELS))
    save(tmp_path / "in/masks/ones.png", (LABELS == 5).astype(np.uint8))
    Image.fromarray(LABELS.astype(np.float32)).save(tmp_path / "in/masks/sub/labels.tif")
    coloured = Image.fromarray(LABELS)
    coloured.putpalette(random.integers(256, size=768, dtype=np.uint8).tobytes())
    coloured.save(tmp_path / "in/masks/sub/palette.png")
    save(tmp_path / "in/masks/sub/empty.png", LABELS * 0)
    result = gputex("extract", tmp_path / "in", "--masks", tmp_path / "in/masks", "-o", tmp_path / "t.csv")
    assert "3 rows hold NaN" in result.stderr

    found, expected = (
        table(tmp_path / "t.csv").set_index("file"),
        api.region_features(image, LABELS, "ranklet")[1],
    )
    for name in ("labels", "palette"):
        rows = found.loc[f"sub/{name}.png"]
        assert rows[["object", "row", "col"]].to_numpy().tolist() == [[2, 30, 34], [5, 4, 2], [9, 0, 60]]
        assert_array_equal(rows.iloc[:, 4:-1], expected)
        assert list(rows.note) == ["", "", "the region is too small for ranklet_4_mc"]
    for name, value in [("binary", 255), ("ones", 1)]:
        assert found.loc[f"sub/{name}.png"].tolist() == [0, value, 4, 2, *expected[1], ""]
    assert found.loc["sub/empty.png"].note


def test_tiles_under_a_label_image(tmp_path, random):
    image = texture(random, 1)
    save(tmp_path / "masks/a.png", LABELS)
    gputex(
        "extract",
        save(tmp_path / "a.png", image),
        "--masks",
        tmp_path / "masks",
        "-o",
        tmp_path / "t.csv",
        "--tile",
        32,
        "--features",
        "glcm",
    )
    found = table(tmp_path / "t.csv")
    assert found[["row", "col", "object"]].to_numpy().tolist() == [
        [0, 0, 5],
        [0, 32, 2],
        [0, 32, 5],
        [0, 32, 9],
        [32, 0, 5],
        [32, 32, 2],
        [32, 32, 5],
    ]
    assert_array_equal(
        found.iloc[4, 5:-1], api.glcm_features(image[32:, :32], mask=LABELS[32:, :32] == 5).ravel()
    )


@pytest.fixture
def masked(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random)
    for path in photos.rglob("*.png"):
        save(tmp_path / "masks" / path.relative_to(photos), LABELS)
    return photos, "--masks", tmp_path / "masks"


def test_bad_masks_are_named_failures(masked, tmp_path):
    masks = masked[2]
    (masks / "fine/0.png").rename(masks / "0.png")  # three images have this stem
    save(masks / "fine/1.png", LABELS[:60])
    save(masks / "fine/2.png", ndimage.gaussian_filter(np.uint8(255) * (LABELS == 5), 1))
    Image.fromarray(LABELS).save(masks / "fine/3.tif")
    (masks / "coarse/0.png").write_bytes(b"")
    stderr = gputex("extract", *masked, "-o", tmp_path / "t.csv", status=1).stderr
    for line in [
        "fine/0.png: there is no mask",
        "has 60×64 pixels, but it has 64×64",
        "soft edge",
        "several masks",
        "coarse/0.png: its mask 0.png: the file is empty",
    ]:
        assert line in stderr
    assert len(table(tmp_path / "t.csv")) == 21


def test_small_regions_are_counted_and_left_out(masked, tmp_path):
    model, output = tmp_path / "model", tmp_path / "p.csv"
    for command in (
        ["evaluate", *masked, "--invariance"],
        ["train", *masked, "-o", model],
        ["predict", model, *masked, "-o", output],
    ):
        assert "Left out 12 of 36 samples" in gputex(*command).stderr
    found = table(output).fillna({"prediction": ""})
    assert ((found.prediction == "") == (found.object == 9)).all()
