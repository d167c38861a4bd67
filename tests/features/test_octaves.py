"""Every family again on the image halved."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

import gputex

FAMILIES = [
    gputex.OrdinalFeatures(),
    gputex.RankletFeatures((2, 6)),
    gputex.GLCMFeatures(value_range=(0, 255)),
    gputex.AMTFeatures(2, (1, 3), samples=None, value_range=(0, 255)),
    gputex.IntensityFeatures(value_range=(0, 255)),
]
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.family)


def changed(family, **settings):
    return type(family)(**{**family.get_params(), **settings})


def halved(image):
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return image[: 2 * height, : 2 * width].reshape(height, 2, width, 2).mean(axis=(1, 3))


@each_family
@pytest.mark.parametrize("masked", [False, True])
def test_an_octave_is_the_family_on_block_means(family, masked, backend, random):
    image = random.integers(256, size=(101, 106), dtype=np.uint8)
    outside = np.tri(101, 106, k=-70, dtype=bool) & masked
    full = np.where(outside, np.nan, image)
    if family.family in ("ordinal", "ranklet"):
        full = rankdata(full, nan_policy="omit", axis=None).reshape(full.shape)
    expected = changed(family, backend="numpy").transform([full, halved(full), halved(halved(full))])
    found = changed(family, octaves=3, backend=backend).transform([np.ma.MaskedArray(image, outside)])
    assert_allclose(found.reshape(3, -1), expected, atol=1e-4 if family.family == "amt" else 1e-9)


def test_grey_maps_and_turns_change_no_bit(random):
    image = random.integers(256, size=(80, 96))
    found = gputex.OrdinalFeatures(octaves=3).transform(
        [image, np.exp(image / 9), np.rot90(image), image[::-1]]
    )
    assert_array_equal(found, found[[0] * 4])


def test_names_and_axes():
    family = gputex.GLCMFeatures(octaves=3)
    assert family.feature_shape() == (3, 1, 4, 13)
    assert family.feature_names()[1::52] == [f"{octave}glcm_d1_0_contrast" for octave in ("", "x2_", "x4_")]


@each_family
def test_too_many_are_refused(family):
    with pytest.raises(ValueError, match=r"too small for 9 octaves .* the most that fit are octaves=\d"):
        changed(family, octaves=9).transform([np.eye(64)])


@each_family
def test_maps_and_regions_equal_their_cuts(family, random):
    image, family = random.integers(256, size=(60, 70), dtype=np.uint8), changed(family, octaves=2)
    expected = family.transform([image[5:50, 10:55]])[0]
    assert_allclose(gputex.feature_map(image, family, tile=45, stride=5)[1, 2], expected, atol=1e-9)
    labels = np.pad(np.ones((45, 45), int), ((5, 10), (10, 15)))
    assert_allclose(gputex.region_features(image, labels, family)[1][0], expected, atol=1e-9)
