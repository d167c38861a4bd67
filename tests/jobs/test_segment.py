import json

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_array_equal

import gputex as api
from gputex.features import map_grid
from gputex.models.canvas import Cells
from gputex.models.tiles import candidates, survey
from gputex.models.votes import TileLabeller
from tests.textures import class_folders, gputex, save, texture

SHAPE = (100, 163)
LEFT = np.broadcast_to(np.arange(SHAPE[1]) < 95, SHAPE)


def scene(random):
    return np.where(LEFT, texture(random, 0.5, SHAPE), texture(random, 2, SHAPE)).clip(1)


@pytest.fixture
def strokes():
    paint = np.zeros(SHAPE, np.uint8)
    paint[5:90, 3], paint[10:95, 140] = 7, 3
    return paint


def test_thin_strokes_label_every_pixel_with_their_values(random, strokes):
    labels = api.segment(scene(random), scribbles=strokes)
    assert (labels == np.where(LEFT, 7, 3)).mean() > 0.97
    assert set(np.unique(labels)) == {3, 7}


def test_the_rounds_mend_a_poor_first_guess(random):
    """The classes meet at column 20, and the guess says 29. One round leaves 4 % of the cells wrong."""
    usable, columns = np.ones((1, 40, 40), bool), np.tile(np.arange(40), 40)
    Z = np.c_[columns // 20 * 2 + columns / 20, np.zeros(1600)] + random.normal(0, 0.4, (1600, 2))
    cells = survey.CellFeatures(Cells(24), [np.s_[0:40, 0:40]], usable, Z)
    guess = candidates.Candidate(cells, None, (columns >= 29).astype(int).reshape(usable.shape), 2)
    assert (candidates._after_rounds(guess, Z).votes.ravel() != (columns >= 20)).mean() < 0.005


def test_clusters_are_numbered_by_size_whatever_the_threads(random):
    image = scene(random)
    labels = api.segment(image, classes=2)
    assert (labels == 2 - LEFT).mean() > 0.97
    assert_array_equal(api.segment(image, classes=2, n_jobs=1), labels)


def test_brightness_and_colour_alone_tell_classes_apart(random, strokes):
    noise = texture(random, 1, SHAPE) / 255
    tinted = np.dstack([noise + LEFT, noise + ~LEFT])
    beyond_a_cell = (
        abs(np.arange(SHAPE[1]) - 95) > 9
    )  # a tile across a step of brightness is like neither side
    assert (api.segment(tinted[..., 0] * 900, classes=2) == 2 - LEFT)[:, beyond_a_cell].all()
    assert (api.segment(tinted, scribbles=strokes, channel_axis=-1) == np.where(LEFT, 7, 3))[
        :, beyond_a_cell
    ].all()


def test_a_small_class_survives(random):
    y, x = np.indices((256, 256))
    spots, paint = np.hypot(y % 128 - 64, x % 128 - 64) < 24, np.zeros((256, 256), np.uint8)
    paint[64, 54:74], paint[128, 20:230] = 2, 1
    labels = api.segment(
        np.where(spots, texture(random, 2, y.shape), texture(random, 0.5, y.shape)), scribbles=paint
    )
    assert (labels[64::128, 64::128] == 2).all()
    assert (labels[spots] == 2).sum() > 0.75 * (spots | (labels == 2)).sum()


def test_only_pixels_without_data_get_no_label(random, strokes):
    image = scene(random).astype(float)
    image[30:70, 30:50] = image[::10] = image[random.random(SHAPE) < 0.03] = np.nan
    for options, expected in [({"scribbles": strokes}, np.where(LEFT, 7, 3)), ({"classes": 2}, 2 - LEFT)]:
        labels = api.segment(image, **options)
        assert_array_equal(labels == 0, np.isnan(image))
        assert (labels == expected)[labels > 0].mean() > 0.95


def test_an_island_too_small_for_the_features_gets_no_guess(random, strokes, caplog):
    inside = np.pad(np.ones(SHAPE, bool), [(0, 100), (0, 0)])
    inside[180:192, 130:142] = True
    image, paint = np.tile(scene(random), (2, 1)), np.pad(strokes, [(0, 100), (0, 0)])
    assert not api.segment(image, scribbles=paint, mask=inside)[100:].any()
    assert "144 pixels got no label" in caplog.text
    with pytest.raises(ValueError, match="need 19×19 pixels with data"):
        api.segment(image[100:], classes=2, mask=inside[100:])


def test_a_large_image_is_learnt_from_patches_and_labelled_without_seams(
    random, strokes, monkeypatch, calls_of
):
    image = np.tile(scene(random), (3, 2))
    monkeypatch.setattr(survey, "_MOST_CELLS", 800)
    patches, blocks = calls_of(survey, "map_features"), calls_of(TileLabeller, "__call__")
    options = {"scribbles": np.pad(strokes, [(0, 200), (0, 163)]), "tile": 24}
    whole = api.segment(image, **options)
    assert (whole == np.tile(np.where(LEFT, 7, 3), (3, 2))).mean() > 0.95
    assert len(patches) > 1 and len(blocks) == 1
    monkeypatch.setattr(map_grid, "_BLOCK_PIXELS", 112)
    assert_array_equal(api.segment(image, **options), whole)
    assert len(blocks) > 4


def test_the_command_keeps_the_placement_and_saves_a_model(tmp_path, random, strokes):
    image, place = scene(random), {"transform": rasterio.Affine(2, 0, 500, 0, -2, 900), "crs": "EPSG:32633"}
    image[:20, 100:120] = 0
    with rasterio.open(
        path := tmp_path / "a.tif", "w", "GTiff", *SHAPE[::-1], 1, dtype="uint8", nodata=0, **place
    ) as file:
        file.write(image, 1)
    colours = np.array([[0, 0, 0], [255, 0, 0], [0, 0, 255]], np.uint8)[(strokes == 7) + 2 * (strokes == 3)]
    paint, model = save(tmp_path / "paint.png", colours), tmp_path / "m.gputex"
    result = gputex("segment", path, "--scribbles", paint, "-o", tmp_path / "s.tif", "--save-model", model)

    with rasterio.open(tmp_path / "s.tif") as file:
        labels = file.read(1)
        assert (file.transform, file.crs, file.nodata) == (*place.values(), 0)
        assert json.loads(file.tags()["TIFFTAG_IMAGEDESCRIPTION"])["classes"] == ["#0000ff", "#ff0000"]
    assert_array_equal(labels == 0, image == 0)
    assert (labels == 1 + LEFT)[image > 0].mean() > 0.97
    pixels = np.count_nonzero(labels == 2)
    assert result.stdout.splitlines()[3].split()[::2][:3] == ["2", str(pixels), "%"]
    assert result.stdout.split()[-1] == str(4 * pixels)
    assert (tmp_path / "s.overlay.png").exists()

    gputex("segment", path, "--model", model, "-o", tmp_path / "again.tif")
    assert_array_equal(tifffile.imread(tmp_path / "again.tif"), labels)
    gputex(
        "map",
        save(tmp_path / "b.png", scene(random)),
        "--model",
        model,
        "--stride",
        4,
        "--full-size",
        "-o",
        tmp_path / "m.tif",
    )
    assert (tifffile.imread(tmp_path / "m.tif") == 1 + LEFT).mean() > 0.9


def test_clear_errors(tmp_path, random, strokes):
    image, flat = (
        save(tmp_path / "a.png", scene(random)),
        save(tmp_path / "flat.png", np.full(SHAPE, 9, np.uint8)),
    )
    for source, options, cause in [
        (image, ["--scribbles", save(tmp_path / "one.png", strokes.clip(0, 1))], "only one class"),
        (
            image,
            ["--scribbles", save(tmp_path / "small.png", strokes[1:])],
            "has 99×163 pixels, but it has 100×163",
        ),
        (image, ["--classes", 40], "cannot hold 40 classes"),
        (flat, ["--classes", 2], "cannot hold 2 classes"),
        (image, ["--classes", 1], "--classes"),
        (image, [], "give one of --scribbles, --labelled, --classes, --model"),
        (image, ["--classes", 2, "--tile", 101], "too small for a tile of 101"),
    ]:
        assert cause in gputex("segment", source, *options, "-o", tmp_path / "s.tif", status=2).stderr
    assert not (tmp_path / "s.tif").exists()
    with pytest.raises(ValueError, match="the image's size"):
        api.segment(scene(random), scribbles=strokes.T)


@pytest.mark.parametrize("stored", [False, True])
def test_training_refuses_strokes_and_leaves_out_slivers(tmp_path, random, stored):
    photos = class_folders(tmp_path / "photos", random, count=2)

    def train(width, status):
        for path in photos.rglob("*.png"):
            save(
                tmp_path / "masks" / path.relative_to(photos),
                np.tile(np.arange(64) < width, (64, 1)).astype(np.uint8),
            )
        source = [photos, "--masks", tmp_path / "masks", "--tile", 32, "--features", "glcm"]
        if stored:
            gputex("extract", *source, "-o", tmp_path / "t.parquet")
        return gputex(
            "train",
            *([tmp_path / "t.parquet"] if stored else source),
            "-o",
            tmp_path / "m.gputex",
            status=status,
        ).stderr

    assert "gputex segment" in train(7, 2)
    assert "Left out 12 of 24 samples" in train(39, 0)
    assert api.load_model(tmp_path / "m.gputex").stored().guard.least_pixels == 32 * 32


def test_the_mosaic(shared):
    image, truth, scribbles = (
        api.read_image(shared / f"data/mosaic/{name}.png") for name in ("image", "truth", "scribbles")
    )
    assert (api.segment(image, scribbles=scribbles) == truth).mean() >= 0.98
    counts = np.histogram2d(api.segment(image, classes=5).ravel(), truth.ravel(), 5)[0]
    assert sorted(counts.argmax(axis=1)) == list(range(5))
    assert counts.max(axis=1).sum() >= 0.97 * truth.size
