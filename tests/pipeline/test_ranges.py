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
    image, mask = random.random((200, 200)), np.zeros((200, 200), np.uint8)
    image[:10, :10], mask[:10, :10] = 500 + 400 * random.random((10, 10)), 1
    save(tmp_path / "masks/0.png", mask)
    assert_allclose(
        measured(write(tmp_path / "in", [image]), tmp_path / "masks"), (image.min(), image.max()), rtol=1e-6
    )


def test_the_range_of_a_mapped_image_is_robust_too(tmp_path, random):
    image = random.random((100, 100))
    image[0, 0] = 1e6
    recipe = api.Recipe("glcm", 50, value_range="image")
    api.map_image(write(tmp_path / "in", [image]) / "0.tif", tmp_path / "m.tif", recipe, stride=50)
    expected = api.glcm_features(image[50:, 50:], value_range=(0, 1))[0, 0, 1]
    assert_allclose(tifffile.imread(tmp_path / "m.tif")[1, 1, 1], expected, rtol=0.05)
