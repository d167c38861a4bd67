import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_array_equal

import gputex as api
from tests.textures import class_folders, gputex, save, texture

BOX = ["row", "col", "height", "width"]


@pytest.fixture
def scenes(tmp_path, random):
    """Fine on the left and coarse on the right, with two overlapping boxes on each side."""
    rows = []
    for k in range(4):
        save(
            tmp_path / f"in/{k}.png",
            np.hstack([texture(random, 0.5, (60, 60)), texture(random, 2.5, (60, 60))]),
        )
        rows += [
            f"{k}.png,{row},{col + row},{40 + k},45,{kind}"
            for kind, col in [("fine", 0), ("coarse", 60)]
            for row in (0, 10)
        ]
    (tmp_path / "boxes.csv").write_text("\n".join(["file,row,col,height,width,kind", *rows]))
    return tmp_path / "in", "--labels", tmp_path / "boxes.csv"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_each_row_gives_a_row_with_its_other_columns(scenes, tmp_path, suffix):
    (tmp_path / "boxes.csv").write_text(
        "Width;File;Row;Col;Height;Id;note;Ra\n30;1.png;5;7;28;007;=1+1;1.5\n30;1.png;5;7;2.8e1;8;;2\n4;0.png;0;116;60;9;x;0.25\n"
    )
    gputex("extract", *scenes, "-o", output := tmp_path / f"t.{suffix}")
    table = (
        pd.read_parquet(output)
        if suffix == "parquet"
        else pd.read_csv(output, dtype={"Id": str}, float_precision="round_trip")
    )
    assert list(table)[:10] == ["file", "page", "object", *BOX, "Id", "labels_note", "Ra"]
    assert table[BOX].to_numpy().tolist() == [[0, 116, 60, 4], [5, 7, 28, 30], [5, 7, 28, 30]]
    assert (table.Id.tolist(), table.Ra.tolist()) == (["9", "007", "8"], [0.25, 1.5, 2])
    assert table.labels_note[1] == ("=1+1" if suffix == "parquet" else "'=1+1")
    assert "too small" in table.note[0]
    assert_array_equal(
        table.iloc[1, 10:-1], api.ranklet_features(api.read_image(scenes[0] / "1.png")[5:33, 7:37])
    )


def test_every_job_takes_boxes_and_writes_a_label_table(scenes, tmp_path):
    result = api.evaluate(api.Images(scenes[0], labels=scenes[2]), predictions=tmp_path / "cv.csv")
    assert (result.correct, len(set(zip(result.tested.rows.files, result.folds, strict=True)))) == (16, 4)
    gputex("train", *scenes, "-o", model := tmp_path / "m.gputex")
    gputex("predict", model, *scenes, "-o", tmp_path / "p.csv")
    gputex("extract", *scenes, "--features", "ordinal", "-o", tmp_path / "t.parquet")
    gputex("explore", *scenes, "--features", "glcm", "-o", tmp_path / "e.html")
    given = pd.read_csv(scenes[2])
    for name in ("cv.csv", "p.csv"):
        assert_array_equal(pd.read_csv(tmp_path / name)[["file", *BOX, "prediction"]], given)
    for source in (
        [scenes[0], "--labels", tmp_path / "p.csv"],
        [tmp_path / "t.parquet", "--label", "kind"],
        [tmp_path / "t.parquet", *scenes[1:]],
    ):
        assert json.loads(gputex("evaluate", *source, "--json").stdout)["correct"] == 16
    gputex("predict", model, scenes[0], "-o", tmp_path / "whole.csv")
    assert "height" not in pd.read_csv(tmp_path / "whole.csv")


def test_a_model_of_tiles_takes_each_box_whole(scenes, tmp_path, random):
    gputex("train", class_folders(tmp_path / "photos", random), "--tile", 32, "-o", tmp_path / "m.gputex")
    gputex("predict", tmp_path / "m.gputex", *scenes, "--no-guard", "-o", tmp_path / "p.csv")
    assert_array_equal(pd.read_csv(tmp_path / "p.csv").prediction, pd.read_csv(scenes[2]).kind)
    assert (
        "leave out --tile"
        in gputex("train", *scenes, "--tile", 32, "-o", tmp_path / "m.gputex", status=2).stderr
    )


