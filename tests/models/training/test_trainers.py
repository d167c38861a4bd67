from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

import gputex as api
from gputex.core.answers import Output
from gputex.estimators.fitted import Fitted
from gputex.features.requests import as_feature_set
from gputex.models.model import Model
from gputex.pipeline.tables.reading import UnitReader
from tests.textures import class_folders


@pytest.mark.parametrize(
    ("targets", "settings", "cause"),
    [
        ((), {"gama": 1}, "no setting 'gama'; did you mean 'gamma'"),
        ((), {"n_components": 2}, "predicts classes, has no setting 'n_components'"),
        ((), {"C": "10"}, "C must be a positive number"),
        ((), {"class_weight": "balance"}, "class_weight must be"),
        ((), {"class_weight": {"fein": 2}}, "names 'fein'"),
        ((), {"blocks": [0, 1]}, "each of the 936 features"),
        (["size"], {"C": 1}, "predicts numbers, has no setting 'C'"),
        (["size"], {"scale": "yes"}, "scale must be True or False"),
    ],
    ids=str,
)
def test_a_mistyped_setting_fails_before_any_feature(tmp_path, random, monkeypatch, targets, settings, cause):
    photos = class_folders(tmp_path / "photos", random, count=1)
    (tmp_path / "l.csv").write_text("file,label,size\nfine/0.png,fine,1\ncoarse/0.png,coarse,2")
    monkeypatch.delattr(UnitReader, "__call__")
    images = api.Images(photos, labels=tmp_path / "l.csv", targets=targets)
    for job in (partial(api.evaluate, images), partial(api.train, images, tmp_path / "model")):
        with pytest.raises(ValueError, match=cause):
            job(model=settings)


@dataclass
class Brightest(Fitted):
    """A kind that the package has never heard of."""

    kind = "brightest"
    settings: dict = field(default_factory=dict)
    outputs = (Output("largest", "the largest"), Output("where", "its place"))

    def predict(self, X):
        return {"largest": X.max(axis=1), "where": X.argmax(axis=1)}


def test_tables_and_maps_write_whatever_outputs_a_model_has(tmp_path, random):
    image = next(class_folders(tmp_path / "photos", random, count=1).rglob("*.png"))
    model = api.ImageRegressor.holding(Model(as_feature_set("glcm"), Brightest(), 64))
    features = api.glcm_features(api.read_image(image))
    api.predict(model, image, tmp_path / "t.csv")
    header, row = (line.split(",")[5:] for line in (tmp_path / "t.csv").read_text().splitlines())
    assert header == ["largest", "where", "note"]
    assert row == [str(features.max()), f"{features.argmax()}.0", ""]
    assert api.map_image(image, tmp_path / "m.tif", model=model).layout.bands == ["the largest", "its place"]
    mapped = tifffile.imread(tmp_path / "m.tif").ravel()
    assert_array_equal(mapped, np.float32([features.max(), features.argmax()]))
