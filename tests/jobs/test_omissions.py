import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputex as api
from gputex.pipeline.inputs import parts
from gputex.pipeline.running import units
from tests import drawings
from tests.textures import BLURS, gputex, save, texture

CROP = (3, 20, 5, 2)
KEPT = np.s_[3:-20, 5:-2]


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("tile", [None, 16])
def test_a_crop_gives_the_rows_of_the_cropped_file(tmp_path, random, monkeypatch, tile, has_mask):
    monkeypatch.setattr(parts, "PART_PIXELS", 4000)
    monkeypatch.setattr(units, "_MOST_BYTES", 1000)
    image = texture(random, 1, (150, 100))
    mask = np.uint8(texture(random, 9, image.shape) > 128)
    tables = []
    for name, box, crop in [("whole", (), CROP), ("cut", KEPT, None)]:
        masks = save(tmp_path / f"{name}.png", mask[box]) if has_mask else None
        images = api.Images(save(tmp_path / f"{name}.tiff", image[box]), masks)
        tables.append(api.extract(images, recipe=api.Recipe("glcm", tile, crop=crop)).to_pandas())
    found, expected = tables
    assert_array_equal(found.filter(like="glcm"), expected.filter(like="glcm"))
    if tile or not has_mask:
        assert_array_equal(found[["row", "col"]], expected[["row", "col"]] + [3, 5])


def test_a_model_stores_its_crop_for_files_and_arrays(tmp_path, random):
    classes = list(BLURS) * 4
    images = [texture(random, BLURS[name], (84, 64)) for name in classes]
    model = api.ImageClassifier("glcm", crop=CROP).fit(images, classes)
    model.save(tmp_path / "m.gputex")
    loaded = api.load_model(tmp_path / "m.gputex")
    expected = api.ImageClassifier("glcm").fit([image[KEPT] for image in images], classes)
    expected = expected.predict_proba([image[KEPT] for image in images])
    for image in images:
        image[-20:] = 0
    paths = [save(tmp_path / f"in/{k:02}.png", image) for k, image in enumerate(images)]
    assert loaded.crop == CROP
    assert_allclose(loaded.predict_proba(images), expected)
    assert_allclose(loaded.predict_proba(paths), expected)
    assert list(api.predict(loaded, paths).to_pandas().prediction) == classes
    assert set(api.predict(loaded, paths, crop=(0, 0, 0, 0)).to_pandas().row) == {0}


@pytest.mark.parametrize(
    ("option", "cause"), [("1,2", "top, bottom, left and right"), ("0,64,0,0", "leaves nothing")]
)
def test_a_wrong_crop_is_refused(tmp_path, random, option, cause):
    image = save(tmp_path / "a.png", texture(random, 1))
    assert cause in gputex("extract", image, "--crop", option, "-o", "-", status=2).stderr


@pytest.mark.parametrize(
    ("dtype", "offset", "fill"),
    [
        ("uint16", 1000, 0),
        ("int16", 1000, -9999),
        ("float32", 1000, float(np.finfo("f4").min)),
        ("float32", -100.5, 0),
    ],
)
def test_an_untagged_collar_stops_every_job_until_it_is_named(tmp_path, random, dtype, offset, fill):
    rows, columns = np.indices((96, 96))
    is_fill = rows + columns > 150
    values = [texture(random, 1, (96, 96)) + float(offset) for _ in range(2)]
    bands = np.where(is_fill, fill, values).astype(dtype)
    scene = drawings.save_raster(tmp_path / "a.tif", bands)
    common = (scene, "--channel", "0,1", "--features", "intensity")
    for job in (
        ("extract", "-o", "-"),
        ("map", "--tile", 8, "-o", tmp_path / "m.tif"),
        ("segment", "--classes", 2, "-o", tmp_path / "m.tif"),
    ):
        assert f"--nodata {fill}" in gputex(job[0], *common, *job[1:], status=2).stderr
    means = {
        nodata: api.extract(scene, recipe=api.Recipe("firstorder", channel=1, nodata=nodata))
        .to_pandas()
        .firstorder_mean[0]
        for nodata in (fill, "none")
    }
    assert means == pytest.approx({fill: bands[1][~is_fill].mean(), "none": bands[1].mean(dtype=float)})


def test_what_is_no_collar(tmp_path, random):
    image = texture(random, 1, (96, 96))
    collared = np.where(np.arange(96) < 20, 0, image).astype(np.uint8)
    drawings.save_raster(tmp_path / "tagged.tif", collared, nodata=0)
    drawings.save_raster(tmp_path / "lake.tif", np.where(np.arange(96) < 20, 128, image).astype(np.uint8))
    drawings.save_raster(tmp_path / "classes.tif", collared // 64)
    save(tmp_path / "photograph.png", collared)
    assert api.extract(tmp_path, recipe=api.Recipe(spacing="native")).rows == 4


def test_a_model_stores_its_fill_value(tmp_path, random):
    classes = list(BLURS) * 4
    images = [
        np.where(np.arange(64) < 9, 0, texture(random, BLURS[name]) | 1).astype(np.uint8) for name in classes
    ]
    model = api.ImageClassifier("glcm", nodata=0).fit(images, classes)
    paths = [drawings.save_raster(tmp_path / f"{k}.tif", image) for k, image in enumerate(images)]
    masked = [np.ma.masked_equal(image, 0) for image in images]
    assert_allclose(model.predict_proba(images), model.predict_proba(masked))
    assert_allclose(model.predict_proba(paths), model.predict_proba(masked))
