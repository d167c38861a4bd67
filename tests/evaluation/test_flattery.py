"""Ordinary folders cannot flatter a score: copies at any angle, specimens in paths, splits, and telling headers."""

import json
import shlex

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import gputex as api
from gputex.pipeline.inputs import parts
from gputex.pipeline.inputs.specimens import specimens_of
from tests.textures import class_folders, gputex, rows, save, texture


def groups_found(folder, **options):
    return api.evaluate(folder, degraded_copies=False, **options).summary()["groups"]


def exported(folder, random, specimens):
    """Save each specimen's pictures under names that tell nothing, in a class that means nothing."""
    for k, pictures in enumerate(specimens):
        for pixels in pictures:
            save(folder / str(k % 2) / f"{random.integers(1 << 60)}.png", np.ascontiguousarray(pixels))
    return folder


@pytest.mark.parametrize("shape", [(128, 128), (120, 170)])
@pytest.mark.parametrize("way", ["black corners", "a larger canvas", "flipped too"])
def test_copies_are_found_at_any_angle(tmp_path, random, shape, way):
    def copies(image):
        for angle in (0, *random.uniform(5, 45, 2)):
            turned = np.array(
                Image.fromarray(image).rotate(angle, Image.BILINEAR, expand=way == "a larger canvas")
            )
            yield turned[::-1] if angle and way == "flipped too" else turned

    assert (
        groups_found(exported(tmp_path, random, (copies(texture(random, 1.5, shape)) for _ in range(12))))
        == 12
    )


def test_the_same_black_corners_join_nothing(tmp_path, random):
    pictures = (
        Image.fromarray(texture(random, 1.5, (96, 96))).rotate(20 * (k % 3), Image.BILINEAR)
        for k in range(24)
    )
    assert groups_found(exported(tmp_path, random, ([np.array(picture)] for picture in pictures))) == 24


def test_many_copies_do_not_crowd_out_another(tmp_path, random):
    def copies(image):
        noisy = np.uint8((image + random.normal(0, 10, image.shape)).clip(0, 255))
        return [np.rot90(side, k) for each in (image, noisy) for side in (each, each.T) for k in range(4)]

    assert groups_found(exported(tmp_path, random, (copies(texture(random, 1.5)) for _ in range(6)))) == 6


def test_dust_on_the_sensor_joins_nothing(tmp_path, random):
    dust = 1 - 9 * ndimage.gaussian_filter((random.random((96, 96)) < 0.004) * 1.0, 1.3).clip(0, 0.1)
    pictures = ([np.uint8((90 + texture(random, 2, (96, 96)) / 3) * dust)] for _ in range(40))
    assert groups_found(exported(tmp_path, random, pictures)) == 40


def test_pages_that_are_read_in_strips_are_checked(tmp_path, random, monkeypatch):
    monkeypatch.setattr(parts, "PART_PIXELS", 1 << 14)
    for k in range(6):
        image = texture(random, 2, (256, 256))
        (tmp_path / str(k % 2)).mkdir(exist_ok=True)
        for name, pixels in [("a", image), ("b", image[::-1])]:
            tifffile.imwrite(tmp_path / f"{k % 2}/{name}{k}.tif", pixels, rowsperstrip=16)
    monkeypatch.setattr("gputex.pipeline.tables.reading.UnitReader._note_miniature", lambda *_: None)
    assert groups_found(tmp_path) == 6


def test_a_tables_images_are_checked_while_they_are_there(tmp_path, random, caplog):
    images = (texture(random, 1.5) for _ in range(8))
    folder = exported(tmp_path / "images", random, ([image, image[::-1]] for image in images))
    api.extract(folder, tmp_path / "tables/t.parquet")
    assert groups_found(tmp_path / "tables/t.parquet") == 8
    folder.rename(tmp_path / "gone")
    caplog.set_level("INFO")
    assert api.evaluate(tmp_path / "tables/t.parquet").summary()["near_copies"] is None
    assert "cannot be checked" in caplog.text


