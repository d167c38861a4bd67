"""The intensity range that a job measures."""

import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose

import gputex as api
from tests.textures import save


def measured(folder, masks=None):
    api.extract(api.Images(folder, masks), folder.with_name("t.csv"), api.Recipe("glcm"))
    return json.loads(folder.with_name("t.csv.gputex.json").read_text())["features"][0]["value_range"]


def write(folder, images):
    folder.mkdir()
    for k, image in enumerate(images):
        tifffile.imwrite(folder / f"{k}.tif", image.astype(np.float32))
    return folder


@pytest.mark.parametrize(
    "outliers", [np.s_[1, 5, 5], np.s_[:, 5, :3], np.s_[:, 7]], ids=["one", "some", "a row"]
)
@pytest.mark.parametrize("value", [900, -9999])
def test_outliers_do_not_flatten_the_rest(tmp_path, random, caplog, outliers, value):
    images = random.random((3, 100, 100))
    images[outliers] = value
    assert_allclose(measured(write(tmp_path / "in", images)), (0, 1), atol=0.03)
    assert "a robust range" in caplog.text


def test_long_tails_and_sparse_images_keep_their_extremes(tmp_path, random, caplog):
    for name, image in [
        ("tail", random.gamma(2, size=(200, 200))),
        ("sparse", 7.0 * (random.random((99, 99)) < 0.002)),
    ]:
        assert_allclose(measured(write(tmp_path / name, [image])), (image.min(), image.max()), rtol=1e-6)
    assert "robust" not in caplog.text


def test_what_the_masks_select_is_no_outlier(tmp_path, random):
    image = random.random((200, 200))
    image[:10, :10] = 500 + 400 * random.random((10, 10))
    save(tmp_path / "masks/0.png", (image >= 500).astype(np.uint8))
    found = measured(write(tmp_path / "in", [image]), tmp_path / "masks")
    assert_allclose(found, (image.min(), image.max()), rtol=1e-6)


@pytest.mark.parametrize("value_range", [None, "image"])
def test_a_maps_range_is_robust_by_default_and_image_means_what_it_does_in_python(
    tmp_path, random, value_range
):
    image = random.random((100, 100))
    image[0, 0] = 1e6
    recipe = api.Recipe("intensity", 50, value_range=value_range)
    api.map_image(write(tmp_path / "in", [image]) / "0.tif", tmp_path / "m.tif", recipe, stride=50)
    features = api.IntensityFeatures(value_range=value_range or (0, 1))
    expected = api.feature_map(image, features, tile=50, stride=50)[1, 1, 0]
    assert_allclose(
        tifffile.imread(tmp_path / "m.tif")[1, 1, 0], expected, rtol=1e-6 if value_range else 0.05
    )
