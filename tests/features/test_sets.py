"""Several families side by side, and what follows from a family's declaration."""

import inspect
import json
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from gputex import AMTFeatures, GLCMFeatures, RankletFeatures, feature_map, make_classifier, region_features
from gputex.backends import chunks
from gputex.core.settings import declared
from gputex.features.requests import as_feature_set
from gputex.features.sets import FeatureSet
from gputex.features.settings import all_settings, family_class
from gputex.features.transformers import as_transformer

FOUR = [RankletFeatures((4,)), GLCMFeatures(levels=4), AMTFeatures(1, (2,), samples=8), "ordinal"]


def names(*families):
    return as_feature_set(families).names


def test_a_second_family_of_one_kind_gets_its_number():
    first = GLCMFeatures().feature_names()
    found = names(GLCMFeatures(), "ordinal", GLCMFeatures(levels=8), GLCMFeatures(levels=4))
    assert found[:52] == first
    assert found[-104:] == [name.replace("glcm", f"glcm{k}") for k in (2, 3) for name in first]


def test_names_that_are_unique_keep_their_form():
    families = [RankletFeatures((6,)), RankletFeatures((4, 8))]
    assert names(*families) == [name for family in families for name in family.feature_names()]
    both = names(GLCMFeatures(), GLCMFeatures(statistics="moments"))
    assert [name for name in both if "glcm2" in name] == [f"glcm2_d1_{a}_entropy" for a in (0, 45, 90, 135)]
    assert len(set(names(RankletFeatures((4, 4, 4)), RankletFeatures((4,))))) == 44


@pytest.fixture
def uploads(real_cupy, monkeypatch):
    """The shape of each array of pixels that goes up."""
    shapes, real = [], chunks.to_module

    def counted(xp, array):
        if xp is real_cupy and isinstance(array, np.ndarray) and array.dtype != bool:
            shapes.append(array.shape)
        return real(xp, array)

    monkeypatch.setattr(chunks, "to_module", counted)
    return shapes


@pytest.mark.parametrize("gpu", ["cupy", "cuda"])
def test_four_families_share_one_upload(uploads, random, gpu):
    images = random.random((3, 24, 24))
    images[0, 0, 0] = np.inf  # inside for two of the families, and outside for the others
    found = as_transformer(FOUR).set_params(backend=gpu).transform(images)
    assert uploads == [(3, 24, 24)]
    alone = [as_transformer(family).set_params(backend=gpu).transform(images) for family in FOUR]
    assert_array_equal(found, np.hstack(alone))

    uploads.clear()
    region_features(images[1], np.ones((24, 24), int), FOUR, backend=gpu)
    assert uploads == [(1, 32, 32)]  # regions are padded to a few sizes


def test_a_map_keeps_the_order_of_its_families(random):
    image, mixed = random.random((24, 30)), [FOUR[2], FOUR[0], FOUR[3], FOUR[1]]
    maps = [feature_map(image, family, tile=20, stride=2) for family in mixed]
    assert_array_equal(feature_map(image, mixed, tile=20, stride=2), np.dstack(maps))


def test_a_transformer_in_a_list_still_chooses_the_backend(random):
    images, missing = random.random((1, 24, 24)), RankletFeatures((4,), backend="gpu")
    with pytest.raises(ValueError, match="backend must be"):
        make_classifier(["glcm", missing])["features"].transform(images)
    assert feature_map(images[0], ["glcm", missing], tile=24, backend="numpy").shape == (1, 1, 63)


@pytest.mark.parametrize("name", all_settings())
def test_a_family_follows_its_declaration(name):
    kind, family = all_settings()[name], family_class(name)()
    function = next(
        value
        for key, value in vars(sys.modules[type(family).__module__]).items()
        if key in gputex.__all__ and key in (name, f"{name}_features")
    )
    parameters = inspect.signature(function).parameters
    for setting, declaration in declared(kind).items():
        assert declaration.check(parameters[setting].default, setting) == getattr(family, setting)
        with pytest.raises(FrozenInstanceError):
            setattr(family, setting, None)
        with pytest.raises(ValueError, match=setting):
            type(as_transformer(name))(**{setting: "nonsense"}).fit()
    stored = json.loads(json.dumps([family.description()]))
    assert FeatureSet.from_description(stored).description() == stored