@pytest.mark.parametrize(
    "pattern", ["core{}/slice{}.png", "patient{}_tile{}.png", "scans/core{}/{}.png", "p{}t{}.png"]
)
def test_the_specimens_that_paths_name_stay_together(tmp_path, random, pattern):
    for k, part in np.ndindex(8, 3):
        save(tmp_path / str(k % 2) / pattern.format(k, part), texture(random, 0.6 + k / 4))
    result = api.evaluate(tmp_path, degraded_copies=False)
    assert (np.ptp(result.folds.reshape(8, 3), axis=1) == 0).all()
    assert len({row.group for row in api.inspect(tmp_path)}) == 8
    assert "--group file" in gputex("evaluate", tmp_path, "--no-degraded-copies").stderr
    assert json.loads(gputex("evaluate", tmp_path, "--group", "file", "--json").stdout)["groups"] == 24


def test_names_that_leave_too_few_groups_name_no_specimens():
    assert specimens_of({f"{name}/{name}_{k}.png": name for name in "ab" for k in range(9)}) == {}
    assert specimens_of({f"a/{'IMG' if k % 2 else 'DSC'}_{k}.png": "a" for k in range(9)}) == {}
    assert specimens_of({f"a/15-scale_{k // 3}_im_{k % 3}_grey.png": "a" for k in range(9)}) == {}


@pytest.mark.parametrize("patients", [(4, 4), (2, 10)])
@pytest.mark.parametrize(
    "pattern",
    [
        "{part}0X/patient{k}/{tile}.png",
        "patient{k}/{part}0X/{tile}.png",
        "view{part}/patient{k}_tile{tile}.png",
        "patient{k}/slice{part}_tile{tile}.png",
        "patient{k}/{part}{tile}.png",
        "patient{k}_x{part}_y{tile}.png",
        "patient{k}_tile{part}{tile}_HE.png",
        "patch_patient{k}_node_{part}_x_{tile}_y_0.png",
        "patient{k}_tile{part}_png.rf.{tile}f3a.png",
        "tile{part}{tile}_patient{k}.png",
        "{part}0x_patient{k}_tile{tile}.png",
    ],
)
def test_the_specimen_is_found_among_other_names(pattern, patients):
    paths = {
        f"{k < patients[0]}/{pattern.format(k=k, part=part, tile=tile)}": f"patient{k}"
        for k, part, tile in np.ndindex(sum(patients), 5, 3)
    }
    assert specimens_of({path: path.partition("/")[0] for path in paths}) == paths


@pytest.mark.parametrize(
    "ending",
    [
        "_{x}_{y}",
        "_row_{x}_col_{y}",
        "_x{x}_y{y}",
        "_({x}, {y})",
        " [x={x},y={y},w=64,h=64]",
        "_png.rf.{x}a{y}",
    ],
)
def test_a_tiles_place_is_no_part_of_its_specimen(ending):
    paths = {
        f"{k % 2}/slide{letter}{ending.format(x=64 * x, y=64 * y)}.png": f"slide{letter}"
        for k, letter in enumerate("ABCDEFGH")
        for x, y in np.ndindex(4, 4)
    }
    assert specimens_of({path: path[0] for path in paths}) == paths


def test_lone_images_are_still_split_when_each_file_is_its_own_group(tmp_path, random):
    for blur in (0.7, 2):
        save(tmp_path / f"{blur}.png", texture(random, blur, (128, 192)))
    assert api.evaluate(api.Images(tmp_path, group="file"), api.Recipe(tile=64)).accuracy == 1


