import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputex
from gputex.backends.registry import Placement
from gputex.core.batch import ImageBatch, thousandths_of
from gputex.features.maps import map_features
from gputex.features.requests import as_feature_set


def luma(colours):
    return np.einsum("...cyx,c->...yx", colours.astype(np.int64), [299, 587, 114]) / 1000


def test_every_luma_of_16_bits_gives_its_thousandths_back():
    whole = np.arange(0, 65_535_001, 37).reshape(1, 1, -1)
    assert_array_equal(thousandths_of(whole / 1000), whole)


@pytest.mark.parametrize("stray", [np.nan, np.inf, 1e300, 0.0005, np.nextafter(1, 2), 2.0**31])
def test_one_other_value_anywhere_rules_them_out(stray):
    planes = np.ones((2, 400, 400))
    planes[1, -1, -1] = stray
    assert thousandths_of(planes) is None


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2"])
def test_colours_give_the_features_of_their_luma(backend, random, dtype):
    limits = np.iinfo(dtype)
    interleaved = random.integers(limits.min, limits.max, (2, 24, 26, 3), dtype, endpoint=True)
    colours = interleaved.transpose(0, 3, 1, 2)
    mask = np.add.outer(np.arange(24), np.arange(26)) > np.array([[[1]], [[-1]]])
    families = ["ordinal", gputex.RankletFeatures((4,)), "glcm", "intensity"]
    features = as_feature_set(families).with_range((limits.min, limits.max))
    late = ImageBatch(colours, mask, as_luma=True)
    early = ImageBatch.of_planes(luma(colours), mask)
    assert_array_equal(late.planes, early.planes)
    assert_array_equal(*(features.compute(batch, Placement(backend)) for batch in (late, early)))
    maps = [
        map_features(batch.with_arrays(lambda array: array[0]), features, 20, 3, Placement(backend))
        for batch in (late, early)
    ]
    assert_allclose(*maps, rtol=0, atol=1e-12)


@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".gif"])
def test_a_large_picture_is_copied_in_strips(tmp_path, random, suffix):
    from PIL import Image

    path = tmp_path / f"large{suffix}"
    Image.fromarray(random.integers(256, size=(1031, 1033, 3), dtype=np.uint8)).save(path)
    with Image.open(path) as image:
        assert_array_equal(gputex.read_image(path), luma(np.asarray(image.convert("RGB")).transpose(2, 0, 1)))
