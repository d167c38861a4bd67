import numpy as np
from numpy.testing import assert_array_equal

from gputex.core.batch import Geometry, ImageBatch, stacked
from gputex.core.spacing import Turn


def test_the_spacing_stays_true_through_cropping_turning_and_stacking(random):
    image = ImageBatch(random.random((3, 8, 9)), random.random((8, 9)) > 0.5, Geometry((3, 2)))
    part = image.cropped(np.s_[2:6, 5:])
    assert (part.size, part.batch_shape, len(part.data), part.geometry.spacing) == ((4, 4), (), 3, (3, 2))
    assert_array_equal(part.mask, image.mask[2:6, 5:])
    for count in range(4):
        turned = part.turned(turn := Turn.quarters(count, 2))
        assert_array_equal(turned.data, np.rot90(part.data, count, (1, 2)))
        assert_array_equal(turn.back()(turned.mask), part.mask)
        assert turned.geometry.spacing == ((2, 3) if count % 2 else (3, 2))
    assert stacked([part, part], (4, 4)).geometry.spacing == (3, 2)
    assert stacked([part, turned], (4, 4)).geometry.spacing == (1, 1)


def test_the_geometry_says_which_axes_are_space():
    volumes = ImageBatch.of_planes(np.zeros((5, 2, 3, 4)), geometry=Geometry((1, 1, 1)))
    assert (volumes.data.shape, volumes.size, volumes.batch_shape) == ((5, 1, 2, 3, 4), (2, 3, 4), (5,))
    assert ImageBatch.of_planes(np.zeros((5, 2, 3, 4))).batch_shape == (5, 2)


def test_padding_is_masked():
    images = [ImageBatch.of_planes(np.ones((1, 2))), ImageBatch.of_planes(np.ones((2, 2)), np.eye(2) > 0)]
    batch = stacked(images, (2, 2))
    assert batch.mask.tolist() == [[[True, True], [False, False]], [[True, False], [False, True]]]
