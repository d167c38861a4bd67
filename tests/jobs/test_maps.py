import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import gputex as api
from gputex.features import map_grid
from gputex.pipeline.maps import writing
from tests.textures import class_folders, gputex, save, texture

SCALE, TIEPOINTS, KEYS = 33550, 33922, 34735


def read(path):
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[0]
        assert page.is_tiled == (page.samplesperpixel > 1)
        assert page.compression != 1
        return page.asarray(), json.loads(page.description), {tag.code: tag.value for tag in page.tags}


@pytest.mark.parametrize("block", [32, 1024])
def test_a_feature_map_equals_the_library_whatever_the_block(tmp_path, random, monkeypatch, calls_of, block):
    monkeypatch.setattr(map_grid, "_BLOCK_PIXELS", block)
    monkeypatch.setattr(writing, "PART_PIXELS", 2000)
    blocks, strips = calls_of(writing, "_computed"), calls_of(writing, "read_mirrored")
    image = texture(random, 1, (90, 150)).astype(np.int16) * 9
    image[:30, :40] = -1
    geo = [
        (SCALE, "d", 3, (10, 20, 0)),
        (TIEPOINTS, "d", 6, (0, 0, 0, 5000, 9000, 0)),
    ]
    geo += [(KEYS, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)), (42113, "s", 0, "-1")]
    tifffile.imwrite(tmp_path / "a.tif", image, tile=(32, 32), compression="zlib", extratags=geo)
    gputex(
        "map", tmp_path / "a.tif", "-o", tmp_path / "m.tif", "--features", "glcm", "--tile", 16, "--stride", 2
    )

    assert (len(blocks), len(strips)) == ((15, 12) if block == 32 else (1, 1))
    values, about, tags = read(tmp_path / "m.tif")
    features = api.GLCMFeatures(value_range="image")
    expected = api.feature_map(api.read_image(tmp_path / "a.tif"), features, tile=16, stride=2)
    expected[:11, :16] = np.nan  # these tiles have their centres in the nodata corner
    assert_array_equal(values, expected.astype(np.float32))
    assert about["bands"] == features.feature_names()
    assert ">glcm_d1_0_asm<" in tags[42112]
    # The first pixel of the map, 2 wide, is centred 8 pixels into the image, so its corner is at 7.
    assert (tags[SCALE], tags[TIEPOINTS], tags[42113]) == ((20, 40, 0), (0, 0, 0, 5070, 8860, 0), "nan")
    assert 32633 in tags[KEYS]


def test_a_map_records_its_channel(tmp_path, random):
    image = save(tmp_path / "a.png", texture(random, 1, (20, 20, 3)))
    gputex("map", image, "-o", tmp_path / "m.tif", "--features", "glcm", "--tile", 16, "--channel", "green")
    assert read(tmp_path / "m.tif")[1]["channel"] == "green"


def test_a_class_map_with_its_picture(tmp_path, random):
    gputex("train", class_folders(tmp_path / "photos", random), "-o", tmp_path / "model", "--tile", 32)
    parts = [texture(random, 2.5), texture(random, 0.5), np.zeros((64, 64), np.uint8), texture(random, 0.5)]
    save(tmp_path / "masks/scan.png", np.tile(np.arange(256) < 192, (64, 1)).astype(np.uint8))
    image = save(tmp_path / "scan.png", np.hstack(parts))
    gputex(
        "map",
        image,
        "-o",
        tmp_path / "scan.tif",
        "--model",
        tmp_path / "model",
        "--stride",
        16,
        "--masks",
        tmp_path / "masks",
    )
    values, about, tags = read(tmp_path / "scan.tif")
    assert (about["classes"], tags[42113]) == (["coarse", "fine", "medium"], "255")
    assert values[:, 1::4].tolist() == [[0, 1, 255, 255]] * 3  # the blank part is unfamiliar, the last masked
    assert api.read_image(tmp_path / "scan.overlay.png").std() > 0
    assert_array_equal(api.read_image(image), np.hstack(parts))


def test_a_map_of_predicted_values(tmp_path, random):
    lines = [
        f"{save(tmp_path / f'{k}.png', texture(random, blur)).name},{blur}"
        for k, blur in enumerate(np.linspace(0.5, 2, 12))
    ]
    (tmp_path / "l.csv").write_text("\n".join(["file,blur <µm>", *lines]))
    gputex(
        "train",
        tmp_path,
        "--labels",
        tmp_path / "l.csv",
        "--target",
        "blur <µm>",
        "--amt-scales",
        "1-5",
        "-o",
        tmp_path / "model",
    )
    image = save(tmp_path / "scan.png", np.hstack([texture(random, 0.8), texture(random, 1.6)]))
    args = ["map", image, "-o", tmp_path / "m.tif", "--model", tmp_path / "model", "--stride", 64]
    assert "trained on whole images" in gputex(*args, status=2).stderr
    gputex(*args, "--tile", 64)
    values, about, _ = read(tmp_path / "m.tif")
    assert_allclose(values, [[0.8, 1.6]], rtol=0.15)
    assert about["bands"] == ["blur <µm>"]