def test_overlapping_boxes_never_lie_on_both_sides(scenes, tmp_path):
    header = "file,row,col,height,width,kind\n"
    boxes = [(0, 0, "a"), (4, 4, "a"), (32, 30, "a"), (0, 60, "b"), (30, 88, "b"), (32, 90, "b")]
    scenes[2].write_text(header + "".join(f"0.png,{row},{col},26,26,{kind}\n" for row, col, kind in boxes))
    images = api.Images(scenes[0], labels=scenes[2])
    folds = api.evaluate(images, api.Recipe("glcm")).folds
    assert folds[0] == folds[1] != folds[2]
    assert folds[3] != folds[4] == folds[5]
    (tmp_path / "test.csv").write_text(header + "0.png,29,29,3,3,a\n0.png,40,0,20,20,a\n")
    result = api.evaluate(
        images, api.Recipe("glcm"), test=api.Images(scenes[0], labels=tmp_path / "test.csv")
    )
    assert result.tested.rows.places["row"].tolist() == [40]
    assert "Another 1 share pixels" in result.protocol


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("0.png,-1,0,30,30", "row 2: row is -1"),
        ("0.png,0,0.5,30,30", "row 2: col is 0.5"),
        ("0.png,0,0,0,30", "row 2: height is 0"),
        ("0.png,0,0,30,", "row 2: width is empty"),
        ("0.png,31,0,30,30", "leaves the image"),
        ("stack.tif,0,0,30,30", "several pages"),
    ],
)
def test_a_wrong_box_is_named(scenes, tmp_path, random, cells, cause):
    tifffile.imwrite(scenes[0] / "stack.tif", texture(random, 1, (2, 40, 40)), photometric="minisblack")
    scenes[2].write_text(f"file,row,col,height,width\n{cells}\n")
    assert cause in gputex("extract", *scenes, "-o", tmp_path / "t.csv", status=2).stderr


def test_boxes_on_pages_and_under_masks(tmp_path, random):
    stack, mask = texture(random, 1, (2, 40, 40)), np.tri(40, dtype=np.uint8) + 1
    mask[:, :4] = 0
    save(tmp_path / "masks/a.png", mask)
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack")
    (tmp_path / "b.csv").write_text(
        "file,page,object,row,col,height,width\na.tif,1,0,2,2,9,9\na.tif,0,2,2,2,9,9\n"
    )
    options = ["--masks", tmp_path / "masks", "--labels", tmp_path / "b.csv", "--features", "intensity"]
    gputex("extract", tmp_path / "a.tif", *options, "-o", tmp_path / "t.csv")
    box = np.s_[2:11, 2:11]
    means = [stack[0][box][mask[box] == 2].mean(), stack[1][box][mask[box] > 0].mean()]
    assert (255 * pd.read_csv(tmp_path / "t.csv").intensity_mean).tolist() == pytest.approx(means)


def test_extract_takes_a_list_of_files_or_tiles(scenes, tmp_path):
    for text, options, expected in [
        ("file\n2.png\n", [], [["2.png", 0, 0, 0, 0]]),
        ("file,row,col,height,width\n2.png,B,3,1.5,2\n", [], [["2.png", 0, 0, 0, 0, "B", 3, 1.5, 2]]),
        (
            "file,page,object,row,col,who\n2.png,0,0,30,60,me\n",
            ["--tile", 30],
            [["2.png", 0, 0, 30, 60, "me"]],
        ),
    ]:
        scenes[2].write_text(text)
        gputex("extract", *scenes, *options, "-o", tmp_path / "t.csv")
        assert pd.read_csv(tmp_path / "t.csv").iloc[:, :-77].to_numpy().tolist() == expected
    assert "has no sample at" in gputex("extract", *scenes, "-o", tmp_path / "t.csv", status=2).stderr
    scenes[2].write_text("file,who\n2.png,me\n2.png,you\n")
    assert "rows 2 and 3" in gputex("extract", *scenes, "-o", tmp_path / "t.csv", status=2).stderr


def test_the_steel_boxes(shared, tmp_path):
    images = api.Images(shared / "data/steel/images", labels=shared / "data/steel/boxes.csv")
    api.extract(images, tmp_path / "t.parquet", api.Recipe("ordinal"))
    table = pd.read_parquet(tmp_path / "t.parquet")
    assert len(table) == 871
    assert_array_equal(table.note != "", table[["height", "width"]].min(axis=1) < 19)
    result = api.evaluate(images)
    assert pd.Series(result.folds).groupby(result.tested.rows.files).nunique().max() == 1
