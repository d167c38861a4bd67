import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal

import gputex as api
from gputex.pipeline.inputs import parts
from tests.textures import gputex, save, texture

TINTS = {"warm": (60, 0, -60), "cold": (-60, 0, 60)}


def bands(random, count=3, shape=(40, 48)):
    return np.stack([texture(random, 1, shape) // 2 + 64 for _ in range(count)])


@pytest.fixture
def photos(tmp_path, random):
    for name, tint in TINTS.items():
        for k in range(4):
            save(
                tmp_path / f"photos/{name}/{k}.png",
                (np.moveaxis(bands(random), 0, 2) + tint).astype(np.uint8),
            )
    return tmp_path / "photos"


def write_ome(path, planes, names):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        path, planes, ome=True, photometric="minisblack", metadata={"axes": "CYX", "Channel": {"Name": names}}
    )


def write_imagej(path, planes, names):
    tifffile.imwrite(path, planes, imagej=True, metadata={"axes": "CYX", "Labels": names})


def write_gdal(path, planes, names, **options):
    count, height, width = planes.shape
    options = {
        "driver": "GTiff",
        "transform": rasterio.Affine(2, 0, 5, 0, -2, 9),
        "photometric": "minisblack",
    } | options
    with rasterio.open(
        path, "w", height=height, width=width, count=count, dtype=planes.dtype, **options
    ) as file:
        file.write(planes)
        file.descriptions = names


def write_envi(path, planes, names):
    write_gdal(path.with_suffix(".img"), planes, names, driver="ENVI")


@pytest.mark.parametrize("write", [write_ome, write_imagej, write_gdal, write_envi])
def test_columns_carry_the_files_names_and_each_channel_has_its_range(tmp_path, random, write):
    planes, names = bands(random) * np.array([1, 16, 200], np.uint16)[:, None, None], ["DAPI", "B08", "488"]
    (tmp_path / "in").mkdir()
    write(tmp_path / "in/a.tif", planes, names)
    gputex(
        "extract",
        tmp_path / "in",
        "--channel",
        "all",
        "--features",
        "glcm",
        "--octaves",
        2,
        "-o",
        tmp_path / "t.parquet",
    )
    table = pd.read_parquet(tmp_path / "t.parquet")
    for name, plane in zip(names, planes, strict=True):
        alone = api.GLCMFeatures(value_range=(plane.min(), plane.max()), octaves=2)
        assert_array_equal(
            table[[f"{name}_{column}" for column in alone.feature_names()]], alone.transform([plane])
        )
    path = tmp_path / "in" / table.file[0]
    assert_array_equal(api.read_image(path, channel="all"), np.moveaxis(planes, 0, 2))
    assert_array_equal(api.read_image(path, channel=["b08", 488]), np.moveaxis(planes[1:], 0, 2))
    assert_array_equal(api.read_image(path, channel="dapi"), planes[0])


def test_all_leaves_out_alpha_and_masks_what_is_transparent(tmp_path, random):
    pixels = np.moveaxis(bands(random, 4), 0, 2)
    pixels[:3, :, 3] = 0
    found = api.read_image(save(tmp_path / "a.png", pixels), channel="all")
    assert_array_equal(found.data, pixels[..., :3])
    assert_array_equal(found.mask, np.dstack([pixels[..., 3] == 0] * 3))
    assert api.read_image(save(tmp_path / "grey.png", pixels[..., 0]), channel="all").shape == (40, 48, 1)


@pytest.mark.parametrize("options", [[], ["--tile", 20]])
def test_each_band_keeps_its_own_nodata(tmp_path, random, options):
    planes = bands(random)
    planes[0, :9], planes[2, :, 30:] = 0, 0
    write_gdal(path := tmp_path / "a.tif", planes, ["a", "b", "c"], nodata=0)
    for job, suffix, read in [
        ("extract", "parquet", lambda path: pd.read_parquet(path).iloc[:, 5:]),
        ("map", "tif", tifffile.imread),
    ]:
        found = []
        for channel in ("all", 0, 1, 2):
            more = options if job == "extract" else ["--tile", 16, "--stride", 3]
            gputex(
                job, path, "--features", "glcm", "--channel", channel, *more, "-o", tmp_path / f"out.{suffix}"
            )
            found.append(np.array(read(tmp_path / f"out.{suffix}")))
        assert_array_equal(found[0], np.concatenate(found[1:], axis=-1))


def test_named_channels_are_found_in_any_order_and_a_file_without_them_fails(tmp_path, random):
    planes = bands(random, 2)
    write_ome(tmp_path / "in/a.tif", planes, ["DAPI", "GFP"])
    write_ome(tmp_path / "in/b.tif", planes[::-1], ["GFP", "DAPI"])
    write_ome(tmp_path / "in/c.tif", planes, ["DAPI", "Cy5"])
    job = ("extract", tmp_path / "in", "-o", tmp_path / "t.csv")
    assert "a.tif has DAPI, GFP; c.tif has DAPI, Cy5" in gputex(*job, "--channel", "all", status=2).stderr
    result = gputex(*job, "--channel", "DAPI", "--channel", "GFP", status=1)
    assert "there is no channel GFP" in result.stderr
    table = pd.read_csv(tmp_path / "t.csv")
    assert table.file.tolist() == ["a.tif", "b.tif"]
    assert_array_equal(table.iloc[0, 1:], table.iloc[1, 1:])


def test_names_that_differ_in_every_file_are_no_names(tmp_path, random):
    for k in range(2):
        write_imagej(tmp_path / f"{k}.tif", bands(random, 2), [f"well{k}_a.tif", f"well{k}_b.tif"])
    gputex("extract", tmp_path, "--channel", "all", "--features", "intensity", "-o", tmp_path / "t.csv")
    assert list(pd.read_csv(tmp_path / "t.csv"))[5::7] == ["c0_intensity_mean", "c1_intensity_mean"]


def test_colour_tells_tints_apart_and_evaluate_mentions_it(photos, tmp_path):
    assert gputex("evaluate", photos, "--cv", 2).stderr.count("--colour") == 1
    result = gputex("evaluate", photos, "--colour", "--invariance", "--json", "--report", tmp_path / "r.html")
    assert "--colour" not in result.stderr
    assert json.loads(result.stdout)["accuracy"] == 1
    assert "--channel all" in gputex("evaluate", photos, "--colour", "--features", "glcm", status=2).stderr
    gputex("extract", photos, "--colour", "-o", tmp_path / "t.parquet")
    stored, read = (
        api.evaluate(source, api.Recipe("intensity", channel="all"))
        for source in (tmp_path / "t.parquet", photos)
    )
    assert_array_equal(stored.tested.rows.features, read.tested.rows.features)


def test_a_colour_model_predicts_maps_and_refuses_grey(photos, tmp_path, random):
    gputex(
        "train",
        photos,
        "--channel",
        "red",
        "--channel",
        2,
        "--features",
        "intensity",
        "--tile",
        20,
        "-o",
        model := tmp_path / "m.gputex",
    )
    save(photos / "grey.png", texture(random, 1))
    result = gputex("predict", model, photos, "--no-guard", "-o", tmp_path / "p.csv", status=1)
    assert "grey.png" in result.stderr
    assert "there is no channel red" in result.stderr
    table = pd.read_csv(tmp_path / "p.csv")
    assert (table.prediction == table.file.str[:4]).all()
    gputex(
        "map",
        photos / "warm/0.png",
        "--model",
        model,
        "--stride",
        9,
        "--no-guard",
        "-o",
        tmp_path / "m.tif",
    )
    assert (tifffile.imread(tmp_path / "m.tif") == 1).all()
    assert (
        "takes 2 channels"
        in gputex("predict", model, photos, "--channel", 0, "-o", tmp_path / "p.csv", status=2).stderr
    )

    loaded, tile = api.load_model(model), api.read_image(photos / "cold/0.png", channel="all")[:20, :20]
    assert loaded.channel == ("red", "blue")
    assert loaded.predict([tile[..., ::2]], guard=False).tolist() == ["cold"]
    assert loaded.predict([tile], guard=False).tolist() == ["cold"]
    for wrong in (np.dstack([tile, tile]), tile[..., 0]):
        with pytest.raises(ValueError, match="2 channels red, blue"):
            loaded.predict([wrong])


def test_explore_and_regression_keep_the_channel_axis(photos, tmp_path):
    features = api.AMTFeatures(scales=(1, 2), samples=50)
    found = api.explore(photos, api.Recipe(features, channel="all"), rank=2)
    assert found.features.shape == (8, 3, 2, 4, 2)
    api.write_report(found, tmp_path / "e.html")
    assert "Loadings by channel" in (tmp_path / "e.html").read_text()
    (tmp_path / "l.csv").write_text(
        "file,y\n" + "".join(f"{name}/{k}.png,{k}\n" for name in TINTS for k in range(4))
    )
    images = api.Images(photos, labels=tmp_path / "l.csv", targets=["y"])
    for chosen in (features, None):
        api.train(images, tmp_path / "m.gputex", api.Recipe(chosen, channel="all"))
        assert api.predict(tmp_path / "m.gputex", photos, tmp_path / "p.csv").rows == 8


def test_many_bands_are_read_a_strip_at_a_time(tmp_path, random, monkeypatch):
    monkeypatch.setattr(parts, "PART_PIXELS", 1 << 19)
    cube = random.integers(0, 256, (2048, 128, 120), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", cube, photometric="minisblack", planarconfig="contig", tile=(32, 32))
    recipe, one = api.Recipe("intensity", 32, "all"), api.Resources(n_jobs=1)
    tracemalloc.start()
    api.extract(tmp_path / "a.tif", tmp_path / "t.csv", recipe, resources=one)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cube.nbytes
    assert pd.read_csv(tmp_path / "t.csv").c119_intensity_mean.iloc[-1] == pytest.approx(
        cube[-32:, -32:, -1].mean() / 255
    )


def test_the_colour_textures(shared, tmp_path):
    for name, least in [("multiband", 0.975), ("coloured-brodatz", 0.965)]:
        for path in (shared / "data/colour" / name).iterdir():
            for side, half in zip(
                ("left", "right"), np.hsplit(api.read_image(path, channel="all"), 2), strict=True
            ):
                save(tmp_path / name / side / path.name, half)
        result = api.evaluate(
            tmp_path / name / "left",
            api.Recipe(tile=64, colour=True),
            test=tmp_path / name / "right",
            degraded_copies=False,
        )
        assert result.accuracy >= least


def test_all_needs_the_same_channels_in_every_file(photos, tmp_path, random):
    tifffile.imwrite(photos / "stack.tif", bands(random, 12), photometric="minisblack")
    recipe = api.Recipe("intensity", channel="all")
    with pytest.raises(ValueError, match=r"has red, green, blue; stack.tif has grey"):
        api.extract(photos, tmp_path / "t.csv", recipe)
    written = api.extract(api.Images(photos, exclude="*.tif"), tmp_path / "t.csv", recipe)
    assert (written.rows, written.failures) == (8, [])


def test_the_filters_of_a_qptiff_name_its_channels(tmp_path, random):
    planes = bands(random, 2)
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as file:
        for plane, name in zip(planes, ("DAPI", "Cy5"), strict=True):
            text = f"<PerkinElmer-QPI-ImageDescription><Name>{name}</Name></PerkinElmer-QPI-ImageDescription>"
            file.write(plane, description=text, software="PerkinElmer-QPI", metadata=None)
        file.write(np.zeros((8, 8, 3), np.uint8), software="PerkinElmer-QPI", metadata=None)
    assert_array_equal(api.read_image(tmp_path / "a.qptiff", channel="Cy5"), planes[1])
