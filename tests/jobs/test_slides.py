import numpy as np
import pytest
import shapely
from numpy.testing import assert_allclose

import gputex as api
from tests import drawings
from tests.textures import gputex, save, texture


@pytest.fixture
def slide(tmp_path, random):
    """Its levels differ, so that a result shows which was read."""
    levels = [texture(random, 1, (side, side)) for side in (1024, 256, 64)]
    return drawings.save_slide(tmp_path / "a.svs", levels), levels


@pytest.mark.parametrize(("microns", "level"), [(None, 0), (0.25, 0), (1, 1), (4, 2)])
def test_a_slide_is_read_at_the_level_that_the_spacing_needs(slide, microns, level):
    recipe = api.Recipe("glcm", spacing=microns and microns / 1000)
    found = api.extract(slide[0], recipe=recipe).to_pandas().filter(like="glcm")
    assert_allclose(found, api.GLCMFeatures().transform([slide[1][level]]))


def test_a_slide_between_levels_is_resampled_from_the_finer(tmp_path, slide):
    alone = drawings.save_slide(tmp_path / "b.svs", slide[1][1:2], microns=1)
    found, expected = (
        api.extract(path, recipe=api.Recipe("glcm", 32, spacing=0.002)).to_pandas()
        for path in (slide[0], alone)
    )
    assert found.drop(columns="file").equals(expected.drop(columns="file"))


def test_masks_boxes_and_margins_count_the_pixels_of_the_full_size(tmp_path, slide):
    path, levels = slide
    mask = np.zeros((1024, 1024), np.uint8)
    mask[200:600, 400:1000] = 1
    (tmp_path / "boxes.csv").write_text("file,xmin,ymin,xmax,ymax\na.svs,400,200,1000,600")
    means = {"features": "intensity", "value_range": (0, 1), "spacing": 0.001}
    for images, recipe in [
        (api.Images(path, save(tmp_path / "full.png", mask)), {}),
        (api.Images(path, save(tmp_path / "small.png", mask[::4, ::4])), {}),
        (
            api.Images(
                path, drawings.save_qupath(tmp_path / "a.geojson", [(shapely.box(400, 200, 1000, 600), {})])
            ),
            {},
        ),
        (api.Images(path, labels=tmp_path / "boxes.csv"), {}),
        (path, {"crop": (200, 424, 400, 24)}),
    ]:
        found = api.extract(images, recipe=api.Recipe(**means, **recipe)).to_pandas()
        assert_allclose(found.intensity_mean, [levels[1][50:150, 100:250].mean()])


def test_the_limit_of_pixels_is_for_the_level_that_is_read(tmp_path, random):
    smallest = np.hstack([texture(random, blur, (640, 320)) for blur in (0.5, 2.5)])
    path = drawings.save_slide(tmp_path / "a.svs", [(40_960, 40_960), (10_240, 10_240), smallest])
    assert (
        "--spacing 0.001 or more reads a level"
        in gputex("extract", path, "--tile", 64, "-o", "-", status=2).stderr
    )
    drawn = [
        (shapely.box(20_480 * k, 10_240 * row, 20_480 * (k + 1), 10_240 * (row + 1)), {"class": name})
        for k, name in enumerate(["fine", "coarse"])
        for row in range(4)
    ]
    shapes = drawings.save_qupath(tmp_path / "a.geojson", drawn)
    gputex(
        "train",
        path,
        "--masks",
        shapes,
        "--spacing",
        "16um",
        "--tile",
        32,
        "--features",
        "glcm",
        "-o",
        tmp_path / "m.gputex",
    )
    gputex(
        "map",
        path,
        "--model",
        tmp_path / "m.gputex",
        "--stride",
        32,
        "--no-guard",
        "-o",
        tmp_path / "map.tif",
    )
    labels = api.read_image(tmp_path / "map.tif")
    assert labels.shape == (20, 20) and (labels[:, :10] == 1).all() and (labels[:, 10:] == 0).all()