def test_specimens_yield_if_copies_join_them_all(tmp_path, random):
    """The first part of a name is an exposure, in each of which every specimen was photographed."""
    for k in range(8):
        image = texture(random, 1.5)
        for exposure in range(3):
            save(tmp_path / f"{k % 2}/exposure{exposure}_{k}.png", image // (1 + exposure) + exposure)
    assert groups_found(tmp_path) == 8


@pytest.mark.parametrize(
    "splits",
    [
        ("train", "val", "test"),
        ("Training Dataset", "Testing Dataset"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("trainval", "holdout"),
        ("train_img", "test_img"),
    ],
)
def test_the_parts_of_a_split_are_no_classes(tmp_path, random, splits):
    for split in splits:
        class_folders(tmp_path / split, random, 2)
    said = gputex("train", tmp_path, "-o", tmp_path / "m", status=2).stderr
    assert shlex.join(["evaluate", str(tmp_path / splits[0]), "--test", str(tmp_path / splits[-1])]) in said


def test_classes_may_have_a_word_of_a_split_in_their_names(tmp_path, random):
    for k in range(8):
        save(tmp_path / f"{['before_training', 'tensile_test'][k % 2]}/{k}.png", texture(random, 1 + k % 2))
    assert api.evaluate(tmp_path).accuracy == 1


@pytest.mark.parametrize("fact", ["size", "format", "depth", None])
def test_a_header_that_tells_the_class_is_named(tmp_path, random, fact):
    for k in range(24):
        is_marked = k % 2 == 0
        side = random.integers(64, 80) + 30 * (is_marked and fact == "size")
        pixels = texture(random, 1, (side, side)).astype(
            np.uint16 if is_marked and fact == "depth" else np.uint8
        )
        save(tmp_path / f"{k % 2}/{k}.{'bmp' if is_marked and fact == 'format' else 'png'}", pixels)
    found = api.evaluate(tmp_path, degraded_copies=False).summary()["telling_headers"]
    assert [sentence.split()[2] for sentence in found] == [fact] * bool(fact)


def test_the_rarer_class_is_positive_unless_another_is_named(tmp_path, random):
    for k in range(30):
        save(tmp_path / f"in/{'crack' if k < 8 else 'good'}/{k}.png", texture(random, random.uniform(0.7, 2)))
    result = api.evaluate(tmp_path / "in", predictions=tmp_path / "p.csv")
    summary = result.summary()
    assert (summary["positive"], summary["sensitivity"]) == (
        "crack",
        (result.predicted[:8] == "crack").mean(),
    )
    assert api.evaluate(tmp_path / "in", positive="good").summary()["sensitivity"] == summary["specificity"]
    assert "--tune" in gputex("evaluate", tmp_path / "in").stdout
    assert "crack, good" in gputex("evaluate", tmp_path / "in", "--positive", "dent", status=2).stderr
    for row in rows(tmp_path / "p.csv"):
        of_prediction = float(row["confidence"])
        expected = of_prediction if row["truth"] == row["prediction"] else 1 - of_prediction
        assert float(row["truth_probability"]) == pytest.approx(expected) and row["condition"]

    assert (
        "crack, good" in gputex("train", tmp_path / "in", "--positive", "good", "-o", tmp_path / "m").stderr
    )
    model, image = api.load_model(tmp_path / "m"), [tmp_path / "in/good/9.png"]
    assert model.predict_columns(image)["p_good"] == model.predict_proba(image)[0, 1]


def test_thousands_of_boxes_on_one_image_keep_five_folds(tmp_path, random):
    save(tmp_path / "a.png", np.hstack([texture(random, blur, (1000, 500)) for blur in (0.6, 2)]))
    corners = random.integers(990, size=(2000, 2))
    lines = (f"a.png,{y},{x},10,10,{x // 500}\n" for y, x in corners)
    (tmp_path / "boxes.csv").write_text("file,row,col,height,width,kind\n" + "".join(lines))
    result = api.evaluate(
        api.Images(tmp_path, labels=tmp_path / "boxes.csv"), "intensity", degraded_copies=False
    )
    assert np.bincount(result.folds).min() > 300
    places = np.column_stack([result.tested.rows.places[name] for name in ("row", "col")])
    first, second = np.nonzero((abs(places[:, None] - places) < 10).all(axis=2))
    assert (result.folds[first] == result.folds[second]).all()


def test_degraded_copies_do_not_spoil_a_measure_of_focus(random):
    blurs = random.uniform(0.5, 2.5, 80)
    images = [texture(random, blur) for blur in blurs]
    errors = [
        np.std(
            api.ImageRegressor(degraded_copies=degraded, guard=False)
            .fit(images[:40], blurs[:40])
            .predict(images[40:])
            - blurs[40:]
        )
        for degraded in (False, True)
    ]
    assert errors[1] < 1.2 * errors[0]