def test_mistakes_are_named(tmp_path, random, monkeypatch):
    tifffile.imwrite(tmp_path / "a.tif", texture(random, 1, (2, 200, 200)))
    args = ["map", tmp_path / "a.tif", "--features", "glcm", "--tile", 16, "-o"]
    assert "would replace" in gputex(*args, tmp_path / "a.tif", status=2).stderr
    assert "pick one with --page" in gputex(*args, tmp_path / "m.tif", status=2).stderr
    assert "no page 2" in gputex(*args, tmp_path / "m.tif", "--page", 2, status=2).stderr
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert (
        "free on the disk; a stride of 3 fits"
        in gputex(*args, tmp_path / "m.tif", "--page", 1, status=2).stderr
    )
    gputex(*args, tmp_path / "m.tif", "--page", 1, "--stride", 3)


def test_a_mosaic_of_five_brodatz_textures(shared, tmp_path):
    photos = [api.read_image(shared / "data" / "brodatz" / f"D{k}.gif") for k in (77, 84, 55, 53, 24)]
    y, x = np.indices((320, 320))
    truth = np.where(np.hypot(y - 160, x - 160) < 75, 4, 2 * (y >= 160) + (x >= 160))
    for k, photo in enumerate(photos):
        save(tmp_path / f"train/{k}.png", photo[:320])
    save(tmp_path / "mosaic.png", np.choose(truth, [photo[320:, 160:480] for photo in photos]))
    gputex("train", tmp_path / "train", "--tile", 48, "-o", tmp_path / "model")
    gputex(
        "map", tmp_path / "mosaic.png", "--model", tmp_path / "model", "--stride", 4, "-o", tmp_path / "m.tif"
    )
    tiles = np.lib.stride_tricks.sliding_window_view(truth, (48, 48))[::4, ::4]
    pure = np.ptp(tiles, axis=(2, 3)) == 0
    share = (read(tmp_path / "m.tif")[0] == tiles[..., 0, 0])[pure].mean()
    print(f"{share:.2%} of {pure.sum()} positions")
    assert share >= 0.95


@pytest.mark.parametrize(("tile", "stride"), [(16, 1), (15, 4), (16, 5), (8, 20)])
def test_a_full_size_map_has_the_nearest_tiles_value_at_every_pixel(
    tmp_path, random, monkeypatch, calls_of, tile, stride
):
    monkeypatch.setattr(map_grid, "_BLOCK_PIXELS", 32)
    blocks = calls_of(writing, "_computed")
    image = texture(random, 1, (70, 93)).clip(1)
    image[30:33, 50:57] = 0
    geo = [(SCALE, "d", 3, (10, 20, 0)), (TIEPOINTS, "d", 6, (0, 0, 0, 5000, 9000, 0)), (42113, "s", 0, "0")]
    tifffile.imwrite(tmp_path / "a.tif", image, extratags=geo)
    options = ["--features", "intensity", "--tile", tile, "--stride", stride, "--full-size"]
    gputex("map", tmp_path / "a.tif", "-o", tmp_path / "m.tif", *options)

    assert len(blocks) > 3
    values, _, tags = read(tmp_path / "m.tif")
    tiles = api.feature_map(image, "intensity", tile=tile, stride=stride, mask=image).astype(np.float32)
    rows, columns = (
        np.abs(np.arange(length)[:, None] + 0.25 - (np.arange(count) * stride + tile // 2)).argmin(axis=1)
        for length, count in zip(image.shape, tiles.shape, strict=False)
    )
    assert_array_equal(values, np.where(image[..., None] > 0, tiles[rows][:, columns], np.nan))
    assert (tags[SCALE], tags[TIEPOINTS]) == ((10, 20, 0), (0, 0, 0, 5000, 9000, 0))


def test_withheld_pixels_of_a_full_size_map_stay_nodata(tmp_path, random):
    gputex(
        "train",
        class_folders(tmp_path / "photos", random),
        "--tile",
        32,
        "-o",
        model := tmp_path / "m.gputex",
    )
    scene = np.hstack([texture(random, 0.5, (70, 75)), np.full((70, 75), 9, np.uint8)])
    gputex(
        "map",
        save(tmp_path / "a.png", scene),
        "--model",
        model,
        "--stride",
        8,
        "--full-size",
        "-o",
        tmp_path / "m.tif",
    )
    classes, about, _ = read(tmp_path / "m.tif")
    assert classes.shape == read(tmp_path / "m.confidence.tif")[0].shape == scene.shape
    assert (classes[:, :50] == about["classes"].index("fine")).all()
    assert (classes[:, 100:] == 255).all()


def test_a_map_of_chosen_columns(tmp_path, random):
    image = save(tmp_path / "image.png", texture(random, 1))
    for name, chosen in [("all", []), ("some", ["--column", "glcm_d1_90_idm", "--column", "*_0_asm"])]:
        gputex(
            "map",
            image,
            "--features",
            "glcm",
            "--tile",
            9,
            "--stride",
            4,
            *chosen,
            "-o",
            tmp_path / f"{name}.tif",
        )
    assert np.array_equal(
        tifffile.imread(tmp_path / "some.tif"), tifffile.imread(tmp_path / "all.tif")[..., [30, 0]]
    )
