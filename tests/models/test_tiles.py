"""A model of tiles, given whole images from Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gputex as api
from tests.textures import class_folders, rows, save, texture


@pytest.fixture
def model(tmp_path, random):
    photos = class_folders(tmp_path / "photos", random)
    return api.train(photos, tmp_path / "m.gputex", api.Recipe(tile=32), degraded_copies=False).model


@pytest.mark.parametrize("form", ["list", "stack", "paths"])
def test_each_tile_gets_the_row_that_the_command_gives(model, tmp_path, random, form):
    images = [texture(random, 0.5, (70, 100)) for _ in range(2)]
    images[1][32:64, 64:96] = texture(random, 2.5, (32, 32))
    paths = [save(tmp_path / f"new/{k}/a.png", image) for k, image in enumerate(images)]
    given = {"list": images, "stack": np.array(images), "paths": paths}[form]
    api.predict(model, tmp_path / "new", tmp_path / "p.csv", guard=False)
    found, expected = model.predict_columns(given, guard=False), rows(tmp_path / "p.csv")
    assert list(
        zip(*(found[name].tolist() for name in ("image", "row", "col", "prediction")), strict=True)
    ) == [(int(row["file"][0]), int(row["row"]), int(row["col"]), row["prediction"]) for row in expected]
    assert_allclose(found["confidence"], [float(row["confidence"]) for row in expected], atol=1e-6)
    assert found["prediction"][-1] == "coarse"
    with pytest.raises(ValueError, match=r"image 0 holds 6 of the model's tiles.*predict_columns"):
        model.predict(given)


@pytest.mark.parametrize("shape", [(32, 32), (30, 32), (40, 63)])
def test_an_image_of_about_one_tile_gets_one_answer(model, tmp_path, random, shape):
    image = texture(random, 2.5, shape)
    for given in (image, save(tmp_path / "a.png", image)):
        assert model.predict([given], guard=False).tolist() == ["coarse"]
        assert "image" not in model.predict_columns([given])


def test_a_long_strip_is_no_sample(model, tmp_path, random):
    strip = texture(random, 2.5, (30, 300))
    for given in (strip, save(tmp_path / "a.png", strip)):
        with pytest.raises(ValueError, match="tile"):
            model.predict([given])


@pytest.mark.parametrize("estimator", [api.TextureSVC, api.TextureRegressor])
def test_groups_are_never_taken_by_position(random, estimator):
    X, y, groups = random.random((12, 3)), np.arange(12) % 2, np.arange(12) // 3
    with pytest.raises(TypeError, match="positional"):
        estimator().fit(X, y, *[np.ones(12)] * (estimator is api.TextureSVC), groups)


def test_each_file_is_cut_or_not_whatever_the_others_are(model, tmp_path, random):
    images = [texture(random, 2.5, shape) for shape in [(32, 70), (28, 28), (32, 63), (28, 40)]]
    paths = [save(tmp_path / f"{k}.png", image) for k, image in enumerate(images)]
    of_files, of_arrays = (model.predict_columns(given, guard=False) for given in (paths, images))
    assert of_files["image"].tolist() == of_arrays["image"].tolist() == [0, 0, 1, 2, 3]
    assert_allclose(of_files["confidence"], of_arrays["confidence"], atol=1e-6)
