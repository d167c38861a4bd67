import numpy as np
from numpy.testing import assert_array_equal

from gputex.core.batch import Geometry, ImageBatch, stacked


def test_a_part_keeps_its_place_in_the_world(random):
    affine = np.array([[0, 2, 100], [-3, 0, 50], [0, 0, 1.0]])
    image = ImageBatch(random.random((3, 8, 9)), random.random((8, 9)) > 0.5, Geometry((3, 2), affine))
    part = image.cropped(np.s_[2:6, 5:])
    assert (part.size, part.batch_shape, len(part.data)) == ((4, 4), (), 3)
    assert_array_equal(part.mask, image.mask[2:6, 5:])
    assert_array_equal(part.geometry.affine @ [1, 1, 1], affine @ [3, 6, 1])


def test_the_geometry_says_which_axes_are_space():
    volumes = ImageBatch.of_planes(np.zeros((5, 2, 3, 4)), geometry=Geometry((1, 1, 1)))
    assert (volumes.data.shape, volumes.size, volumes.batch_shape) == ((5, 1, 2, 3, 4), (2, 3, 4), (5,))
    assert ImageBatch.of_planes(np.zeros((5, 2, 3, 4))).batch_shape == (5, 2)


def test_padding_is_masked():
    batch = stacked(
        [ImageBatch.of_planes(np.ones((1, 2))), ImageBatch.of_planes(np.ones((2, 2)), np.eye(2) > 0)], (2, 2)
    )
    assert batch.mask.tolist() == [[[True, True], [False, False]], [[True, False], [False, True]]]
