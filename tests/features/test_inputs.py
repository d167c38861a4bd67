import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputex import cooccurrence, ranklet_features, ranklet_transform

IMAGE = np.zeros((30, 40))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ranklet_transform(IMAGE, 5), "must be even.*5 is odd"),
        (lambda: ranklet_transform(IMAGE, 258), "from 2 to 256"),
        (lambda: ranklet_transform(IMAGE, 4.0), "whole number"),
        (lambda: ranklet_transform(IMAGE, 32), "largest window that fits is 30"),
        (lambda: ranklet_features(IMAGE[:26]), "26×40 pixels is too small.*largest window that fits is 24"),
        (lambda: ranklet_features(IMAGE, ()), "at least one window"),
        (lambda: ranklet_features(np.zeros((0, 30, 30))), "batch is empty"),
        (lambda: ranklet_features([]), "batch is empty"),
        (lambda: ranklet_features(np.zeros(30)), "height, width"),
        (lambda: ranklet_features(np.zeros((30, 30, 3))), "looks like colour"),
        (lambda: ranklet_features([IMAGE, IMAGE.T]), "differ in size"),
        (lambda: ranklet_features(IMAGE, mask=np.ones((3, 3))), "does not fit"),
        (lambda: ranklet_features(IMAGE, backend="gpu"), "backend must be"),
        (lambda: ranklet_features(IMAGE, n_jobs=0), "n_jobs"),
        (lambda: cooccurrence(IMAGE, (0, 1), 4), r"\(dy, dx\) pairs"),
        (lambda: cooccurrence(IMAGE, [(0, 0.5)], 4), r"\(dy, dx\) pairs"),
        (lambda: cooccurrence(IMAGE, [(0, 1)], 0), "levels must be"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize(
    ("images", "cause"), [(IMAGE * 1j, "complex"), ("photo.png", "is a path"), ({}, "real numbers")]
)
def test_wrong_types_are_named(images, cause):
    with pytest.raises(TypeError, match=cause):
        ranklet_features(images)


def test_every_way_to_mask_agrees(random):
    image, mask = random.random((20, 20)), random.random((20, 20)) > 0.02
    expected = ranklet_features(image, (4,), mask=mask)
    masked = np.ma.MaskedArray(image, ~mask)
    assert not np.array_equal(ranklet_features(image, (4,)), expected)
    assert_array_equal(ranklet_features(masked, (4,)), expected)
    assert_array_equal(ranklet_features([image, masked], (4,))[1], expected)
    assert_array_equal(ranklet_features([[image], [masked]], (4,))[1, 0], expected)
    assert_array_equal(ranklet_features(np.where(mask, image, np.nan), (4,)), expected)
    assert_array_equal(ranklet_features(image[None, None], (4,), mask=mask * 255)[0, 0], expected)


def test_the_input_is_left_alone(random):
    image, mask = random.integers(4, size=(9, 9), dtype=np.uint8), random.random((9, 9)) > 0.1
    image.flags.writeable = mask.flags.writeable = False
    assert cooccurrence(image, [(0, 1)], 4, mask=mask).sum() == (mask[:, 1:] & mask[:, :-1]).sum()
    assert ranklet_transform(image, 2, mask=mask).shape == (3, 8, 8)
